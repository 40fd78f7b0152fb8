//! What the driver needs of the world outside: TCP, or an ensemble in memory.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::hosts::Host;
use super::sasl::Exchange;
use crate::clock::Moment;

/// Ends a [`Network::wait`] from any thread.
pub(crate) type Waker = Arc<dyn Fn() + Send + Sync>;

/// Only `wait` may block.
pub(crate) trait Network: Send {
    fn waker(&self) -> Waker;

    /// For the dialler's random choices.
    fn seed(&self) -> u64;

    /// Runs first, on the driver's thread, and may block. An error ends the driver.
    fn start(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Starts to look up a name. Its answer ends a `wait`, and has the same `index`.
    fn look_up(&mut self, index: usize, host: &Host);

    fn next_answer(&mut self) -> Option<Answer>;

    /// Starts to connect. `None` if credentials must be fetched first: call again after a `wait`.
    fn connect(&mut self, host: &Host, address: SocketAddr) -> io::Result<Option<Opened>>;

    /// Sleeps until something may have happened. Returns whether the socket may have news.
    fn wait(&mut self, timeout: Duration) -> io::Result<bool>;

    /// Runs last, on the driver's thread, and may block.
    fn stop(&mut self) {}
}

/// The outcome of a look-up.
pub(crate) struct Answer {
    pub index: usize,
    pub found: io::Result<Vec<SocketAddr>>,
    /// When it came. If the process has been paused since, it is that much out of date.
    pub came: Moment,
}

pub(crate) struct Opened {
    pub socket: Box<dyn Socket>,
    pub sasl: Option<Exchange>,
}

/// Neither method blocks. Dropping it hangs up.
pub(crate) trait Socket: Send {
    /// Appends some of what has arrived. Returns whether to call again without a `wait`.
    fn read(&mut self, inbox: &mut Vec<u8>) -> io::Result<bool>;

    /// Takes out of `outbox` as much as it can send. When it has room again, a `wait` ends.
    fn write(&mut self, outbox: &mut Vec<u8>) -> io::Result<()>;
}
