//! A monotonic clock that keeps running while the machine sleeps.
//!
//! `Instant` stops during suspend on Linux and macOS, but the session's timer on the server does
//! not.

use std::time::Duration;

/// A reading of the clock: the time since some fixed start.
pub(crate) type Moment = Duration;

#[cfg(all(unix, not(model)))]
pub(crate) fn now() -> Moment {
    use rustix::time::{ClockId, clock_gettime};
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// On Windows, `Instant` counts sleep.
#[cfg(not(any(unix, model)))]
pub(crate) fn now() -> Moment {
    use std::{sync::LazyLock, time::Instant};
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

#[cfg(model)]
pub(crate) fn now() -> Moment {
    std::time::Instant::now().0
}
