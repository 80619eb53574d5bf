//! What can go wrong, and what to do about it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::Target;

/// The kernel that shows whether the compiler duplicates barriers.
pub(crate) const CANARY: &str = "falchion_barrier_canary";

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A kernel compiled, but would be wrong or slow.
    #[error(
        "{}kernel {name} {defect}\nIts PTX is in {}",
        place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default(),
        ptx_file.display()
    )]
    Kernel {
        /// The name of its entry point.
        name: String,
        /// What is wrong with it.
        defect: Defect,
        /// The line of the package's own source that is nearest to it, if it has a place.
        place: Option<SourceLine>,
        /// Its module, for inspection.
        ptx_file: PathBuf,
    },
    /// A kernel does not say what it is built for and how it is launched.
    #[error("kernel {name} {problem}; declare it with the entry macro of falchion-arch")]
    Declaration {
        /// The name of its entry point.
        name: String,
        /// What is missing or malformed.
        problem: String,
    },
    /// The source file declares no kernel.
    #[error("{} declares no kernel", path.display())]
    NoKernels {
        /// The source file.
        path: PathBuf,
    },
    /// The compiler copies barriers into branches, so no kernel of its making can be trusted.
    #[error(
        "this compiler turned the one barrier of kernel {} into {copies}, and threads that wait at \
         different copies of a barrier are undefined behaviour; build with Rust {}",
        CANARY,
        env!("CARGO_PKG_RUST_VERSION")
    )]
    BarrierDuplicated {
        /// How many barriers came out where one went in.
        copies: usize,
    },
    /// The source of `core` was not found.
    #[error(
        "compiling for the GPU needs the source of `core`, which is not in {}; run `rustup \
         component add rust-src`, or set FALCHION_RUST_SRC to that component's `library` folder",
        searched.display()
    )]
    RustSrcMissing {
        /// Where it should have been.
        searched: PathBuf,
    },
    /// There is no `OUT_DIR` to build in.
    #[error("OUT_DIR is not set; outside a build script, use `target_dir` and `write_to`")]
    NotInBuildScript,
    /// A tool could not be started or reported an error, such as a compile error in a kernel.
    #[error("could not {action}:\n{output}")]
    Tool {
        /// What the tool was asked to do.
        action: String,
        /// What it said.
        output: String,
    },
    /// A file could not be read or written.
    #[error("{}: {error}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's reason.
        error: io::Error,
    },
}

// A build script's `main` prints its error with `Debug`, and a person has to read that.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A fault in compiled code that the source does not show. Its message follows a kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Defect {
    /// An array is indexed at run time, and so lives in local memory, which is as slow as global memory.
    #[error(
        "indexes an array at run time, which registers cannot do; index arrays by constants only, \
         or choose with `if` or `match`, and give a loop over one constant bounds"
    )]
    RunTimeIndex,
    /// A variable's address is used, and so it lives in local memory.
    #[error(
        "needs a variable's address, which registers do not have; do without `black_box`, volatile \
         accesses, and pointers that are stored or cast to integers"
    )]
    AddressTaken,
    /// A function was not inlined.
    #[error("calls {callee}; mark the function #[inline(always)], or do without it")]
    Call {
        /// The function's name, demangled.
        callee: String,
    },
    /// The kernel uses something that its target lacks.
    #[error(
        "is built for {target} but uses {feature}, which needs {needs}; change its target, or do \
         without"
    )]
    Unsupported {
        /// The instruction or register.
        feature: String,
        /// What the kernel is built for.
        target: Target,
        /// The oldest target that has the feature.
        needs: Target,
    },
    /// Registers spill to local memory. Found by `ptxas`.
    #[error(
        "spills {bytes} bytes of registers; give `gemm_kernels!` a list with smaller tiles, such \
         as `{{ square: Cooperative<Tma<bf16, TileShape<128, 128>>, Stages<5>> }}`, and any other \
         kernel fewer threads or blocks per multiprocessor; or accept the cost with `Build::allow_spills`"
    )]
    Spill {
        /// The size of the spill stores of one thread.
        bytes: u32,
    },
    /// The machine code needs a stack. Found by `ptxas`.
    #[error("needs a stack frame of {bytes} bytes; keep its values in registers or shared memory")]
    StackFrame {
        /// The size of one thread's frame.
        bytes: u32,
    },
    /// `ptxas` changed the kernel for the worse, as when it serialises `wgmma` or ignores
    /// `setmaxnreg`.
    #[error("was slowed down by ptxas; remove the cause that it gives: {notice}")]
    Degraded {
        /// The C75xx line that `ptxas` printed.
        notice: String,
    },
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file, from the root of its package.
    pub file: PathBuf,
    /// The line, from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

pub(crate) trait IoContext<T> {
    /// Names the file that an I/O error is about.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.to_owned(), error })
    }
}
