//! Debug messages that cost nothing unless they are asked for.

/// Emits a message, written as for `format!`, as a `tracing` event at the debug level.
///
/// The event has the fields `file` and `line`, and inside an emulated kernel `block` and `thread`.
/// Without the `trace` feature, and always in code for the GPU, the macro compiles to nothing: its
/// arguments are type-checked and count as used, but are not evaluated.
///
/// ```
/// let stages = 4;
/// falchion_arch::trace!("{stages} stages of {} bytes", 32 * 1024);
/// ```
#[macro_export]
macro_rules! trace {
    ($($message:tt)+) => {
        $crate::trace_event!($($message)+)
    };
}

// A `cfg` inside a macro would test the features of the crate that calls it.
#[cfg(all(feature = "trace", not(target_arch = "nvptx64")))]
#[doc(hidden)]
#[macro_export]
macro_rules! trace_event {
    ($($message:tt)+) => {
        $crate::tracing::debug!(
            file = ::core::file!(),
            line = ::core::line!(),
            block = $crate::emulator::running().map(|place| place.block),
            thread = $crate::emulator::running().map(|place| place.thread),
            "{}",
            ::core::format_args!($($message)+),
        )
    };
}

#[cfg(not(all(feature = "trace", not(target_arch = "nvptx64"))))]
#[doc(hidden)]
#[macro_export]
macro_rules! trace_event {
    ($($message:tt)+) => {
        if false {
            let _ = ::core::format_args!($($message)+);
        }
    };
}
