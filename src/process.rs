//! Tells a forked child from the process that opened a client.

/// The process in which something was made.
///
/// A forked child has copies of its parent's clients and guards, but not the threads that serve
/// them, and any of their mutexes may be locked for ever. It must leave them all untouched.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Process {
        Process(std::process::id())
    }

    pub(crate) fn has_forked(self) -> bool {
        self != Process::current()
    }
}
