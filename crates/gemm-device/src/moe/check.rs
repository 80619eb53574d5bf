//! Whether the arguments of a layer agree.

use super::{Moe, pass::Stage};
use crate::{
    argument::Argument,
    error::{Error, Result},
    multiplicand::Multiplicand,
    product::{check_type, kind_of},
};
use falchion_array::Shape;
use falchion_gemm_kernel::host::Storage;
use falchion_numeric::ElementType::{self, Bf16, F16, F32, S32, S64};
use falchion_runtime::DeviceError;

const FLOATS: &[ElementType] = &[F16, Bf16, F32];
/// The most slots and experts, and the most activations of all slots together, that its kernels count.
const MOST: usize = 1 << 30;
const MOST_ACTIVATIONS: usize = 1 << 36;

/// A layer whose arguments agree.
pub(super) struct Layer<'a> {
    pub(super) moe: Moe<'a>,
    pub(super) experts: usize,
    /// Of all the tokens, and of each.
    pub(super) slots: usize,
    pub(super) per_token: usize,
    pub(super) d: usize,
    pub(super) n: usize,
}

/// The matrices of a pass that are not the layer's.
pub(super) struct Others<'a> {
    pub(super) reads: Vec<Argument<'a>>,
    pub(super) writes: Vec<Argument<'a>>,
}

pub(super) fn pass<'a>(moe: &Moe<'a>, stage: Stage<'a>) -> Result<(Layer<'a>, Others<'a>)> {
    let (layer, own) = (layer(moe)?, [moe.x.view.element]);
    let tokens = (moe.x.view.layout.shape(), FLOATS);
    let rows = (Shape::from((layer.slots, 2 * layer.n)), &own[..]);
    let checked = |name, argument, (shape, types)| {
        admit(moe, name, argument, shape, types).map(|()| argument)
    };
    let gradient =
        |name, argument: Option<_>, shape| argument.map(|it| checked(name, it, (shape, FLOATS)));
    let (reads, writes) = match stage {
        Stage::Whole { y } => (vec![], vec![Some(checked("y", y, tokens))]),
        Stage::GateUp { products } => (vec![], vec![Some(checked("products", products, rows))]),
        Stage::Down { products, y } => {
            (vec![checked("products", products, rows)?], vec![Some(checked("y", y, tokens))])
        }
        Stage::DownBackward { products, of_y, of_products, of_down, of_weights } => {
            check_dense("down", &moe.down)?;
            let reads = vec![checked("products", products, rows)?, checked("of_y", of_y, tokens)?];
            let writes = vec![
                Some(checked("of_products", of_products, rows)),
                gradient("of_down", of_down, moe.down.shape()),
                gradient("of_weights", of_weights, moe.weights.view.layout.shape()),
            ];
            (reads, writes)
        }
        Stage::GateUpBackward { of_products, of_x, of_gate_up } => {
            check_dense("gate_up", &moe.gate_up)?;
            let writes = vec![
                gradient("of_x", of_x, tokens.0),
                gradient("of_gate_up", of_gate_up, moe.gate_up.shape()),
            ];
            (vec![checked("of_products", of_products, rows)?], writes)
        }
    };
    Ok((layer, Others { reads, writes: writes.into_iter().flatten().collect::<Result<_>>()? }))
}

fn check_dense(name: &'static str, weight: &Multiplicand) -> Result<()> {
    if is_dense(weight) {
        return Ok(());
    }
    let (found, needed) = (kind_of(&weight.argument().view), "dense for a gradient".into());
    Err(Error::WrongTypeOf { name, found, needed })
}

pub(super) fn is_dense(weight: &Multiplicand) -> bool {
    weight.scales().is_none() && weight.argument().view.storage == Storage::Dense
}

fn layer<'a>(moe: &Moe<'a>) -> Result<Layer<'a>> {
    let (Shape { rows: tokens, columns: d, .. }, down) =
        (moe.x.view.layout.shape(), moe.down.shape());
    let (experts, n, per_token) = (down.batch, down.rows, moe.chosen.view.layout.shape().columns);
    admit(moe, "x", moe.x, (tokens, d).into(), &[F16, Bf16])?;
    admit(moe, "chosen", moe.chosen, (tokens, per_token).into(), &[S32, S64])?;
    admit(moe, "weights", moe.weights, (tokens, per_token).into(), FLOATS)?;
    let weights = [("down", moe.down, [n, d]), ("gate_up", moe.gate_up, [d, n.saturating_mul(2)])];
    for (name, weight, [rows, columns]) in weights {
        let (view, needed) = (weight.argument().view, Shape { batch: experts, rows, columns });
        if weight.shape() != needed {
            return Err(Error::WrongShapeOf {
                name,
                found: weight.shape(),
                needed: needed.to_string(),
            });
        }
        if !view.is_quantised() && weight.scales().is_none() {
            check_type(name, &view, &[moe.x.view.element])?;
        }
    }
    let slots = tokens.saturating_mul(per_token);
    if !(1..=MOST).contains(&experts) || n == 0 || d == 0 || n.max(d) > MOST / 2 {
        let needed = "1 to 2^30 experts, each with 1 to 2^29 rows and columns".into();
        return Err(Error::WrongShapeOf { name: "down", found: down, needed });
    }
    if per_token == 0 || slots > MOST || slots.saturating_mul(d.max(2 * n)) > MOST_ACTIVATIONS {
        let (found, needed) = (
            (tokens, per_token).into(),
            "at least one slot for each token, and at most 2^30 in all with 2^36 activations"
                .into(),
        );
        return Err(Error::WrongShapeOf { name: "chosen", found, needed });
    }
    Ok(Layer { moe: *moe, experts, slots, per_token, d, n })
}

fn admit(
    moe: &Moe,
    name: &'static str,
    argument: Argument,
    needed: Shape,
    types: &[ElementType],
) -> Result<()> {
    if argument.device() != moe.x.device() {
        return Err(DeviceError::Foreign { what: "matrix" }.into());
    }
    match argument.view.layout.shape() {
        found if found != needed => {
            Err(Error::WrongShapeOf { name, found, needed: needed.to_string() })
        }
        _ => check_type(name, &argument.view, types),
    }
}
