//! Logging that cannot hold the library up. See [`reporter`](crate::reporter) for why.
//!
//! `debug!` and `warn!` are safe anywhere. `log_now!` calls the logger at once, and is for the last
//! line of a call, on the caller's thread.

macro_rules! log_later {
    ($level:ident, $($argument:tt)+) => {
        if log::Level::$level <= log::max_level() {
            let line = format!($($argument)+);
            $crate::reporter::later(move || log::log!(log::Level::$level, "{line}"));
        }
    };
}

macro_rules! log_now {
    ($level:ident, $($argument:tt)+) => {
        if log::Level::$level <= log::max_level() {
            $crate::reporter::now(|| log::log!(log::Level::$level, $($argument)+));
        }
    };
}

macro_rules! debug {
    ($($argument:tt)+) => { $crate::logging::log_later!(Debug, $($argument)+) };
}

// The name `warn` would clash with the attribute until it is imported under it.
macro_rules! warning {
    ($($argument:tt)+) => { $crate::logging::log_later!(Warn, $($argument)+) };
}

pub(crate) use {debug, log_later, log_now, warning as warn};
