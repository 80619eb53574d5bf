//! Attention's forward pass.

mod check;
mod choose;
mod launch;

use crate::{
    argument::Argument,
    error::{Error, Result},
};
use falchion_arch::Launch;
use falchion_attention::{RotaryPairs, ScoreMod, Unchanged, host::AttentionKernels};
use falchion_kernels as shipped;
use falchion_runtime::{MatrixMut, MatrixRef, Stream, Workspace};
use smallvec::{SmallVec, smallvec};

/// O = softmax(scale · Q·Kᵀ)·V, for each head of each sequence. The scores are never stored, and the same arguments always give
/// the same bits. A query that sees no key gives zeros.
///
/// ```
/// use falchion_gemm_device::Attention;
/// use falchion_numeric::bf16;
///
/// let device = falchion_runtime::Device::emulator();
/// // Two tokens, with two heads of queries on one of keys.
/// let (q, k) = (device.zeros::<bf16>((2, 2, 8))?, device.zeros::<bf16>((1, 2, 8))?);
/// let v = device.upload([[2.0; 8], [4.0; 8]].map(|it| it.map(bf16::from_f32)).as_flattened(), (2, 8))?;
/// let mut o = device.zeros::<bf16>((2, 16))?;
/// Attention::new(&q, &k, &v).heads(2, 1).causal(true).run(o.view_mut().split_columns(2)?)?;
/// assert_eq!(o.download()?, [[2.0; 16], [3.0; 16]].map(|it| it.map(bf16::from_f32)).as_flattened());
/// # Ok::<(), falchion_gemm_device::Error>(())
/// ```
///
/// Lengths, offsets and page numbers are `i32` or `i64`, and only kernels read them. So the host never waits, and one
/// [graph](Stream::capture) serves every step. Whatever they hold, nothing is accessed out of bounds.
#[derive(Clone, Debug)]
#[must_use = "nothing is computed until it is run"]
pub struct Attention<'a, S: 'static = Unchanged> {
    request: Request<'a>,
    sets: SmallVec<[&'static AttentionKernels<S>; 6]>,
    score_mod: S,
}

/// All that does not depend on the change to the scores.
#[derive(Clone, Copy, Debug)]
struct Request<'a> {
    inputs: [Argument<'a>; 3],
    /// The keys and values to write to K and V first.
    new: Option<[Argument<'a>; 2]>,
    rotary: Option<(Argument<'a>, RotaryPairs)>,
    heads: [usize; 2],
    is_causal: bool,
    window: Option<usize>,
    scale: Option<f32>,
    query_offsets: Option<Argument<'a>>,
    key_offsets: Option<Argument<'a>>,
    key_lengths: Option<Argument<'a>>,
    left_padding: Option<Argument<'a>>,
    page_table: Option<Argument<'a>>,
    log_sum_exp: Option<Argument<'a>>,
    splits: Option<usize>,
    kernel: Option<&'a str>,
}

impl<'a> Attention<'a> {
    /// Each is a batch with a matrix for each head of each sequence, and a row for each token. They are all `half_t` or all
    /// `bf16`, and have the same columns: a multiple of 8, up to 256. K and V have one shape, and O has Q's.
    ///
    /// Any strides will do, so [`MatrixRef::split_columns`] takes the heads straight from a projection. One whose rows are
    /// not contiguous, or are off 16 bytes, is copied at each call.
    pub fn new<Q, K, V>(
        q: impl Into<MatrixRef<'a, Q>>,
        k: impl Into<MatrixRef<'a, K>>,
        v: impl Into<MatrixRef<'a, V>>,
    ) -> Self {
        let request = Request {
            inputs: [Argument::new(q.into()), Argument::new(k.into()), Argument::new(v.into())],
            new: None,
            rotary: None,
            heads: [1; 2],
            is_causal: false,
            window: None,
            scale: None,
            query_offsets: None,
            key_offsets: None,
            key_lengths: None,
            left_padding: None,
            page_table: None,
            log_sum_exp: None,
            splits: None,
            kernel: None,
        };
        let sets = smallvec![
            &shipped::attention_f16_64,
            &shipped::attention_f16_128,
            &shipped::attention_f16_256,
            &shipped::attention_bf16_64,
            &shipped::attention_bf16_128,
            &shipped::attention_bf16_256,
        ];
        Self { request, sets, score_mod: Unchanged }
    }

    /// The same for a step of generation, which first puts its tokens' `new` keys and values in the `cache`.
    ///
    /// Those have the shape of Q, but with the heads of K. Each goes to its query's place, so a sequence's
    /// [length](Self::key_lengths) includes them. The cache is written where it lies, so its rows are contiguous and aligned to
    /// 16 bytes. If two tokens have one place in a page, that gets parts of either.
    pub fn appending<Q, N, C>(
        q: impl Into<MatrixRef<'a, Q>>,
        new: [impl Into<MatrixRef<'a, N>>; 2],
        cache: [impl Into<MatrixMut<'a, C>>; 2],
    ) -> Self {
        let [k, v] = cache.map(|it| MatrixRef::from(it.into()));
        let mut attention = Self::new(q, k, v);
        attention.request.new = Some(new.map(|it| Argument::new(it.into())));
        attention
    }

    /// Has `score_mod` change each score. `kernels` is what `attention_kernels!` made for its type.
    pub fn score_mod<S: ScoreMod>(
        self,
        kernels: &'static AttentionKernels<S>,
        score_mod: S,
    ) -> Attention<'a, S> {
        Attention { request: self.request, sets: smallvec![kernels], score_mod }
    }
}

impl<'a, S: ScoreMod> Attention<'a, S> {
    /// The heads of each sequence's `queries` and of its `keys`, which divide those. Neighbouring heads of queries share one of
    /// keys. By default each has one.
    pub fn heads(mut self, queries: usize, keys: usize) -> Self {
        self.request.heads = [queries, keys];
        self
    }

    /// Whether a query sees no later key. The last query has the last key's place, as a cache needs.
    pub fn causal(mut self, is_causal: bool) -> Self {
        self.request.is_causal = is_causal;
        self
    }

    /// A query sees only the keys that are fewer than so many places from its own. With a causal mask that is `keys` in all.
    pub fn window(mut self, keys: usize) -> Self {
        self.request.window = Some(keys);
        self
    }

    /// The factor of the scores, which is not negative. By default it is 1 over the square root of the columns.
    pub fn scale(mut self, scale: f32) -> Self {
        self.request.scale = Some(scale);
        self
    }

    /// Each sequence's keys end at its item of these `lengths`, or at the last row if that is sooner. What lies beyond may
    /// hold anything.
    pub fn key_lengths<I>(mut self, lengths: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.key_lengths = Some(Argument::new(lengths.into()));
        self
    }

    /// Each sequence's keys start after so many `rows`, which its length includes.
    pub fn left_padding<I>(mut self, rows: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.left_padding = Some(Argument::new(rows.into()));
        self
    }

    /// K and V have a matrix for each head of each page, of any size. Each sequence has a row of the `table`, which names its
    /// pages in order, and one of the [`key_lengths`](Self::key_lengths). A number that is no page's stands for zeros.
    pub fn page_table<I>(mut self, table: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.page_table = Some(Argument::new(table.into()));
        self
    }

    /// Q and O have one matrix for each head, in which sequence i lies from `offsets[i]` up to `offsets[i + 1]`. An offset that
    /// falls counts as the one before it. The rows of no sequence give zeros.
    pub fn query_offsets<I>(mut self, offsets: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.query_offsets = Some(Argument::new(offsets.into()));
        self
    }

    /// K and V likewise have sequence i from `offsets[i]` up to `offsets[i + 1]`. It has no keys if that falls.
    pub fn key_offsets<I>(mut self, offsets: impl Into<MatrixRef<'a, I>>) -> Self {
        self.request.key_offsets = Some(Argument::new(offsets.into()));
        self
    }

    /// Turns the queries and the [new keys](Self::appending) by their places, on their way. The `frequencies` are `f32`: for each
    /// of these `pairs` of columns, its radians from one place to the next. The device lends it a copy of Q.
    pub fn rotary<F>(
        mut self,
        frequencies: impl Into<MatrixRef<'a, F>>,
        pairs: RotaryPairs,
    ) -> Self {
        self.request.rotary = Some((Argument::new(frequencies.into()), pairs));
        self
    }

    /// Also writes the natural logarithm of each query's sum of exp(score), which is negative infinity if it sees no key. That
    /// is `f32`, with a row for each head and a column for each query, in a matrix for each sequence that has its own.
    pub fn log_sum_exp<F>(mut self, output: impl Into<MatrixMut<'a, F>>) -> Self {
        self.request.log_sum_exp = Some(Argument::new(MatrixRef::from(output.into())));
        self
    }

    /// Shares each query's keys among so many `blocks`. By default that follows from the shapes, and is 1 if those fill the GPU.
    pub fn split_keys(mut self, blocks: usize) -> Self {
        self.request.splits = Some(blocks);
        self
    }

    /// Uses the one of its [`kernels`](Self::kernels) that has this `name`.
    pub fn kernel(mut self, name: &'a str) -> Self {
        self.request.kernel = Some(name);
        self
    }

    /// Queues it on `stream`, and returns at once. If keys are split, the device lends it an `f32` O for each split.
    pub fn launch<'o, O>(&self, o: impl Into<MatrixMut<'o, O>>, stream: &Stream) -> Result<()> {
        self.submit(o.into(), |uses, bytes, encode| uses.launch(stream, bytes, encode))?
    }

    /// As [`launch`](Self::launch), with that memory from a framework's allocator.
    pub fn launch_with<'o, 'w, O, E: From<Error>>(
        &self,
        o: impl Into<MatrixMut<'o, O>>,
        stream: &Stream,
        allocate: impl FnOnce(usize) -> std::result::Result<Workspace<'w>, E>,
    ) -> std::result::Result<(), E> {
        self.submit(o.into(), |uses, bytes, encode| {
            uses.launch_with(stream, bytes, encode, allocate)
        })?
    }

    /// As [`launch`](Self::launch), and waits for O.
    pub fn run<'o, O>(&self, o: impl Into<MatrixMut<'o, O>>) -> Result<()> {
        self.submit(o.into(), |uses, bytes, encode| uses.run(bytes, encode))?
    }

    /// Every kernel that it may launch on its device, at any lengths, for [`Device::preload`](falchion_runtime::Device::preload).
    pub fn kernels(&self) -> Result<Vec<&'static Launch>> {
        let device = self.request.inputs[0].device();
        let mut all = vec![&shipped::attention_list.launch, &shipped::repack_16.launch];
        for own in choose::runnable(self.set()?, device)?.map(|it| it.0.launch()) {
            all.extend([own, &launch::merger(own).launch, &launch::appender(own).launch]);
        }
        all.sort_by_key(|it| it.name);
        all.dedup_by_key(|it| it.name);
        Ok(all)
    }
}
