//! The program, from files to what it prints.

use anyhow::Result;
use falchion::bf16;
use falchion_reference::normal;
use npyz::{AutoSerialize, Order, WriteOptions, WriterBuilder};
use safetensors::{Dtype, tensor::TensorView};
use std::fmt::Write;
use tempfile::TempDir;

/// Not a whole number of words.
const BITS: usize = 77;

struct Files(TempDir);

impl Files {
    fn new() -> Result<Self> {
        Ok(Self(TempDir::new()?))
    }

    fn write(&self, name: &str, bytes: Vec<u8>) -> Result<String> {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes)?;
        Ok(path.display().to_string())
    }

    fn npy(
        &self,
        name: &str,
        shape: &[u64],
        order: Order,
        values: &[impl AutoSerialize + Copy],
    ) -> Result<String> {
        let mut bytes = Vec::new();
        let options = WriteOptions::new().default_dtype().shape(shape).order(order);
        let mut writer = options.writer(&mut bytes).begin_nd()?;
        writer.extend(values.iter().copied())?;
        writer.finish()?;
        self.write(name, bytes)
    }

    fn tensors(&self, name: &str, tensors: &[(&str, &[bf16])]) -> Result<String> {
        let views = tensors.iter().map(|&(name, values)| {
            let shape = vec![values.len() / BITS, BITS];
            Ok((name, TensorView::new(Dtype::BF16, shape, bytemuck::cast_slice(values))?))
        });
        self.write(name, safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?)
    }
}

fn run(arguments: &[&str]) -> Result<String> {
    let mut output = Vec::new();
    super::run(&Vec::from_iter(arguments.iter().map(|&it| it.to_owned())), &mut output)?;
    Ok(String::from_utf8(output)?)
}

#[test]
fn it_agrees_with_a_search_of_every_pair() -> Result<()> {
    let (files, embeddings, queries) =
        (Files::new()?, normal::<f32>(300 * BITS, 1), normal::<bf16>(9 * BITS, 2));
    let mut expected = String::new();
    for (index, query) in queries.chunks(BITS).enumerate() {
        let differs = |&(&a, &b): &(&f32, &bf16)| (a > 0.0) != (b > bf16::ZERO);
        let distances =
            embeddings.chunks(BITS).map(|row| row.iter().zip(query).filter(differs).count());
        let mut neighbours: Vec<_> = distances.zip(0..).collect();
        neighbours.sort_unstable();
        let list = neighbours[..5].iter().map(|(distance, row)| format!(" {row} ({distance})"));
        writeln!(expected, "{index}:{}", list.collect::<String>())?;
    }

    let embeddings = files.npy("embeddings.npy", &[300, BITS as u64], Order::C, &embeddings)?;
    let alone = files.tensors("alone.safetensors", &[("queries", &queries)])?;
    let both = files.tensors("both.safetensors", &[("a", &queries[..BITS]), ("b", &queries)])?;
    assert_eq!(run(&[&embeddings, &alone])?, expected);
    assert_eq!(run(&[&embeddings, &format!("{both}:b")])?, expected);
    Ok(())
}

#[test]
fn booleans_in_fortran_order_are_read_by_rows() -> Result<()> {
    let files = Files::new()?;
    let by_columns = [true, false, true, false, true, true];
    let embeddings = files.npy("embeddings.npy", &[2, 3], Order::Fortran, &by_columns)?;
    let query = files.npy("query.npy", &[1, 3], Order::C, &[0i8, -7, 7])?;
    assert_eq!(run(&[&embeddings, &query, "9"])?, "0: 1 (0) 0 (2)\n");
    Ok(())
}

#[test]
fn bad_input_is_refused_with_its_cause() -> Result<()> {
    let (files, row) = (Files::new()?, [bf16::ONE; BITS]);
    let good = files.npy("good.npy", &[1, 2], Order::C, &[1f32; 2])?;
    let refusals = [
        (files.npy("wider.npy", &[1, 3], Order::C, &[1f32; 3])?, "3 dimensions, not 2"),
        (files.npy("vector.npy", &[2], Order::C, &[1f32; 2])?, "its shape is [2]"),
        (files.npy("empty.npy", &[0, 2], Order::C, &[1f32; 0])?, "it is empty"),
        (files.npy("words.npy", &[1, 2], Order::C, &[1u32; 2])?, "its type is uint32"),
        (files.tensors("two.safetensors", &[("a", &row), ("b", &row)])?, "pick one"),
        (files.write("text.npy", b"1, 2".into())?, "cannot read"),
    ];
    for (queries, cause) in refusals {
        let message = format!("{:#}", run(&[&good, &queries]).unwrap_err());
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}
