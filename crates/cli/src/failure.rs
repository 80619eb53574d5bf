//! How a command ends badly: one message and an exit status.

use falchion::{DeviceError, ErrorKind};
use std::{io, process::ExitCode};

/// Why a command did not finish.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The request cannot be met as it stands, and nothing was written. Status 2, as for a wrong flag.
    Refused(anyhow::Error),
    /// The request was sound, but the work went wrong. Status 1.
    Failed(anyhow::Error),
    /// Standard output did not take the report.
    Stdout(io::Error),
}

impl Failure {
    /// Prints the message and gives the exit status.
    pub(crate) fn report(self) -> ExitCode {
        let (error, status) = match self {
            Self::Refused(error) => (error, 2),
            Self::Failed(error) => (error, 1),
            // The reader has seen enough, as in `falchion kernels | head`.
            Self::Stdout(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return ExitCode::SUCCESS;
            }
            Self::Stdout(error) => (anyhow::Error::new(error).context("cannot print"), 1),
        };
        remark!("error: {error:#}");
        ExitCode::from(status)
    }
}

impl From<falchion::Error> for Failure {
    fn from(error: falchion::Error) -> Self {
        match error {
            falchion::Error::Device(error) => error.into(),
            _ => Self::Refused(error.into()),
        }
    }
}

impl From<DeviceError> for Failure {
    fn from(error: DeviceError) -> Self {
        match error.kind() {
            ErrorKind::OutOfMemory | ErrorKind::TooLarge => {
                Self::Refused(anyhow::Error::new(error).context("the arrays do not fit in memory"))
            }
            _ => Self::Failed(error.into()),
        }
    }
}

/// Sorts an error into a kind of [`Failure`].
pub(crate) trait OrFailure<T> {
    fn or_refuse(self) -> Result<T, Failure>;
    fn or_fail(self) -> Result<T, Failure>;
}

impl<T, E: Into<anyhow::Error>> OrFailure<T> for Result<T, E> {
    fn or_refuse(self) -> Result<T, Failure> {
        self.map_err(|error| Failure::Refused(error.into()))
    }

    fn or_fail(self) -> Result<T, Failure> {
        self.map_err(|error| Failure::Failed(error.into()))
    }
}

/// `println!` that returns a [`Failure`] where that would panic.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($format)*).map_err($crate::failure::Failure::Stdout)
    }};
}
pub(crate) use say;

/// `eprintln!` that carries on where that would panic, since there is nowhere left to complain.
macro_rules! remark {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($format)*);
    }};
}
pub(crate) use remark;
