//! What is refused of packed, sparse and 8-bit operands, and in which words.

use crate::{
    harness::{Outcome, Suite, add_tests, assert_refused},
    subject::assert_all,
};
use falchion::{
    Activation, BitOp, Device, DeviceError, Error, Gemm, Layout, OpClass, Operand, SparseMatrix,
    Strides, bf16, bin1, e4m3, s4,
};

pub(crate) fn add(suite: &mut Suite) {
    add_tests!(suite.on_emulator:
        types_and_options_must_agree,
        packing_and_sparsity_run_along_k,
        words_must_hold_the_packed_rows,
        a_pinned_kernel_must_suit,
        a_plan_keeps_its_operation,
        compression_says_what_is_in_its_way,
    );
}

fn types_and_options_must_agree(device: &Device) -> Outcome {
    let (bytes, floats) = (device.zeros::<i8>((2, 2))?, device.zeros::<e4m3>((2, 2))?);
    let (brains, words) = (device.zeros::<bf16>((2, 2))?, device.zeros::<u32>((2, 1))?);
    let (column, integers) = (device.zeros::<f32>((2, 1))?, device.zeros::<i32>((2, 1))?);
    let (bits, mut d) = (words.view().packed::<bin1>(2)?, device.upload(&[1f32; 4], (2, 2))?);
    let (of_bytes, of_floats) = (Gemm::new(&bytes, &bytes), Gemm::new(&floats, &floats));
    let needed = "they need the same type, or to be both integers or both 8-bit floats";
    let refusals = [
        (Gemm::new(&bytes, &floats), &*format!("A is s8 and B is e4m3: {needed}")),
        (Gemm::new(bits, &bytes), &format!("A is b1 and B is s8: {needed}")),
        (of_bytes.bit_op(BitOp::And), "`Gemm::bit_op` is for operands of b1, and A is s8"),
        (
            of_bytes.fast_accumulation(),
            "`Gemm::fast_accumulation` is for operands of e4m3 or e5m2, and A is s8",
        ),
        (
            Gemm::new(&brains, &brains).bias(&brains),
            "the bias is 2x2, and needs to be 1x2 for each column or 2x1 for each row",
        ),
        (
            of_floats.clamp(1, -1),
            "no value lies from 1 to -1: `clamp` takes the least, and then the most",
        ),
        (
            of_floats.clamp(0, f64::NAN),
            "no value lies from 0 to NaN: `clamp` takes the least, and then the most",
        ),
        (
            of_floats.activation(Activation::LeakyRelu(1e60)),
            "the slope of the leaky ReLU is 1e60, and needs to be within the range of f32",
        ),
        (of_floats.row_scales(column.t()), "`row_scales` is 1x2, and needs to be 2x1 or 1x1"),
        (of_floats.column_scales(&column), "`column_scales` is 2x1, and needs to be 1x2 or 1x1"),
        (
            of_floats.row_scales(&integers),
            "`row_scales` is s32, and with these operands it needs to be f16 or bf16 or f32",
        ),
        (of_bytes.alpha(1e60), "alpha is 1e60, which is outside the range of f32"),
    ];
    for (gemm, message) in refusals {
        assert_refused(gemm.run(&mut d), message);
    }
    assert_all(&d.download()?, 1.0);

    let refusals = [
        of_floats.run(&mut device.zeros::<i32>((2, 2))?),
        of_floats.run(&mut device.zeros::<e4m3>((2, 2))?),
        of_bytes.run(&mut device.zeros::<f64>((2, 2))?),
    ];
    for refusal in refusals {
        assert!(
            matches!(refusal, Err(Error::WrongType { operand: Operand::D, .. })),
            "{refusal:?}"
        );
    }
    Ok(())
}

fn packing_and_sparsity_run_along_k(device: &Device) -> Outcome {
    let (dense, words) = (device.zeros::<i8>((4, 4))?, device.zeros::<u8>((4, 2))?);
    let (packed, sparse) = (words.view().packed::<s4>(4)?, SparseMatrix::compress(&dense)?);
    let d = device.zeros::<i32>((4, 4))?;
    let refusal = |gemm: Gemm| gemm.plan(&d).err();
    for (gemm, wrong) in
        [(Gemm::new(packed.t(), packed.t()), Operand::A), (Gemm::new(packed, packed), Operand::B)]
    {
        assert!(
            matches!(refusal(gemm), Some(Error::NotPackedAlongK { operand, .. }) if operand == wrong)
        );
    }
    for (gemm, wrong) in
        [(Gemm::new(sparse.t(), &dense), Operand::A), (Gemm::new(&dense, &sparse), Operand::B)]
    {
        assert!(
            matches!(refusal(gemm), Some(Error::NotSparseAlongK { operand, .. }) if operand == wrong)
        );
    }
    assert_eq!(refusal(Gemm::new(&sparse, sparse.t())), Some(Error::BothSparse));
    assert_eq!(refusal(Gemm::new(&sparse, packed.t())), Some(Error::SparseByPacked));
    Ok(())
}

fn words_must_hold_the_packed_rows(device: &Device) -> Outcome {
    let words = device.zeros::<u32>((3, 2))?;
    assert_eq!(words.view().packed::<bin1>(64)?.t().shape(), (64, 3).into());
    assert_refused(
        words.view().packed::<bin1>(65),
        "a row of 65 b1 takes 3 contiguous words, and the words are 3x2 with strides (2, 1)",
    );
    for refusal in [words.t().packed::<s4>(9), words.view().packed::<s4>(usize::MAX)] {
        assert!(matches!(refusal, Err(DeviceError::NotPackable { .. })), "{refusal:?}");
    }
    Ok(())
}

/// No name gets a caller less precision than was asked for, or another product.
fn a_pinned_kernel_must_suit(device: &Device) -> Outcome {
    let (floats, words) = (device.zeros::<e4m3>((2, 2))?, device.zeros::<u32>((2, 1))?);
    let (bits, sparse) = (words.view().packed::<bin1>(2)?, SparseMatrix::compress(&floats)?);
    let d = device.zeros::<f32>((2, 2))?;
    for kernel in falchion::kernels() {
        let is_accepted = |gemm: Gemm| match gemm.kernel(kernel.name()).plan(&d) {
            Err(Error::UnknownKernel { .. }) => Ok(false),
            plan => plan.map(|_| true),
        };
        let is_promoted_fp8 = kernel.operand_types().contains(&falchion::ElementType::E4m3)
            && !kernel.has_fast_accumulation()
            && !kernel.is_block_scaled();
        let found = [Gemm::new(&floats, &floats), Gemm::new(&sparse, &floats)].map(is_accepted);
        let expected =
            [false, true].map(|sparse| Ok(is_promoted_fp8 && kernel.is_sparse() == sparse));
        assert_eq!(found, expected, "{}", kernel.name());
        for op in [BitOp::Xor, BitOp::And, BitOp::SignDot] {
            let found = is_accepted(Gemm::new(bits, bits.t()).bit_op(op))?;
            assert_eq!(found, kernel.bit_ops().contains(&op), "{} for {op}", kernel.name());
        }
    }
    assert_refused(
        Gemm::new(&sparse, &floats).op_class(OpClass::Mma).plan(&d),
        "no mma kernel multiplies sparse e4m3; use wgmma",
    );
    Ok(())
}

fn a_plan_keeps_its_operation(device: &Device) -> Outcome {
    let (bytes, words) = (device.zeros::<i8>((16, 16))?, device.zeros::<u32>((16, 4))?);
    let (bits, sparse) = (words.view().packed::<bin1>(128)?, SparseMatrix::compress(&bytes)?);
    let (of_bits, floats) = (Gemm::new(bits, bits.t()), device.zeros::<e4m3>((16, 16))?);
    let (mut d, stream) = (device.zeros::<f32>((16, 16))?, device.stream()?);
    let changes = [
        (of_bits.bit_op(BitOp::And), of_bits),
        (Gemm::new(&sparse, bytes.t()), Gemm::new(&bytes, bytes.t())),
        (Gemm::new(&floats, &floats).fast_accumulation(), Gemm::new(&floats, &floats)),
    ];
    for (planned, launched) in changes {
        let plan = planned.plan(&d)?;
        let refusal = plan.launch(&launched, &mut d, &mut plan.workspace(&stream)?);
        assert!(
            matches!(refusal, Err(Error::NotAsPlanned { .. } | Error::AnotherProduct { .. })),
            "{refusal:?}"
        );
    }
    Ok(())
}

fn compression_says_what_is_in_its_way(device: &Device) -> Outcome {
    let dense =
        device.upload(&[[0, 0, 0, 0, 0, 0, 0], [1, 1, 0, 0, 1, 1, 1i8]].concat(), (2, 7))?;
    assert_refused(
        SparseMatrix::compress(&dense),
        "the matrix is not 2:4 sparse: row 1 has more than two values that are not zero in the \
         four from column 4 on",
    );
    // A stride of zero describes a huge matrix in a small buffer.
    for shape in [(1, 1, 1 << 40), (1, 1 << 40, 1), (1 << 30, 1 << 30, 1 << 20)] {
        let huge =
            dense.view_as(0, Layout::strided(shape, Strides { batch: 0, row: 0, column: 0 }))?;
        assert!(matches!(SparseMatrix::prune(huge), Err(Error::TooLargeToCompress { .. })));
    }
    Ok(())
}
