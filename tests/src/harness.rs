//! Registers a test for each backend, and ends the run if one hangs.

use falchion::{Device, DeviceError, Target};
use libtest_mimic::{Arguments, Trial};
use std::{
    error::Error,
    process::{self, ExitCode},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn Error>>;

pub(crate) const NO_GPU: &str = "skipped: needs a GPU and the cuda feature";

/// Adds each function to a suite under its own name.
macro_rules! add_tests {
    ($suite:ident.$method:ident: $($test:ident),* $(,)?) => {$(
        let module = module_path!().trim_start_matches("suite::");
        $suite.$method(&format!("{module}::{}", stringify!($test)), $test);
    )*};
}
pub(crate) use add_tests;

#[track_caller]
pub(crate) fn assert_refused<T>(result: Result<T, impl ToString>, message: &str) {
    assert_eq!(result.err().map(|error| error.to_string()).as_deref(), Some(message));
}

pub(crate) struct Suite {
    trials: Vec<Trial>,
    gpu: Option<Device>,
}

impl Suite {
    pub(crate) fn new() -> Self {
        // Without the feature, the test kernels have no PTX.
        let gpu = match cfg!(feature = "cuda").then(|| Device::cuda(0)) {
            Some(Ok(gpu)) => Some(gpu),
            None | Some(Err(DeviceError::NoSuchGpu { .. })) => None,
            Some(Err(error)) => panic!("the GPU cannot be opened: {error}"),
        };
        Self { trials: Vec::new(), gpu }
    }

    pub(crate) fn on_both(
        &mut self,
        name: &str,
        test: impl Fn(&Device) -> Outcome + Copy + Send + 'static,
    ) {
        self.on_emulator(name, test);
        self.on_gpu(name, test);
    }

    /// As `on_both`, for a test of Hopper's own instructions.
    pub(crate) fn on_hopper(
        &mut self,
        name: &str,
        test: impl Fn(&Device) -> Outcome + Copy + Send + 'static,
    ) {
        self.on_emulator(name, test);
        self.on_gpu_for(Target::Sm90a, name, test);
    }

    pub(crate) fn on_gpu_for(
        &mut self,
        target: Target,
        name: &str,
        test: impl Fn(&Device) -> Outcome + Send + 'static,
    ) {
        if self.gpu.as_ref().is_some_and(|gpu| !target.runs_on(gpu.info().capability)) {
            return self.skip(&format!("{name}::gpu"), "skipped: this GPU lacks the instructions");
        }
        self.on_gpu(name, test);
    }

    pub(crate) fn on_emulator(
        &mut self,
        name: &str,
        test: impl Fn(&Device) -> Outcome + Send + 'static,
    ) {
        self.on_host(&format!("{name}::emulator"), move || test(&Device::emulator()));
    }

    pub(crate) fn on_gpu(
        &mut self,
        name: &str,
        test: impl Fn(&Device) -> Outcome + Send + 'static,
    ) {
        let name = format!("{name}::gpu");
        match self.gpu.clone() {
            Some(gpu) => self.on_host(&name, move || test(&gpu)),
            None => self.skip(&name, NO_GPU),
        }
    }

    /// A test that needs the whole GPU to itself, and so runs only with `--ignored`.
    #[cfg(feature = "cuda")]
    pub(crate) fn on_gpu_alone(
        &mut self,
        name: &str,
        test: impl Fn(&Device) -> Outcome + Send + 'static,
    ) {
        self.on_gpu(name, test);
        let trial = self.trials.pop().expect("it was just added");
        let reason = "skipped: needs a GPU to itself, and --ignored";
        self.trials.push(trial.with_kind(reason).with_ignored_flag(true));
    }

    /// A test that makes its own devices.
    pub(crate) fn on_host(&mut self, name: &str, test: impl FnOnce() -> Outcome + Send + 'static) {
        let own_name = name.to_owned();
        self.trials.push(Trial::test(name, move || {
            let _watchdog = watchdog(own_name);
            test().map_err(|error| error.to_string().into())
        }));
    }

    pub(crate) fn skip(&mut self, name: &str, reason: &'static str) {
        let trial = Trial::test(name, move || Err(reason.into()));
        self.trials.push(trial.with_kind(reason).with_ignored_flag(true));
    }

    pub(crate) fn run(self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        if self.gpu.is_some() {
            // One at a time, so that a hang or a fault is laid at the door of the right test.
            arguments.test_threads.get_or_insert(1);
        }
        libtest_mimic::run(&arguments, self.trials).exit_code()
    }
}

/// Ends the process, since nothing else ends a hung kernel, unless the result is dropped in time.
fn watchdog(test: String) -> mpsc::Sender<()> {
    let seconds = std::env::var("FALCHION_TEST_SECONDS").ok().and_then(|text| text.parse().ok());
    let limit = Duration::from_secs(seconds.unwrap_or(120));
    let (alive, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            eprintln!("\ntest {test} timed out after {limit:?}");
            // `exit` would wait for the kernel in the driver's own clean-up.
            process::abort();
        }
    });
    alive
}
