//! What keeps work on different streams in order: who has used each allocation, and how to wait
//! for them.
//!
//! A launch only takes a [`Ticket`] from its stream. An event is recorded when another stream or
//! the host has to wait for one, so work that stays on one stream costs no call of the driver.

mod history;
mod per_thread;
mod queue;
mod timeline;

pub(crate) use history::{History, Mode, Replayer};
pub(crate) use per_thread::drain_at_exit;
pub(crate) use queue::Queue;
pub(crate) use timeline::{Ticket, Timeline, event_after, refuse_capture};
