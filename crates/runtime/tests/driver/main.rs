//! The loader and the calls that it makes, against a mock of the driver.
//!
//! A process opens the driver once, so each test runs itself again with the mock on its path.

use falchion_arch::{Kernel, Param, SharedPtr, Target, entry, tma::TensorMapSpec};
use falchion_array::Swizzle;
use falchion_runtime::{Device, DeviceError, Stream, Submission};
use std::{env, fs, process::Command, ptr, thread, time::Duration};

#[derive(Clone, Copy)]
enum Driver {
    Unloadable,
    /// From before CUDA 12.
    Old,
    Recent,
}

/// Runs `test` with this `driver` and these `settings` of the mock. Then it gives `check` the lines of
/// standard error, which name the calls.
#[track_caller]
fn with_calls(
    driver: Driver,
    settings: &[(&str, u32)],
    test: impl FnOnce(),
    check: impl FnOnce(&[&str]),
) {
    const IS_CHILD: &str = "FALCHION_MOCK_DRIVER";
    if env::var_os(IS_CHILD).is_some() {
        return test();
    }
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libcuda.so.1");
    if let Driver::Unloadable = driver {
        // The loader stops at this, even on a machine that has a driver.
        fs::write(library, "").unwrap();
    } else {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc
            .args(["--edition=2024", "--crate-type=cdylib", "tests/driver/mock.rs", "-o"])
            .arg(library);
        assert!(
            rustc
                .args(matches!(driver, Driver::Old).then_some("--cfg=old"))
                .status()
                .unwrap()
                .success()
        );
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .envs(settings.iter().map(|(name, value)| (name, value.to_string())))
        .envs([(IS_CHILD, folder.path()), ("LD_LIBRARY_PATH", folder.path())])
        .output()
        .unwrap();
    let [results, calls] = [child.stdout, child.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(results.contains("1 passed"), "{results}{calls}");
    check(&Vec::from_iter(calls.lines()));
}

#[track_caller]
fn with(driver: Driver, settings: &[(&str, u32)], test: impl FnOnce()) {
    with_calls(driver, settings, test, |_| {});
}

fn refusal() -> String {
    Device::cuda(0).unwrap_err().to_string()
}

#[test]
fn a_missing_driver_is_named_and_no_feature_is() {
    with(Driver::Unloadable, &[], || {
        assert!(matches!(Device::cuda_count(), Err(DeviceError::DriverNotFound { .. })));
        let refusal = refusal();
        assert!(refusal.starts_with("the NVIDIA driver was not found: "), "{refusal}");
        assert!(refusal.contains("libcuda.so.1") && !refusal.contains("feature"), "{refusal}");
    });
}

#[test]
fn an_old_driver_is_told_by_its_version_and_not_by_a_symbol() {
    with(Driver::Old, &[("VERSION", 11040)], || {
        let needed = "Falchion's kernels need CUDA 12.5 or later";
        assert_eq!(refusal(), format!("the driver supports CUDA 11.4, and {needed}"));
    });
}

#[test]
fn a_symbol_that_a_driver_should_have_is_named() {
    with(Driver::Old, &[], || assert!(refusal().contains("cuTensorMapReplaceAddress")));
}

#[test]
fn the_driver_names_its_errors() {
    with(Driver::Recent, &[("cuDriverGetVersion", 34)], || {
        let reason = "CUDA_ERROR_STUB_LIBRARY, it is a stub (CUDA error 34)";
        assert_eq!(refusal(), format!("starting the driver failed: {reason}"));
    });
}

#[test]
fn an_unknown_code_keeps_its_number() {
    with(Driver::Recent, &[("cuInit", 4242)], || {
        assert!(matches!(Device::cuda(0), Err(DeviceError::Cuda { code: 4242, .. })));
        assert!(refusal().ends_with("the driver has no name for it (CUDA error 4242)"));
    });
}

#[test]
fn a_driver_may_have_no_gpu() {
    with(Driver::Recent, &[("cuInit", 100)], || {
        assert_eq!(refusal(), "there is no GPU 0: the driver reports 0");
    });
}

#[test]
fn a_full_card_is_a_typed_error() {
    with(Driver::Recent, &[("cuMemAlloc_v2", 2)], || {
        let refusal = Device::cuda(0).unwrap().zeros::<u8>((1, 9)).unwrap_err();
        assert!(matches!(refusal, DeviceError::OutOfMemory { bytes: 9, .. }), "{refusal}");
    });
}

#[test]
fn the_oldest_driver_can_time() {
    with(Driver::Recent, &[], || {
        let stream = Device::cuda(0).unwrap().stream().unwrap();
        assert_eq!(stream.time::<DeviceError>(|| Ok(())), Ok(Some(Duration::from_millis(2))));
    });
}

#[test]
fn a_kernel_with_no_build_script_says_what_to_add() {
    struct Unbuilt;
    impl Kernel for Unbuilt {
        type Params = ();
        type Shared = ();
        const TARGET: Target = Target::Sm75;
        const THREADS: u32 = 32;
        unsafe fn run(_: Param<'_, ()>, _: SharedPtr<()>) {}
    }
    entry! { unbuilt: Unbuilt; }
    with(Driver::Recent, &[], || {
        let refusal = Device::cuda(0).unwrap().load(&unbuilt).unwrap_err().to_string();
        assert!(
            refusal.contains("unbuilt has no PTX") && refusal.contains("build.rs"),
            "{refusal}"
        );
    });
}

#[test]
fn only_a_change_of_stream_costs_an_event_and_a_free_waits_for_one() {
    let test = || {
        let device = Device::cuda(0).unwrap();
        let matrix = device.zeros::<f32>((1, 1)).unwrap();
        let (first, second) = (device.stream().unwrap(), device.stream().unwrap());
        for stream in [&first, &first, &first, &second, &second] {
            let mut submission = Submission::new(&device);
            let launched = submission.write(matrix.view().region()).launch(stream, |_| {
                eprintln!("work");
                Ok::<_, DeviceError>(())
            });
            launched.unwrap();
        }
        drop(matrix);
    };
    with_calls(Driver::Recent, &[], test, |calls| {
        let [record, wait, sync, free] =
            ["cuEventRecord", "cuStreamWaitEvent", "cuEventSynchronize", "cuMemFree_v2"];
        let matter = |call: &&str| ["work", record, wait, sync, free].contains(call);
        let expected = ["work", "work", "work", record, wait, "work", "work", record, sync, free];
        assert_eq!(Vec::from_iter(calls.iter().copied().filter(matter)), expected);
    });
}

#[test]
fn a_thread_waits_for_its_own_stream_before_it_ends() {
    let test = || {
        let device = Device::cuda(0).unwrap();
        // The null stream, and the per-thread one.
        for handle in [0, 2] {
            // SAFETY: those are never destroyed.
            let stream = unsafe { Stream::from_raw(&device, ptr::without_provenance_mut(handle)) };
            let work = || {
                for _ in 0..2 {
                    Submission::new(&device).launch::<DeviceError>(&stream, |_| Ok(())).unwrap();
                }
                eprintln!("queued");
            };
            thread::scope(|scope| scope.spawn(work).join().unwrap());
            eprintln!("joined");
        }
    };
    with_calls(Driver::Recent, &[], test, |calls| {
        let matter = |call: &&str| ["queued", "joined", "cuStreamSynchronize"].contains(call);
        let calls = Vec::from_iter(calls.iter().copied().filter(matter));
        assert_eq!(calls[..5], ["queued", "joined", "queued", "cuStreamSynchronize", "joined"]);
    });
}

#[test]
fn blackwell_is_not_told_that_a_small_tensor_is_large() {
    with(Driver::Recent, &[("MAJOR", 10), ("VERSION", 13010)], || {
        let is_marked_large = |rows| {
            let spec = TensorMapSpec {
                address: 1024,
                element_bytes: 2,
                rounds_to_tf32: false,
                extents: [64, rows, 1],
                strides: [1024, 16],
                tile: [64, 8],
                swizzle: Swizzle::Bytes128,
            };
            let map = Device::cuda(0).unwrap().encode_tensor_map(&spec).unwrap();
            bytemuck::bytes_of(&map)[10] >> 5 & 1 == 1
        };
        assert_eq!([128, 129].map(is_marked_large), [false, true]);
    });
}
