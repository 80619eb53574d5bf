//! The host's choice of how a launch uses TMA and the staging.

use super::{
    format::{FastPath, Format, InputKind, may_use_tma, sums_layout},
    pacing::Pacing,
    stopping::{can_stop_at_any_line, stopping},
};
use crate::{
    batch::BatchStrides,
    description::Description,
    preparation::Preparation,
    view::View,
    writer::spans,
    writer::{Context, destination::Destination, output::Output},
};
use bytemuck::Zeroable;
use falchion_arch::tma::{TensorMap, TensorMapSpec};
use falchion_array::Layout;
use falchion_epilogue::{Epilogue, InputShape, Mode, Sums, Values, is_in_mode};
use falchion_numeric::ElementType;
use falchion_tile::{Barriers, Pipeline, RegisterTile};

const MOST_BUFFERS: usize = 8;
const FRAGMENT_COLUMNS: u32 = RegisterTile::COLUMNS;
pub(super) type BufferBarriers = Barriers<MOST_BUFFERS>;

/// The parameters of [`TmaStore`](super::TmaStore). A map that a launch does not use is not encoded.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TmaStoreParams<E: Epilogue> {
    pub(super) output_map: TensorMap,
    pub(super) input_map: TensorMap,
    /// For the slots; or for the output of a subtile that a tile ends in, since no kernel has both.
    pub(super) spare_map: TensorMap,
    pub(super) route: Route,
    pub(super) sources: <E::Inputs as Values>::Each<InputSource>,
    pub(super) output: Output<E>,
}

/// How the subtiles of a launch pass through the staging.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Route {
    /// There are none if the launch does not use TMA.
    pub(super) depth: u32,
    buffer_bytes: u32,
    pub(super) format: Format,
    /// The number of its [`FastPath`], or of none.
    pub(super) fast_path: u32,
    pub(super) pacing: Pacing,
    /// Whether there is a full-size input, and whether there are others.
    pub(super) has_input: bool,
    pub(super) has_vectors: bool,
    /// Whether there are tiles that are not cut.
    pub(super) has_outputs: bool,
    /// Whether they end within a subtile.
    pub(super) has_remainder: bool,
    pub(super) output_planes: BatchStrides,
    pub(super) input_planes: BatchStrides,
}

/// Where the consumers find one input.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct InputSource {
    pub(super) kind: InputKind,
    /// Of a vector's values in the staging.
    pub(super) offset: u32,
}

impl Route {
    const UNUSED: Self = Self {
        depth: 0,
        buffer_bytes: 0,
        format: Format { layout: sums_layout(64), fragments: 1, types: [ElementType::F32; 2] },
        fast_path: FastPath::COUNT,
        pacing: Pacing::NONE,
        has_input: false,
        has_vectors: false,
        has_outputs: false,
        has_remainder: false,
        output_planes: BatchStrides::even(0),
        input_planes: BatchStrides::even(0),
    };

    #[inline(always)]
    pub(super) fn is_used(&self) -> bool {
        self.depth > 0
    }

    #[inline(always)]
    pub(super) fn buffers(&self, context: Context<BufferBarriers>) -> Pipeline<u8> {
        Pipeline::sized(context.staging, self.buffer_bytes, self.depth, context.barriers)
    }
}

/// If TMA can serve `destination`, given room for its vectors: the mode that it is in, if any.
#[cfg(not(target_arch = "nvptx64"))]
pub(crate) fn mode_by_tma<E: Epilogue>(
    destination: &Destination<E>,
    kernel: &Description,
) -> Option<Option<usize>> {
    let matrices = Matrices::of(destination, kernel).filter(|_| kernel.stores_by_tma)?;
    Some(fast_path(destination, kernel, &matrices).map(|(_, path)| path.mode))
}

/// The output and the full-size input, where there are such, with their lines as rows.
struct Matrices<E: Epilogue> {
    output: Option<View>,
    input: Option<View>,
    is_down_columns: bool,
    /// Of each, or else of the other.
    types: [ElementType; 2],
    /// Of all the inputs.
    kinds: <E::Inputs as Values>::Each<InputKind>,
}

impl<E: Epilogue> Matrices<E> {
    fn of(destination: &Destination<E>, kernel: &Description) -> Option<Self> {
        let (output, inputs) = (destination.outputs.as_ref().first(), destination.inputs.as_ref());
        let kinds = E::Inputs::each(|index| kind_of(destination, index));
        let mut full = inputs.iter().zip(kinds.as_ref()).filter(|it| *it.1 == InputKind::Full);
        let input = full.next().and_then(|it| it.0.as_ref());
        let leader = output.or(input);
        let is_down_columns = leader
            .is_some_and(|it| it.runs_down_columns() || kernel.writes_columns && it.is_column());
        let element = leader.map_or(ElementType::Bf16, |it| it.element);
        let types = [element, input.map_or(element, |it| it.element)];
        let [output, input] = [output, input]
            .map(|it| it.map(|it| if is_down_columns { it.transposed() } else { *it }));
        // Each output takes the place of an element of the input.
        let fits_in_place = |it: View| {
            it.element.bits() == element.bits() && element.bits() > 8 && E::Sums::COLUMNS == 1
        };
        // Along the kernel's rows, an output's other sums are another lane's, and its neighbours another warp's.
        let has_own_sums =
            E::Sums::COLUMNS == 1 && E::Sums::NEIGHBOUR == 0 || !destination.is_transposed;
        let is_whole =
            kernel.own_columns().is_multiple_of(FRAGMENT_COLUMNS * E::Sums::COLUMNS as u32);
        let suits = may_use_tma::<E>(kernel.tile[1].next_multiple_of(FRAGMENT_COLUMNS))
            && (is_down_columns || is_whole)
            && has_own_sums
            && (!kernel.has_ragged_rows()
                || can_stop_at_any_line(output, input) && is_down_columns)
            && full.next().is_none()
            && output.is_none_or(|it| it.is_tma_storable())
            && input.is_none_or(|it| it.has_tma_rows() && fits_in_place(it));
        suits.then_some(Self { output, input, is_down_columns, types, kinds })
    }
}

impl<E: Epilogue> TmaStoreParams<E> {
    pub(super) fn new(launch: &Preparation, destination: &Destination<E>) -> Self {
        let mut params = Self {
            output_map: Zeroable::zeroed(),
            input_map: Zeroable::zeroed(),
            spare_map: Zeroable::zeroed(),
            route: Route::UNUSED,
            sources: E::Inputs::each(|_| InputSource { kind: InputKind::Unread, offset: 0 }),
            output: Output::new(destination, launch.kernel),
        };
        let (kernel, schedule) = (launch.kernel, launch.schedule);
        let sums_bytes =
            if schedule.shares > 0 { sums_layout(kernel.team_rows).bytes() } else { 0 };
        if schedule.whole > 0 {
            params.route_outputs(launch, destination, sums_bytes);
        } else {
            let useful =
                (kernel.stacked * kernel.tile[1] / FRAGMENT_COLUMNS).min(MOST_BUFFERS as u32);
            let depth = (kernel.staging_bytes / sums_bytes).min(useful);
            params.route = Route { depth, buffer_bytes: sums_bytes, ..Route::UNUSED };
        }
        if params.route.is_used() && schedule.shares > 0 {
            params.spare_map = slots_map(launch, destination);
        }
        params
    }

    /// Fills the staging with buffers of at least these `bytes`, and then the vectors. It leaves the
    /// route unused if TMA cannot serve the launch.
    fn route_outputs(&mut self, launch: &Preparation, destination: &Destination<E>, bytes: u32) {
        let kernel = launch.kernel;
        let Some(matrices) = Matrices::of(destination, kernel) else { return };
        let fast = fast_path(destination, kernel, &matrices);
        let Matrices { output, input, is_down_columns, types, kinds } = matrices;

        let own = kernel.own_columns() / E::Sums::COLUMNS as u32;
        let [rows, columns] = [kernel.written_rows(), own.next_multiple_of(FRAGMENT_COLUMNS)];
        let mut room = kernel.staging_bytes & !15;
        for (index, &kind) in kinds.as_ref().iter().enumerate() {
            let kind = fast.and_then(|(_, path)| path.kind(index)).unwrap_or(kind);
            room -= match kind {
                InputKind::Rows => 4 * rows,
                InputKind::Columns => 4 * columns,
                InputKind::Full | InputKind::Unread => 0,
            };
            self.sources.as_mut()[index] = InputSource { kind, offset: room };
        }

        let format @ Format { layout, fragments, .. } = fast.map_or_else(
            || Format::new::<E>(kernel, types, is_down_columns, room),
            |(_, path)| path.format,
        );
        let buffer_bytes = layout.bytes().max(bytes);
        let width = FRAGMENT_COLUMNS * fragments;
        let useful =
            kernel.stacked * own.div_ceil(if bytes > 0 { FRAGMENT_COLUMNS } else { width });
        let depth = (room / buffer_bytes).min(useful).min(MOST_BUFFERS as u32);
        if depth == 0 {
            return;
        }
        let encode = |view: Option<View>, map: &mut TensorMap| {
            let Some(view) = view else { return BatchStrides::even(0) };
            *map = launch.encode(&view.tensor_map(layout.swizzle(), layout.box_lines()));
            view.plane_indices()
        };
        let remainder = output.filter(|_| !own.is_multiple_of(width) && !kernel.has_ragged_rows());
        if let Some(output) = remainder {
            self.spare_map = launch.encode(&output.tensor_map(layout.swizzle(), own % width));
        }
        self.route = Route {
            depth,
            buffer_bytes,
            format,
            fast_path: fast.map_or(FastPath::COUNT, |(number, _)| number),
            pacing: Pacing::new(
                kernel,
                kernel.stacked * own.div_ceil(width),
                depth,
                input.is_some(),
            ),
            has_input: input.is_some(),
            has_vectors: destination.inputs_read().count() > usize::from(input.is_some()),
            has_outputs: true,
            has_remainder: remainder.is_some(),
            output_planes: match output.filter(|_| kernel.has_ragged_rows()) {
                Some(output) => {
                    let spec = output.tensor_map(layout.swizzle(), layout.box_lines());
                    self.output_map = launch.encode(&stopping(spec));
                    BatchStrides::even(0)
                }
                None => encode(output, &mut self.output_map),
            },
            input_planes: encode(input, &mut self.input_map),
        };
    }
}

/// Where the consumers find the input of this `index`, off a fast path.
fn kind_of<E: Epilogue>(destination: &Destination<E>, index: usize) -> InputKind {
    let Some(input) = &destination.inputs.as_ref()[index] else { return InputKind::Unread };
    // Beside a D of one row or column, a full-size input is a vector too.
    let is_like_d = || {
        let has_mode = |it: &Mode| it.inputs.get(index) == Some(&InputShape::Full);
        let d = destination.outputs.as_ref().first();
        E::MODES.iter().any(has_mode)
            && TensorMapSpec::is_aligned(input.address)
            && input.element.bits() > 8
            && d.is_some_and(|d| d.element == input.element && d.strides() == input.strides())
            && destination.inputs_read().all(|it| it.varying_axes() < 2)
            && E::Sums::COLUMNS == 1
    };
    match (input.varying_axes(), input.strides().column) {
        (2, _) => InputKind::Full,
        (1, _) if is_like_d() => InputKind::Full,
        (_, 0) => InputKind::Rows,
        _ => InputKind::Columns,
    }
}

/// The first fast path, with its number, whose mode the epilogue and its inputs are in.
fn fast_path<E: Epilogue>(
    destination: &Destination<E>,
    kernel: &Description,
    &Matrices { is_down_columns, types, kinds, .. }: &Matrices<E>,
) -> Option<(u32, FastPath)> {
    let (epilogue, inputs) = (&destination.epilogue, destination.inputs.as_ref());
    let suits = |path: &FastPath, index: usize| match (path.kind(index), kinds.as_ref()[index]) {
        // One element serves as either vector.
        (Some(InputKind::Columns), InputKind::Rows) => {
            inputs[index].is_some_and(|it| it.varying_axes() == 0)
        }
        (needed, found) => needed.is_none_or(|needed| needed == found),
    };
    (0..E::MODES.len()).filter(|&mode| is_in_mode(epilogue, mode)).find_map(|mode| {
        let number = 2 * mode as u32 + u32::from(is_down_columns);
        let path = FastPath::of::<E>(kernel, number).filter(|it| it.format.types == types)?;
        (0..inputs.len()).all(|index| suits(&path, index)).then_some((number, path))
    })
}

/// The map for the slots, cut down to what a small output fills of each.
fn slots_map<E: Epilogue>(launch: &Preparation, destination: &Destination<E>) -> TensorMap {
    let ([rows, columns], shape) =
        (launch.kernel.cluster_tile().map(|it| it as usize), destination.shape);
    let [down, across] = spans::<E>(destination.is_transposed).map(|it| it as usize);
    let filled =
        [(shape.rows * down).min(rows), (shape.columns * across).next_multiple_of(4).min(columns)];
    let slots = Layout::row_major((destination.slot_count as usize, rows, columns));
    let view =
        View::dense(destination.slots, slots.with_matrices(filled, [columns, 1]), ElementType::U32);
    let layout = sums_layout(launch.kernel.team_rows);
    launch.encode(&view.tensor_map(layout.swizzle(), layout.box_lines()))
}
