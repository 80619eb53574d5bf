//! A kernel that tempts the compiler to duplicate a barrier. It is part of every build.

use crate::error::{CANARY, Error, Result};
use crate::ptx::Program;

/// Both branches test one condition, so an optimiser would like to test it once and give each
/// outcome its own copy of the barrier.
pub(crate) const SOURCE: &str = r#"
#[unsafe(no_mangle)]
unsafe extern "ptx-kernel" fn falchion_barrier_canary(out: *mut u32) {
    unsafe {
        let thread: u32;
        core::arch::asm!("mov.u32 {}, %tid.x;", out(reg32) thread, options(pure, nomem, nostack));
        let leads = thread == 0;
        if leads {
            out.write_volatile(1);
        }
        core::arch::asm!("bar.sync 0;", options(nostack));
        if leads {
            out.add(1).write_volatile(2);
        }
    }
}
"#;

pub(crate) fn check(program: &Program) -> Result<()> {
    let copies = program
        .entries()
        .filter(|entry| entry.name == CANARY)
        .flat_map(|entry| entry.opcodes())
        .filter(|&opcode| opcode == "bar.sync")
        .count();
    if copies == 1 { Ok(()) } else { Err(Error::BarrierDuplicated { copies }) }
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use super::*;
    use crate::{Build, flags, tools};

    #[test]
    #[ignore = "needs rust-src"]
    fn the_barrier_is_duplicated_without_the_flags_and_only_then() {
        let package = tempfile::tempdir().unwrap();
        let manifest = "[package]\nname = 'canary'\n[lib]\npath = 'empty.rs'\n[workspace]";
        fs::write(package.path().join("Cargo.toml"), manifest).unwrap();
        fs::write(package.path().join("empty.rs"), "").unwrap();
        let target_dir = env::var_os(tools::TARGET_DIR_VARIABLE);
        let target_dir = target_dir.map_or(package.path().join("target"), Into::into);
        let build = Build::new("empty.rs").package_dir(package.path()).target_dir(target_dir);
        let (gpu_crate, _lock) = build.generate().unwrap();
        let check_with = |flags| check(&Program::parse(&gpu_crate.compile(flags).unwrap()));

        assert!(matches!(check_with(&[]), Err(Error::BarrierDuplicated { copies: 2 })));
        check_with(&flags::ONE_COPY_OF_EACH_BARRIER).unwrap();
    }
}
