//! The simulation: the library, unchanged, under seeded schedules and a virtual clock.
//!
//! With `--cfg model`, the crate `sim` stands in for `std`, `parking_lot`, `crossbeam_channel` and
//! `uuid`. Clients reach a simulated ensemble over a simulated `network`. Time passes only when
//! every thread is blocked, so a wake-up that is lost shows as a hang, and one that a timer made up
//! for shows as a delay. Memory is sequentially consistent.
//!
//! - `scenarios` each stage one race.
//! - `runs` let the seed choose the primitives and the faults, and hand the history to the checker.
//!
//! A failure names its seed. `MODEL_SEEDS=17..18` replays it, and a wider range searches longer.
//! `MODEL_TRACE=1` also prints every request and reply.

#![warn(dead_code, unused_imports)]

mod runs;
mod scenarios;
#[path = "../workload/mod.rs"]
mod workload;

use std::ops::Range;
use std::time::Duration;

/// `MODEL_SEEDS`, if it is set.
pub(crate) fn seeds_or(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("MODEL_SEEDS") else {
        return usual;
    };
    let (start, end) = text.split_once("..").expect("a range, such as 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

/// A time below `limit` that the seed decides.
pub(crate) fn less_than(limit: Duration) -> Duration {
    limit * sim::pick(1000) as u32 / 1000
}

/// One of `choices`, as the seed decides.
pub(crate) fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[sim::pick(choices.len())]
}

/// True once in `times`, as the seed decides.
pub(crate) fn once_in(times: usize) -> bool {
    sim::pick(times) == 0
}
