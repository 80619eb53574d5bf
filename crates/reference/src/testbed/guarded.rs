//! A matrix amid guard elements, on the host and on a device.

use super::{Failure, Placement, Side};
use crate::{
    HostMatrix,
    format::{Format, field, set_field},
    host_matrix::unpacked,
};
use falchion_array::{Layout, Shape};
use falchion_numeric::ElementType;
use falchion_runtime::{AnyMatrix, AnyMatrixMut, AnyMatrixRef, Device, DeviceError};
use fastrand::Rng;

/// The words before and after each matrix. It keeps the allocation's alignment.
const GUARD: usize = 256;

/// What lies around and between the elements of a matrix.
#[derive(Clone, Copy, Debug)]
pub(super) enum Padding {
    /// What would show in D if it were read.
    Poison,
    /// What a stray write would hardly leave as it is.
    Sentinel,
}

impl Padding {
    fn bits(self, format: Format) -> u64 {
        match (self, format.is_integer) {
            (Self::Poison, false) => (format.encode)(f64::NAN),
            // Positive in every integer type, so that no two stray products cancel.
            (Self::Poison, true) => 0x7777_7777,
            // Exact in every float type, and no sum of integers.
            (Self::Sentinel, false) => (format.encode)(-0.4375),
            (Self::Sentinel, true) => 0x5B5B_5B5B_5B5B_5B5B >> (64 - format.element.bits()),
        }
    }
}

/// A host buffer, with a matrix somewhere inside.
#[derive(Debug)]
pub(super) struct Guarded {
    bytes: Vec<u8>,
    format: Format,
    /// The index of the first element, and where the others are.
    start: usize,
    layout: Layout,
    /// What the device is told of: the same, unless the elements are packed into words.
    word: ElementType,
    words: Layout,
}

impl Guarded {
    /// With padding throughout, until it is [filled](Self::fill).
    pub(super) fn new(
        element: ElementType,
        shape: Shape,
        placement: Placement,
        padding: Padding,
    ) -> Self {
        let (format, layout) = (Format::named(element), placement.layout(shape));
        let bits = padding.bits(format).to_le_bytes();
        let bytes =
            bits[..format.element.bits() / 8].repeat(guarded_len(placement, layout) * format.parts);
        Self {
            bytes,
            format,
            start: GUARD + placement.offset,
            layout,
            word: element,
            words: layout,
        }
    }

    /// For an operand of less than a byte. The bits after k are padding too.
    pub(super) fn packed(
        element: ElementType,
        shape: Shape,
        placement: Placement,
        side: Side,
        random: &mut Rng,
    ) -> Self {
        let (format, word) = (Format::named(element), placement.word);
        let per_word = word.bits() / element.bits();
        let lines = if side == Side::A { shape } else { shape.transposed() };
        let words = Shape { columns: lines.columns.div_ceil(per_word), ..lines };
        let words = placement.of_words(side).layout(words);
        let layout = unpacked(words, per_word, lines.columns);
        let layout = if side == Side::A { layout } else { layout.transposed() };

        let len = guarded_len(placement, words) * word.bits() / 8;
        let mut bytes = vec![Padding::Poison.bits(format) as u8; len];
        if element == ElementType::B1 {
            // No one value of a stray bit shows under both AND and XOR.
            random.fill(&mut bytes);
        }
        Self { bytes, format, start: (GUARD + placement.offset) * per_word, layout, word, words }
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    pub(super) fn shape(&self) -> Shape {
        self.layout.shape()
    }

    /// Gives each element, or each part of one, the bits that `source` does, in row-major order.
    pub(super) fn fill(&mut self, mut source: impl FnMut([usize; 3], usize) -> u64) {
        let (shape, width) = (self.shape(), self.format.element.bits());
        for (batch, row) in (0..shape.batch * shape.rows).map(|i| (i / shape.rows, i % shape.rows))
        {
            for column in 0..shape.columns {
                let first =
                    (self.start + self.layout.offset(batch, row, column)) * self.format.parts;
                for part in 0..self.format.parts {
                    set_field(
                        &mut self.bytes,
                        width,
                        first + part,
                        source([batch, row, column], part),
                    );
                }
            }
        }
    }

    pub(super) fn operand(&self) -> HostMatrix<'_> {
        let Self { format, start, layout, .. } = *self;
        HostMatrix {
            bytes: &self.bytes,
            format,
            width: format.element.bits(),
            start,
            layout,
            is_conjugated: false,
        }
    }

    /// The elements, or their parts, in row-major order, if all else is still the sentinel.
    pub(super) fn into_elements(mut self) -> Result<Vec<f64>, Failure> {
        let (operand, shape, parts) = (self.operand(), self.shape(), self.format.parts);
        let mut elements = Vec::with_capacity(shape.elements().unwrap_or(0));
        for (batch, row) in (0..shape.batch * shape.rows).map(|i| (i / shape.rows, i % shape.rows))
        {
            let part = |index| operand.part([batch, row, index / parts], index % parts);
            elements.extend((0..shape.columns * parts).map(part));
        }
        let (sentinel, width) = (Padding::Sentinel.bits(self.format), operand.width);
        self.fill(|_, _| sentinel);
        match (0..self.bytes.len() * 8 / width).find(|&i| field(&self.bytes, width, i) != sentinel)
        {
            Some(index) => Err(Failure::Trampled((index / parts) as isize - self.start as isize)),
            None => Ok(elements),
        }
    }

    pub(super) fn upload(self, device: &Device) -> Result<Mirrored, DeviceError> {
        let words = self.bytes.len() * 8 / self.word.bits();
        Ok(Mirrored {
            memory: device.upload_bytes(&self.bytes, self.word, (1, words))?,
            host: self,
        })
    }
}

fn guarded_len(placement: Placement, layout: Layout) -> usize {
    2 * GUARD + placement.offset + layout.span().expect("the case fits memory")
}

/// A guarded matrix as it was uploaded, and its copy on a device.
#[derive(Debug)]
pub(super) struct Mirrored {
    pub(super) host: Guarded,
    memory: AnyMatrix,
}

impl Mirrored {
    /// The elements, or the words that they are packed in.
    pub(super) fn view(&self) -> Result<AnyMatrixRef<'_>, DeviceError> {
        self.memory.view_as(self.first_word(), self.host.words)
    }

    pub(super) fn view_mut(&mut self) -> Result<AnyMatrixMut<'_>, DeviceError> {
        self.memory.view_mut_as(self.first_word(), self.host.words)
    }

    /// What the device holds now.
    pub(super) fn download(&self) -> Result<Guarded, DeviceError> {
        let mut bytes = vec![0; self.host.bytes.len()];
        self.memory.read_bytes_at(0, &mut bytes)?;
        Ok(Guarded { bytes, ..self.host })
    }

    fn first_word(&self) -> usize {
        let Format { element, parts, .. } = self.host.format;
        self.host.start * element.bits() * parts / self.host.word.bits()
    }
}
