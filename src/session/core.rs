//! What a client's handles, calls and threads share. It spans all of the client's ZooKeeper
//! sessions, one after another. Only a [`Client`](crate::Client) keeps it open.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;

use super::cleanup::{Cleanup, Cleanups};
use super::directories::Directories;
use super::node_table::NodeId;
use super::settings::Settings;
use super::status::Status;
use super::timers::{Timer, Timers};
use super::unwatch::Unwatching;
use crate::error::{ErrorKind, Result};
use crate::parker::Parker;
use crate::path::LockPath;
use crate::process::Process;
use crate::zk::{Epoch, Link, Order, Reply, Request};

pub(crate) struct Session {
    /// Tells this client from the others in the process.
    pub id: u64,
    /// Random, and part of the name of each of its contenders.
    pub tag: u32,
    pub process: Process,
    pub settings: Arc<Settings>,
    pub status: Arc<Status>,
    pub directories: Directories,
    pub(super) link: Link,
    pub(super) cleanups: Cleanups,
    pub timers: Timers,
    pub(super) unwatching: Unwatching,
    /// The background thread has no tick coming, as the client has had no nodes.
    pub(super) is_dormant: AtomicBool,
    /// Set by a close: the background thread ends when its work is done, or then.
    pub(super) ends_by: Mutex<Option<Instant>>,
    /// How many calls are under way that may yet leave a clean-up.
    pub(super) calls: AtomicUsize,
}

/// Counts as a call under way until it is dropped. A close waits for these.
pub(crate) struct Busy<'a>(&'a Session);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let status = &self.0.status;
        if self.0.calls.fetch_sub(1, SeqCst) == 1 && status.connection.is_closed() {
            status.parkers.unpark_all();
        }
    }
}

impl Session {
    /// Starts to connect.
    pub(super) fn open(settings: &Arc<Settings>) -> io::Result<Session> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let status = Arc::<Status>::default();
        Ok(Session {
            id: NEXT_ID.fetch_add(1, SeqCst),
            tag: uuid::Uuid::new_v4().as_fields().0,
            process: Process::current(),
            link: Link::open(&settings.config, &settings.transport, status.clone())?,
            settings: settings.clone(),
            status,
            directories: Directories::default(),
            cleanups: Cleanups::new(),
            timers: Timers::default(),
            unwatching: Unwatching::default(),
            is_dormant: AtomicBool::new(false),
            ends_by: Mutex::default(),
            calls: AtomicUsize::new(0),
        })
    }

    /// The epoch in which requests can be sent now.
    pub(crate) fn epoch(&self) -> Option<Epoch> {
        self.status.connection.epoch()
    }

    pub(crate) fn busy(&self) -> Busy<'_> {
        self.calls.fetch_add(1, SeqCst);
        Busy(self)
    }

    /// Runs `acquire`, which waits for a lease. Meanwhile a session that can give none is replaced.
    pub(crate) fn acquiring<T>(&self, acquire: impl FnOnce() -> T) -> T {
        self.status.acquiring.fetch_add(1, SeqCst);
        let result = acquire();
        self.status.acquiring.fetch_sub(1, SeqCst);
        result
    }

    /// Makes requests outside any [`Call`](super::Call), as a release does. It blocks until the
    /// replies have come or the connection has failed.
    pub(crate) fn ask_all(&self, epoch: Epoch, requests: Vec<Request>) -> Vec<Reply> {
        let parker = Arc::new(Parker::patient());
        if let [request] = &requests[..]
            && let Some(reply) = self.link.ask_blocking(epoch, request, &parker)
        {
            return vec![reply];
        }
        let pending = self.link.send(epoch, requests, Order::Loose, &parker);
        loop {
            match pending.take() {
                Some(replies) => return replies,
                None => parker.park(None),
            }
        }
    }

    /// The same for one request.
    pub(crate) fn ask(&self, epoch: Epoch, request: Request) -> Reply {
        self.ask_all(epoch, vec![request]).remove(0)
    }

    /// Records a node of `lock` that is about to be created.
    ///
    /// The end of a session is one transaction that lists the paths of all its nodes. A server
    /// writes one of any size to its log, but cannot read back a large one, and then cannot start.
    pub(crate) fn add_node(
        &self,
        lock: &LockPath,
        prefix: &Arc<str>,
        identity: &Arc<[u8]>,
    ) -> Result<NodeId> {
        let limit = self.settings.max_node_path_bytes;
        let id = self.status.nodes.add(prefix, identity, limit).ok_or_else(|| {
            let cause = format_args!(
                "too many locks at once: the paths of this client's nodes would pass the limit of {limit} bytes, \
                 beyond which a server cannot restart after the session ends. Use shorter paths or a second client, \
                 or raise jute.maxbuffer on the servers and then ClientBuilder::max_node_path_bytes"
            );
            lock.error(ErrorKind::InvalidInput, cause)
        })?;
        if self.is_dormant.swap(false, SeqCst) {
            self.status.background.unpark();
        }
        Ok(id)
    }

    /// Whether it has used half of what [`add_node`](Self::add_node) allows.
    pub(crate) fn has_many_nodes(&self) -> bool {
        self.status.nodes.bytes() > self.settings.max_node_path_bytes / 2
    }

    /// Has the background thread run `cleanup` to its end, across any reconnects.
    pub(crate) fn clean_up(&self, cleanup: impl Cleanup + 'static) {
        self.cleanups.add(Box::new(cleanup));
        self.status.background.unpark();
    }

    /// Has the background thread run `action`, which must not block, at `time` or at the close.
    pub(crate) fn at(&self, time: Instant, action: impl FnOnce() + Send + 'static) -> Timer {
        let timer = self.timers.add(time, Box::new(action));
        self.status.background.unpark();
        timer
    }
}
