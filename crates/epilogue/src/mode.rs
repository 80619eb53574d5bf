//! The common uses of an epilogue, for which a kernel has code with no branch in it.

use falchion_numeric::ElementType;

/// How an input varies over a row-major D. For a column-major one, `Row` and `Column` trade places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputShape {
    /// It is not read.
    Unread,
    /// It is one row, such as a bias, or one element.
    Row,
    /// It is one column, or one element.
    Column,
    /// It has D's shape and type.
    Full,
}

/// One of an epilogue's [`MODES`](crate::Epilogue::MODES).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mode {
    /// The shape of each input, from the first on. Any others may have any shape.
    pub inputs: &'static [InputShape],
    /// The type of D, if it is not the usual one for the operands.
    pub output: Option<ElementType>,
    /// The width of the operands, if only kernels for those are to have the mode.
    pub operand_bits: Option<usize>,
    /// Whether an output takes about as long as a GELU. Plans then favour kernels that hide that.
    pub is_long: bool,
}

impl Mode {
    /// With `inputs` of these shapes, in every kernel. D has the operands' type if that has 16 bits,
    /// and is otherwise bf16 for 8-bit floats, f32 for tf32, and s32 for integers and bits.
    pub const fn new(inputs: &'static [InputShape]) -> Self {
        Self { inputs, output: None, operand_bits: None, is_long: false }
    }

    /// Whether it names some inputs, and reads none.
    pub const fn reads_nothing(&self) -> bool {
        let mut rest = self.inputs;
        while let [InputShape::Unread, later @ ..] = rest {
            rest = later;
        }
        rest.is_empty() && !self.inputs.is_empty()
    }

    /// The same with a D of this type.
    #[must_use]
    pub const fn output(self, element: ElementType) -> Self {
        Self { output: Some(element), ..self }
    }

    /// The same, for outputs that [take long](Self::is_long).
    #[must_use]
    pub const fn long(self) -> Self {
        Self { is_long: true, ..self }
    }

    /// The same, only for operands of this many `bits`.
    #[must_use]
    pub const fn operand_bits(self, bits: usize) -> Self {
        Self { operand_bits: Some(bits), ..self }
    }
}
