//! Running the toolchain's programs.

use std::env;
use std::process::Command;

use crate::error::{Error, Result};

/// What a program that succeeded printed.
pub(crate) struct Printed {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// The cargo that runs this build.
pub(crate) fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// The compiler that cargo uses.
pub(crate) fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// Runs `command` to its end. `action` completes the sentence "could not ...".
pub(crate) fn run(command: &mut Command, action: &str) -> Result<Printed> {
    run_explained(command, action, |_| String::new())
}

/// As [`run`], for a program whose standard output can `explain` its failure.
pub(crate) fn run_explained(
    command: &mut Command,
    action: &str,
    explain: impl FnOnce(&str) -> String,
) -> Result<Printed> {
    let failure = |output| Error::Tool { action: action.to_owned(), output };
    let output = command
        .output()
        .map_err(|error| failure(format!("{}: {error}", command.get_program().display())))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    if output.status.success() {
        Ok(Printed { stdout, stderr })
    } else {
        let explained = Some(explain(&stdout)).filter(|it| !it.is_empty());
        Err(failure(explained.unwrap_or_else(|| format!("{stderr}({})", output.status))))
    }
}
