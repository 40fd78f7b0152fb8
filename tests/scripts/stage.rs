//! What a script needs of an ensemble.

use std::time::Duration;

pub const SERVERS: usize = 3;
pub const TICK: Duration = Duration::from_millis(200);
/// In ticks.
pub const SYNC_LIMIT: u32 = 25;
/// A request that has waited longer than this to be taken in is throttled.
pub const THROTTLE_AFTER: Duration = Duration::from_secs(2);
/// How long anything may take before the script fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Three servers with the settings above and `enableEagerACLCheck`, which never hang up on a
/// connection for being idle.
pub trait Stage {
    fn connect(&self, server: usize) -> Box<dyn Socket>;
    /// Waits until a server leads that is not isolated.
    fn leader(&self) -> usize;
    fn begin(&self, fault: Fault, server: usize);
    fn end(&self, fault: Fault, server: usize);
    /// The time since any fixed moment.
    fn now(&self) -> Duration;
    fn sleep(&self, time: Duration);
}

/// A client's connection. Dropping it closes it.
pub trait Socket {
    /// Takes a frame with its length. It is lost if the server has hung up.
    fn send(&mut self, frame: &[u8]);
    /// The next frame without its length, or `None` once the server has hung up. Panics if neither
    /// comes within [`PATIENCE`].
    fn receive(&mut self) -> Option<Vec<u8>>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Nothing passes between this server and the others.
    Isolation,
    /// The server does nothing.
    Freeze,
    /// It applies no commit. It may put off its answers to reads until this ends.
    Lag,
    /// The same, from a moment when it has just run out of work. Older servers then sleep on through
    /// what has come meanwhile, until any client sends another request (`CommitProcessor.run`).
    FallingAsleep,
    /// It takes in no request of its own clients. One that waits for [`THROTTLE_AFTER`] is throttled.
    Overload,
    /// The leader turns no request into a proposal.
    Queueing,
    /// The leader neither pings its followers nor counts them.
    NoPings,
    /// The leader closes no expired session. This begins only when it has found one.
    SlowClosing,
}

impl dyn Stage + '_ {
    /// The leader, and then its followers.
    pub(crate) fn roles(&self) -> [usize; SERVERS] {
        let leader = self.leader();
        [0, 1, 2].map(|offset| (leader + offset) % SERVERS)
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let deadline = self.now() + PATIENCE;
        while !holds() {
            assert!(self.now() < deadline, "waited in vain until {what}");
            self.sleep(Duration::from_millis(20));
        }
    }
}
