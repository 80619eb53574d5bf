//! How subtiles and inputs lie in the staging: at run time, or as constants on a fast path.

use crate::description::Description;
use falchion_epilogue::{Epilogue, InputShape, Stored, Sums, Values};
use falchion_numeric::ElementType;
use falchion_tile::{RegisterTile, StagingLayout};

/// How the subtiles of a launch lie in their buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Format {
    pub(super) layout: StagingLayout,
    /// How many register tiles wide each is: 1 or 2.
    pub(super) fragments: u32,
    /// Of the output, and of the full-size input.
    pub(super) types: [ElementType; 2],
}

impl Format {
    /// For the outputs of `E` in `kernel`, with this much `room` for buffers.
    pub(super) const fn new<E: Epilogue>(
        kernel: &Description,
        types: [ElementType; 2],
        is_down_columns: bool,
        room: u32,
    ) -> Self {
        let (rows, bytes) = (kernel.team_rows, types[0].bits() as u32 / 8);
        let wide = 2 * RegisterTile::COLUMNS;
        let is_wide = bytes < 4
            && match kernel.is_dynamic() {
                // Its fast paths cannot depend on the room, and a subtile can end early only between lines.
                true => is_down_columns,
                // Wide subtiles store whole cache lines, but two narrow buffers beat one wide one.
                false => {
                    kernel.tile[1].is_multiple_of(wide * E::Sums::COLUMNS as u32)
                        && 2 * rows * wide * bytes <= room
                }
            };
        let extents = [rows, if is_wide { wide } else { RegisterTile::COLUMNS }];
        let layout = match is_down_columns {
            true => StagingLayout::down_columns(extents, bytes),
            false => StagingLayout::along_rows(extents, bytes),
        };
        Self { layout, fragments: 1 + is_wide as u32, types }
    }
}

/// Of a subtile of partial sums, in a tile of this many `rows`.
pub(super) const fn sums_layout(rows: u32) -> StagingLayout {
    StagingLayout::along_rows([rows, RegisterTile::COLUMNS], 4)
}

/// Whether any launch can store the outputs of `E` by TMA, from tiles of this many `columns` of sums.
pub(super) const fn may_use_tma<E: Epilogue>(columns: u32) -> bool {
    let span = E::Sums::COLUMNS as u32;
    Stored::<E>::LEN <= 1 && span <= 2 && columns.is_multiple_of(span * RegisterTile::COLUMNS)
}

/// Where the consumers find one input.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum InputKind {
    /// The staging has a value for each column of the tile.
    Columns,
    /// It arrives in each buffer.
    Full,
    /// The staging has a value for each row.
    Rows,
    Unread,
}

/// One of an epilogue's modes in one orientation, for which the loop over a tile is written out. A
/// rolled loop would wait on each of its branches, with only two warps to a scheduler to hide that.
#[derive(Clone, Copy)]
pub(super) struct FastPath {
    pub(super) mode: usize,
    pub(super) format: Format,
    inputs: &'static [InputShape],
    is_down_columns: bool,
}

impl FastPath {
    /// There are numbers for each of sixteen modes, either way round.
    pub(super) const COUNT: u32 = 32;

    /// The one of this `number`, if `kernel` has it for `E`.
    pub(super) const fn of<E: Epilogue>(kernel: &Description, number: u32) -> Option<Self> {
        let (index, is_down_columns) = (number as usize / 2, number % 2 == 1);
        // A sparse kernel goes either way round, and is too wide to have every mode twice.
        // A gated one has done its work on the sums.
        let modes = if (kernel.is_sparse || kernel.is_gated) && E::MODES.len() > 1 {
            1
        } else {
            E::MODES.len()
        };
        if index >= modes
            || is_down_columns && !kernel.writes_columns
            || !is_down_columns && kernel.is_dynamic()
            || !kernel.is_dynamic() && !may_use_tma::<E>(kernel.tile[1])
        {
            return None;
        }
        let mode = E::MODES[index];
        // Block-scaled sums need no more scales, so their layers are like those of 16 bits.
        let own_bits = if kernel.scaling.is_some() { 16 } else { kernel.operand.bits() };
        if matches!(mode.operand_bits, Some(bits) if bits != own_bits) {
            return None;
        }
        let output = match (mode.output, kernel.operand) {
            (Some(element), _) => element,
            (None, ElementType::F16) => ElementType::F16,
            (None, ElementType::Tf32) => ElementType::F32,
            (None, operand) if operand.is_integer() => ElementType::S32,
            (None, _) => ElementType::Bf16,
        };
        let room = (kernel.staging_bytes & !15)
            .saturating_sub(most_vector_bytes::<E>(kernel, mode.inputs));
        let format = Format::new::<E>(kernel, [output; 2], is_down_columns, room);
        Some(Self { mode: index, format, inputs: mode.inputs, is_down_columns })
    }

    /// Whether an input of `E` may arrive in the buffers.
    #[inline(always)]
    pub(super) fn may_have_full_input<E: Epilogue>(&self) -> bool {
        self.inputs.len() < E::Inputs::LEN || self.inputs.contains(&InputShape::Full)
    }

    /// Whether one does, and has 16 bits.
    #[inline(always)]
    pub(super) fn has_full_pairs(&self) -> bool {
        self.format.types[1].bits() == 16 && self.inputs.contains(&InputShape::Full)
    }

    /// The kind of the input of this `index`, if that is a constant.
    #[inline(always)]
    pub(super) fn kind(&self, index: usize) -> Option<InputKind> {
        self.inputs.get(index).map(|shape| match (shape, self.is_down_columns) {
            (InputShape::Row, false) | (InputShape::Column, true) => InputKind::Columns,
            (InputShape::Row | InputShape::Column, _) => InputKind::Rows,
            (InputShape::Full, _) => InputKind::Full,
            _ => InputKind::Unread,
        })
    }
}

/// The most of the staging that the vectors of `E` take, if its first inputs have these `shapes`.
const fn most_vector_bytes<E: Epilogue>(kernel: &Description, mut shapes: &[InputShape]) -> u32 {
    let mut count = E::Inputs::LEN as u32;
    while let [shape, rest @ ..] = shapes {
        count -= matches!(shape, InputShape::Unread | InputShape::Full) as u32;
        shapes = rest;
    }
    let [rows, columns, _] = kernel.tile;
    count * 4 * if rows > columns { rows } else { columns }
}
