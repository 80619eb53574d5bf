//! The trace macro. Which tests there are depends on the `trace` feature, so run this both ways.
#![deny(unused_variables)]

use falchion_arch::trace;
use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::mpsc::{self, Sender},
};
use tracing::{Event, Metadata, Subscriber, field::Field, span};

type Fields = BTreeMap<&'static str, String>;

struct Recorder(Sender<Fields>);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}"));
        });
        self.0.send(fields).unwrap();
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("the macro opens no span")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn events_of(work: impl FnOnce()) -> Vec<Fields> {
    let (sender, events) = mpsc::channel();
    tracing::subscriber::with_default(Recorder(sender), work);
    events.try_iter().collect()
}

#[test]
fn arguments_are_evaluated_only_with_the_feature() {
    let (mut evaluations, used_nowhere_else) = (0, 7);
    let mut evaluate = || evaluations += 1;
    let events = events_of(|| trace!("{used_nowhere_else} {:?}", evaluate()));
    let expected = usize::from(cfg!(feature = "trace"));
    assert_eq!((evaluations, events.len()), (expected, expected));
}

#[cfg(not(feature = "trace"))]
#[test]
fn without_the_feature_it_is_no_code() {
    unsafe extern "C" {
        safe fn defined_nowhere() -> u32;
    }
    // This would not link if any call were left.
    assert!(events_of(|| trace!("{}", defined_nowhere())).is_empty());
}

#[cfg(feature = "trace")]
#[test]
fn on_the_host_an_event_has_its_message_file_and_line() {
    let (events, line) = (events_of(|| trace!("{} stages", 4)), line!());
    let (file, line) = (format!("{:?}", file!()), line.to_string());
    let expected = [("message", "4 stages".to_owned()), ("file", file), ("line", line)];
    assert_eq!(events, [Fields::from(expected)]);
}

#[cfg(feature = "trace")]
#[test]
fn in_a_kernel_an_event_has_its_block_and_thread() {
    use falchion_arch::{
        emulator::{GlobalMemory, Grid, Options, run},
        thread::{block_idx_x, sync_threads, thread_idx_x},
    };

    let kernel = || {
        sync_threads();
        trace!("{} {}", block_idx_x(), thread_idx_x());
    };
    let (options, mut memory) = (Options::default(), GlobalMemory::default());
    let launch = || run(&options, Grid::linear(3, 40), &mut memory, &kernel).unwrap();
    let events = events_of(launch);
    assert_eq!(events.len(), 3 * 40);
    for event in events {
        assert_eq!(event["message"], format!("{} {}", event["block"], event["thread"]));
    }
}
