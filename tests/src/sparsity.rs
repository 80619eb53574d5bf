//! Pruning, compressing and expanding, against a model on the host.

use crate::harness::{Outcome, Suite};
use falchion::{
    Device, Error, Layout, Number, Shape, SparseElement, SparseMatrix, Strides, bf16, e4m3, e5m2,
    half_t,
};
use fastrand::Rng;

pub(crate) fn add(suite: &mut Suite) {
    let types = [
        Type::of::<half_t>(),
        Type::of::<bf16>(),
        Type::of::<i8>(),
        Type::of::<u8>(),
        Type::of::<e4m3>(),
        Type::of::<e5m2>(),
    ];
    for it in types {
        let name = |test| format!("sparsity::{test}::{}", it.name);
        suite.on_both(&name("round_trips"), move |device| round_trips(device, it));
        suite.on_both(&name("three_in_a_group"), move |device| three_in_a_group(device, it));
    }
}

#[derive(Clone, Copy)]
enum Method {
    Compress,
    Prune,
}

/// Makes a sparse matrix of these row-major values, placed in this layout, and expands it.
type RoundTrip = fn(&Device, &[f64], Layout, Method) -> Result<Vec<f64>, Error>;

/// An element type, as plain values.
#[derive(Clone, Copy)]
struct Type {
    name: &'static str,
    round: fn(f64) -> f64,
    round_trip: RoundTrip,
}

impl Type {
    fn of<T: SparseElement + Number>() -> Self {
        let round = |value: f64| value.convert::<T>().convert();
        Self { name: T::TYPE.name(), round, round_trip: round_trip::<T> }
    }
}

fn round_trip<T: SparseElement + Number>(
    device: &Device,
    values: &[f64],
    layout: Layout,
    method: Method,
) -> Result<Vec<f64>, Error> {
    // Padding that was read would make a third value in its group, or displace another.
    let mut buffer = vec![f64::INFINITY.convert::<T>(); layout.span().unwrap_or(0) + 8];
    let shape @ Shape { rows, columns, .. } = layout.shape();
    for (index, value) in values.iter().enumerate() {
        let (line, column) = (index / columns, index % columns);
        buffer[1 + layout.offset(line / rows, line % rows, column)] = value.convert();
    }
    let buffer = device.upload(&buffer, (1, buffer.len()))?;
    let dense = buffer.view_as(1, layout)?;
    let sparse = match method {
        Method::Compress => SparseMatrix::compress(dense),
        Method::Prune => SparseMatrix::prune(dense),
    }?;
    let expanded = sparse.expand()?;
    assert_eq!([sparse.shape(), expanded.shape()], [shape; 2]);
    Ok(expanded.download()?.into_iter().map(T::convert).collect())
}

fn layouts(shape: Shape) -> [Layout; 3] {
    let row = 2 * shape.columns + 3;
    let with_gaps = Strides { batch: shape.rows * row + 1, row, column: 2 };
    [Layout::row_major(shape), Layout::column_major(shape), Layout::strided(shape, with_gaps)]
}

/// Keeps the two largest magnitudes of each group, where NaN is the largest and a tie goes to the
/// lower column.
fn pruned(values: &[f64], columns: usize) -> Vec<f64> {
    let mut values = values.to_vec();
    for group in values.chunks_mut(columns.max(1)).flat_map(|row| row.chunks_mut(4)) {
        let mut places = Vec::from_iter(0..group.len());
        places.sort_by(|&a, &b| group[b].abs().total_cmp(&group[a].abs()));
        places.into_iter().skip(2).for_each(|place| group[place] = 0.0);
    }
    values
}

fn round_trips(device: &Device, it: Type) -> Outcome {
    // Few enough for many ties, with the ends of every type's range.
    let choices = [0.0, 0.0, 1.0, 1.0, 3.0, 127.0, 128.0, 0.002, 2e-5, f64::INFINITY, f64::NAN];
    let mut random = Rng::with_seed(1);
    let mut draw = || {
        let value = choices[random.usize(..choices.len())];
        (it.round)(if random.bool() { value } else { -value })
    };
    let shapes =
        [(1, 1, 1), (1, 16, 128), (3, 17, 70), (2, 40, 259), (1, 0, 5), (1, 5, 0), (0, 4, 4)];
    for shape in shapes.map(Shape::from) {
        let values: Vec<_> = (0..shape.elements().ok_or("too large")?).map(|_| draw()).collect();
        let expected = pruned(&values, shape.columns);
        for layout in layouts(shape) {
            for (method, given) in [(Method::Prune, &values), (Method::Compress, &expected)] {
                let found = (it.round_trip)(device, given, layout, method)?;
                let differs = |(a, b): (&f64, &f64)| a != b && !(a.is_nan() && b.is_nan());
                assert_eq!(found.iter().zip(&expected).position(differs), None, "in {layout}");
            }
        }
    }
    Ok(())
}

fn three_in_a_group(device: &Device, it: Type) -> Outcome {
    let shape = Shape::from((2, 24, 135));
    let index = |[batch, row, column]: [usize; 3]| (batch * 24 + row) * 135 + column;
    // Negative zeros are zeros, so every group starts with just two values.
    let mut values = [-0.0, 1.0, -0.0, 2.0].repeat(34)[..135].repeat(2 * 24);
    let compress =
        |values: &[f64], layout| (it.round_trip)(device, values, layout, Method::Compress);
    assert_eq!(compress(&values, Layout::row_major(shape))?, values);

    // Each is before the last in row-major order, though not in memory, and the first is in a
    // short group.
    let extras: [(&[_], _); 4] = [
        (&[[1, 23, 132], [1, 23, 134]], (1, 23, 132)),
        (&[[1, 2, 8], [1, 2, 10]], (1, 2, 8)),
        (&[[0, 17, 66]], (0, 17, 64)),
        (&[[0, 16, 128]], (0, 16, 128)),
    ];
    for (places, expected) in extras {
        places.iter().for_each(|&place| values[index(place)] = 3.0);
        for layout in layouts(shape) {
            match compress(&values, layout) {
                Err(Error::NotSparse { batch, row, column, .. }) => {
                    assert_eq!((batch, row, column), expected, "in {layout}");
                }
                other => panic!("{expected:?} of {layout} gave {:?}", other.map(drop)),
            }
        }
    }
    Ok(())
}
