//! One proxied connection, which can be delayed, slowed, silenced and closed from outside.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::num::NonZeroU64;
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::listener::builder;

/// Writes bytes that are due to the socket, or not. An error closes the link.
pub(super) trait Deliver: FnMut(&[u8], &mut dyn Write) -> io::Result<()> + Send {}

impl<F: FnMut(&[u8], &mut dyn Write) -> io::Result<()> + Send> Deliver for F {}

pub(super) struct Link {
    pub(super) caller: TcpStream,
    callee: OnceLock<TcpStream>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    silent: bool,
    closed: bool,
    delay: Duration,
    bytes_per_second: Option<NonZeroU64>,
}

impl Link {
    pub(super) fn new(caller: TcpStream) -> Link {
        Link {
            caller,
            callee: OnceLock::new(),
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// A silent link holds back bytes and closes alike, as TCP does when its packets are dropped.
    pub(super) fn set_silent(&self, silent: bool) {
        self.state.lock().silent = silent;
        self.changed.notify_all();
    }

    pub(super) fn set_delay(&self, each_way: Duration) {
        self.state.lock().delay = each_way;
    }

    pub(super) fn set_bandwidth(&self, bytes_per_second: Option<NonZeroU64>) {
        self.state.lock().bytes_per_second = bytes_per_second;
    }

    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
        for stream in self.callee.get().into_iter().chain([&self.caller]) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// Waits until the link is not silent and `since` is as long ago as the delay. An error means
    /// that it was closed.
    pub(super) fn pass(&self, since: Option<Instant>) -> io::Result<()> {
        let mut state = self.state.lock();
        let delay = state.delay;
        while !state.closed {
            let left = since.map_or(Duration::ZERO, |at| delay.saturating_sub(at.elapsed()));
            if state.silent {
                self.changed.wait(&mut state);
            } else if left.is_zero() {
                return Ok(());
            } else {
                self.changed.wait_for(&mut state, left);
            }
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Carries both directions until the connection ends. `early` was already read from the caller.
    pub(super) fn carry(
        &self,
        callee: TcpStream,
        early: &[u8],
        up: impl Deliver,
        down: impl Deliver,
    ) -> io::Result<()> {
        let (caller, callee) = (&self.caller, self.callee.get_or_init(|| callee));
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        thread::scope(|scope| {
            builder().spawn_scoped(scope, || self.pump(callee, caller, down))?;
            self.pump(early.chain(caller), callee, up);
            Ok(())
        })
    }

    /// Reading and writing have a thread each, so that a delay does not slow the flow.
    fn pump(&self, mut from: impl Read, to: &TcpStream, mut deliver: impl Deliver) {
        let (queue, queued) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
        let write = move || {
            let mut to = Paced {
                link: self,
                socket: to,
                busy_until: Instant::now(),
            };
            let _ = queued.into_iter().try_for_each(|(read_at, bytes)| {
                self.pass(Some(read_at))?;
                let delay = self.state.lock().delay.min(read_at.elapsed());
                // Counted from the bytes' arrival, so that a late wake-up costs no bandwidth.
                to.busy_until = to.busy_until.max(read_at + delay);
                deliver(&bytes, &mut to)
            });
            let _ = self.pass(None);
            self.close();
        };
        thread::scope(move |scope| {
            if builder().spawn_scoped(scope, write).is_err() {
                return self.close();
            }
            let mut buffer = [0; 16 * 1024];
            // Not reading during a silence lets the sender's socket fill up.
            while self.pass(None).is_ok() {
                let chunk = match from.read(&mut buffer) {
                    Err(e) if e.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => break,
                    Ok(count) => buffer[..count].to_vec(),
                };
                if queue.send((Instant::now(), chunk)).is_err() {
                    break;
                }
            }
            drop(queue);
        });
    }
}

/// Writes to one of a link's sockets, no faster than the link's bandwidth.
struct Paced<'a> {
    link: &'a Link,
    socket: &'a TcpStream,
    /// When the bytes written so far have had their time on the wire.
    busy_until: Instant,
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const SLICE: Duration = Duration::from_millis(10);
        let Some(rate) = self.link.state.lock().bytes_per_second else {
            return self.socket.write(bytes);
        };
        // A long message goes in slices, so that its receiver sees it arrive bit by bit.
        let rate = rate.get() as f64;
        let count = bytes
            .len()
            .min((rate * SLICE.as_secs_f64()).ceil() as usize);
        self.busy_until += Duration::from_secs_f64(count as f64 / rate);
        thread::sleep(self.busy_until.saturating_duration_since(Instant::now()));
        self.link.pass(None)?;
        self.socket.write(&bytes[..count])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}
