//! The only code that names the `zookeeper` crate.
//!
//! The crate makes the plain reads, the watches and the deletes of calls that nothing can
//! interrupt, and its watcher wakes their threads. Its own connection handling would give a lock
//! that hangs or has two holders (docs/architecture.md lists the faults). So it connects to the
//! driver, over a loopback socket that never breaks, and the driver relays its requests.
//!
//! ```text
//! caller ──► crate ══ loopback ══ service ──► the wire, like any other request
//!    ▲         │
//!    └── crate's watcher
//! ```

mod admission;
mod calls;
mod service;
mod shared;

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use log::LevelFilter;
use parking_lot::Mutex;
use zookeeper::{WatchedEvent, ZooKeeper};

use super::config::Config;
use super::driver::Wake;
use super::network::Network;
use super::observer::Epoch;
use super::reply::Reply;
use super::request::Request;
use super::tcp::Tcp;
use super::wire::Wire;
use admission::{Admission, Invitation};
use service::Service;
use shared::Shared;

/// The crate has a socket and a poll of three descriptors, and the driver accepts one more.
const DESCRIPTORS: usize = 5;
const THREADS: usize = 3;
/// How long a close waits for the crate, which may be stuck in the user's logger, beyond the time
/// that the server may take.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// The callers' end.
pub(super) struct Relay {
    /// Held for the length of a call. The crate pairs replies with requests by order alone, and
    /// drops a request when its socket is full; with one at a time, neither can go wrong.
    client: Mutex<Option<ZooKeeper>>,
    invitation: Mutex<Option<Invitation>>,
    shared: Arc<Shared>,
}

impl Relay {
    /// Also returns the driver's end: its network, and its way to deliver events.
    pub(super) fn new(
        config: &Arc<Config>,
        wire: &Arc<Wire>,
    ) -> io::Result<(Arc<Relay>, Box<dyn Network>, Wake)> {
        let (admission, invitation) = Admission::open(config.connection_timeout)?;
        let shared = Arc::<Shared>::default();
        let service = Service::new(Tcp::new(config)?, admission, wire.clone(), shared.clone());
        let events = shared.clone();
        let relay = Relay {
            client: Mutex::default(),
            invitation: Mutex::new(Some(invitation)),
            shared,
        };
        let wake: Wake = Box::new(move |path, change, mut parkers| {
            // No deadline may depend on the crate's threads.
            for hurried in parkers.extract_if(.., |parker| !parker.is_patient) {
                hurried.unpark();
            }
            events.post(path, change, parkers);
        });
        Ok((relay.into(), Box::new(service), wake))
    }

    /// Connects the crate to the driver, which must be running.
    pub(super) fn start(&self) -> io::Result<()> {
        let invitation = self.invitation.lock().take();
        let invitation = invitation.ok_or(io::ErrorKind::AlreadyExists)?;
        check_resources()?;
        let (shared, address) = (self.shared.clone(), invitation.address.to_string());
        // The crate never frees a watcher that it was given for one path, so this gets all events.
        let watcher = move |event: WatchedEvent| shared.wake(event.path.as_deref());
        // Should the door close on it, the crate tries to connect again for this long.
        let persistence = invitation
            .deadline
            .saturating_duration_since(Instant::now());
        let connect = || ZooKeeper::connect(&address, persistence, watcher);
        let client = panic::catch_unwind(AssertUnwindSafe(connect))
            .map_err(|_| io::Error::other("the process ran out of descriptors"))?
            .map_err(io::Error::other)?;
        // The crate can miss a request that is made while its thread starts, and then every later
        // one. Its handshake shows that the thread has started.
        let _ = invitation.greeted.recv();
        // A crowd of strangers can push the crate out. It then connects again by itself.
        while let Err(error) = client.add_auth("zklock", invitation.secret.to_vec()) {
            if Instant::now() >= invitation.deadline {
                return Err(io::Error::other(error));
            }
        }
        *self.client.lock() = Some(client);
        Ok(())
    }

    /// Makes the request through the crate. `None` if that is busy, or has no call for it.
    pub(super) fn ask(&self, epoch: Epoch, request: &Request) -> Option<Reply> {
        // At this level the crate calls the user's logger for each request, on its one I/O thread.
        if log::max_level() == LevelFilter::Trace {
            return None;
        }
        let client = self.client.try_lock()?;
        self.shared.announce(epoch, request);
        calls::call(client.as_ref()?, request)
    }

    /// Ends the crate's threads. Returns whether that was done in time.
    pub(super) fn stop(self: &Arc<Self>) -> bool {
        // Dropping the crate's client waits for its I/O thread, which may be this very thread.
        let (relay, (running, ended)) = (self.clone(), crossbeam_channel::bounded::<()>(0));
        let stop = move || drop((relay.client.lock().take(), running));
        if thread::Builder::new()
            .name("zklock-close".into())
            .spawn(stop)
            .is_err()
        {
            drop(self.client.lock().take());
        }
        let timeout = STOP_TIMEOUT + self.shared.read_timeout();
        ended
            .recv_timeout(timeout)
            .is_err_and(|error| error.is_disconnected())
    }
}

/// The crate panics if it cannot have its descriptors and threads, so this tries for them first.
fn check_resources() -> io::Result<()> {
    let polls = (0..DESCRIPTORS).map(|_| mio::Poll::new());
    drop(polls.collect::<io::Result<Vec<_>>>()?);
    let (held, release) = crossbeam_channel::bounded::<()>(0);
    let threads = (0..THREADS).map(|_| {
        let release = release.clone();
        thread::Builder::new().spawn(move || _ = release.recv())
    });
    let threads: Vec<_> = threads.collect();
    drop(held);
    let joined = threads
        .into_iter()
        .map(|thread| thread.map(|it| _ = it.join()));
    joined.fold(Ok(()), Result::and)
}
