//! A kernel as the host sees it: something to load and launch, or to emulate.

use crate::{Kernel, Param, SharedPtr, Target, fingerprint};
use falchion_emulator::{Fault, GlobalMemory, Grid, Options};

/// What a launch must know about a kernel, whatever its parameters.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The name of its entry point.
    pub name: &'static str,
    /// [`Kernel::TARGET`].
    pub target: Target,
    /// [`Kernel::THREADS`].
    pub threads: u32,
    /// [`Kernel::CLUSTER`].
    pub cluster: u32,
    /// [`Kernel::SHARED_BYTES`].
    pub shared_bytes: u32,
    /// [`Kernel::STARTS_EARLY`].
    pub starts_early: bool,
    /// [`fingerprint`], which its PTX must end with.
    pub fingerprint: u32,
    /// Its code, if the `cuda` feature is on and a build script has made it.
    pub module: Option<Module>,
}

/// A file in the `.lzma` format, and where one kernel starts and ends in what that holds.
pub type Code = (&'static [u8], [usize; 2]);

/// One kernel's code.
#[derive(Clone, Copy)]
pub struct Module {
    /// What the driver compiles, for any GPU of the kernel's target.
    pub ptx: Code,
    /// What `ptxas` has made of that for Hopper, which spares the driver compiling it.
    pub hopper_cubin: Option<Code>,
}

/// The blocks of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blocks {
    /// How many there are along x, y and z.
    pub counts: [u32; 3],
    /// How many along x form a cluster. It is the kernel's own number, unless that is 1.
    pub cluster: u32,
    /// The shared memory of each, which is no more than the kernel's.
    pub shared_bytes: u32,
}

impl Launch {
    /// So many blocks along x, y and z, as the kernel declares them.
    pub fn blocks(&self, counts: [u32; 3]) -> Blocks {
        Blocks { counts, cluster: self.cluster, shared_bytes: self.shared_bytes }
    }
}

/// [`emulate`] for one kernel.
type Emulate<P> = unsafe fn(&Options, Blocks, &mut GlobalMemory, &P) -> Result<(), Fault>;

/// A kernel that takes parameters of type `P`, as [`entry!`](crate::entry) defines it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Entry<P> {
    /// Its name, geometry and PTX.
    pub launch: Launch,
    /// Its host copy, when the `emulator` feature is on.
    pub emulate: Option<Emulate<P>>,
}

impl<P> Entry<P> {
    /// Kernel `K`, whose entry point among `modules` has this `name`.
    pub const fn new<K: Kernel<Params = P>>(name: &'static str, modules: Modules) -> Self {
        Self::padded::<K>(name, modules)
    }

    /// The same for a `P` that only starts with the kernel's parameters, so that kernels with
    /// different ones can stand in one list.
    pub const fn padded<K: Kernel>(name: &'static str, modules: Modules) -> Self {
        const {
            let fits = size_of::<K::Params>() <= size_of::<P>();
            assert!(fits && align_of::<K::Params>() <= align_of::<P>(), "the parameters must fit");
        }
        let launch = Launch {
            name,
            target: K::TARGET,
            threads: K::THREADS,
            cluster: K::CLUSTER,
            shared_bytes: K::SHARED_BYTES,
            starts_early: K::STARTS_EARLY,
            fingerprint: fingerprint::<K>(),
            module: find(modules, name),
        };
        let emulate: Option<Emulate<P>> = cfg_select! {
            feature = "emulator" => {
                // SAFETY: a launch requires that its `P` starts with the kernel's own parameters.
                Some(|options, blocks, memory, params| unsafe {
                    emulate_blocks::<K>(options, blocks, memory, &*core::ptr::from_ref(params).cast())
                })
            }
            _ => { None }
        };
        Self { launch, emulate }
    }
}

impl core::fmt::Debug for Module {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Module").finish_non_exhaustive()
    }
}

/// What a crate's build script has made: each kernel's name, and the fields of its [`Module`].
pub type Modules = &'static [(&'static str, Code, Option<Code>)];

const fn find(mut modules: Modules, name: &str) -> Option<Module> {
    const fn is_same(one: &[u8], other: &[u8]) -> bool {
        let mut index = 0;
        while index < one.len() && one.len() == other.len() && one[index] == other[index] {
            index += 1;
        }
        index == other.len() && index == one.len()
    }
    while let &[(own, ptx, hopper_cubin), ref rest @ ..] = modules {
        if is_same(own.as_bytes(), name.as_bytes()) {
            return Some(Module { ptx, hopper_cubin });
        }
        modules = rest;
    }
    None
}

/// Runs kernel `K` on the CPU, with this many `blocks` along x, y and z.
///
/// # Safety
/// `params` meet what [`Kernel::run`] needs of them, but for their addresses: a bad one is a fault.
pub unsafe fn emulate<K: Kernel>(
    options: &Options,
    blocks: [u32; 3],
    memory: &mut GlobalMemory,
    params: &K::Params,
) -> Result<(), Fault> {
    let blocks = Blocks { counts: blocks, cluster: K::CLUSTER, shared_bytes: K::SHARED_BYTES };
    // SAFETY: the parameters suit the kernel, and so the blocks that it declares.
    unsafe { emulate_blocks::<K>(options, blocks, memory, params) }
}

/// # Safety
/// As for [`emulate`], with parameters that were prepared for these `blocks`.
unsafe fn emulate_blocks<K: Kernel>(
    options: &Options,
    blocks: Blocks,
    memory: &mut GlobalMemory,
    params: &K::Params,
) -> Result<(), Fault> {
    let mut grid = Grid::linear(1, K::THREADS);
    grid.blocks = blocks.counts;
    grid.cluster = blocks.cluster;
    grid.starts_early = K::STARTS_EARLY;
    grid.shared_bytes = blocks.shared_bytes;
    // SAFETY: every thread gets the same parameters, and all that it does with them is checked.
    let thread = || unsafe { K::run(Param::new(params, 0), SharedPtr::base()) };
    falchion_emulator::run(options, grid, memory, &thread)
}

/// Names kernels. `entry! { pub name: Type; }` is an entry point when `falchion-build` compiles
/// the file for the GPU, and a `static` [`Entry`] of that name on the host.
///
/// With the `cuda` feature the static embeds the PTX that `falchion-build` has made of it, if any.
/// Without that it still runs on the emulator.
#[macro_export]
macro_rules! entry {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident: $kernel:ty;)*) => {$(
        $(#[$attribute])*
        #[allow(missing_docs, non_upper_case_globals, unexpected_cfgs)]
        $visibility static $name: $crate::Entry<<$kernel as $crate::Kernel>::Params> =
            $crate::Entry::new::<$kernel>(stringify!($name), $crate::built_modules!());
    )*};
}

/// The calling crate's [`Modules`], for evaluation at compile time.
#[cfg(feature = "cuda")]
#[macro_export]
macro_rules! built_modules {
    () => {
        ::core::cfg_select! {
            falchion_ptx => { include!(concat!(env!("FALCHION_PTX_DIR"), "/index.rs")) }
            _ => { &[] }
        }
    };
}

/// The calling crate's [`Modules`], of which there are none without the `cuda` feature.
#[cfg(not(feature = "cuda"))]
#[macro_export]
macro_rules! built_modules {
    () => {
        &[]
    };
}
