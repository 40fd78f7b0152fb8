//! The thread that acts for one long wait: it posts the notes, follows those of others, and warns.
//!
//! Its failures are its own. Where it cannot write or read, the wait simply goes on.

use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::detector::Held;
use super::graph::{Edge, Graph, Lock, Posted};
use super::note::{Note, Place, Waiter};
use crate::error::{ErrorKind, Result};
use crate::logging::{debug, warn};
use crate::parker::Parker;
use crate::path::LockPath;
use crate::recipe::queue::name::{LEASES, Role, Terms};
use crate::recipe::queue::{Claim, Listing, NewNode, OwnedNode, PendingRemovals, find_first};
use crate::session::{Call, Session, Step};
use crate::wait::{Cancel, Limit, Wait};
use crate::zk::{Epoch, Fault, Request};

/// The first look finds any cycle that this wait has closed. Later ones make up for faults, and come
/// after pauses that double between these.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LAST_PAUSE: Duration = Duration::from_secs(16);
/// A call with a deadline has a last look this long before it, as a later wait may have closed a cycle.
const LAST_LOOK: Duration = Duration::from_millis(250);
const WARN_AFTER: Duration = Duration::from_secs(30);
/// A note is made by the client that holds its lock. One that is cut off must not hold up the rest.
const POST_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps the transaction that confirms a cycle within what a server takes.
const MAX_PROOF_BYTES: usize = 500_000;
/// How many of the waiter's locks a warning names.
const MAX_NAMED: usize = 10;

/// What a search shares with its waiter.
#[derive(Default)]
pub(super) struct Findings {
    pub stop: Cancel,
    cycle: Mutex<Option<String>>,
}

impl Findings {
    /// The cycle that the latest look confirmed, in words.
    pub(super) fn cycle(&self) -> Option<String> {
        self.cycle.lock().clone()
    }
}

pub(super) struct Search {
    pub findings: Arc<Findings>,
    session: Arc<Session>,
    path: LockPath,
    waiter: Waiter,
    parker: Arc<Parker>,
    started: Instant,
    last_look: Option<Instant>,
    held: Vec<(Held, Posting)>,
    has_warned: Arc<AtomicBool>,
}

enum Posting {
    Due,
    Done(Box<OwnedNode>),
    Impossible,
}

impl Search {
    pub(super) fn new(
        call: &Call<'_>,
        waiter: Waiter,
        held: Vec<Held>,
        has_warned: Arc<AtomicBool>,
    ) -> Search {
        // Another client may be of another ensemble. Only the name of a node would tell that the lock
        // of the same path there is not the one that is meant.
        let posting = |held: &Held| match waiter.place {
            Place::Line(_) if held.session.id != call.session.id => Posting::Impossible,
            _ => Posting::Due,
        };
        let postings: Vec<_> = held.iter().map(posting).collect();
        Search {
            findings: Arc::default(),
            session: call.session.clone(),
            path: call.path.clone(),
            parker: call.parker.clone(),
            started: call.started(),
            last_look: match call.limit() {
                Limit::Deadline(deadline) => {
                    deadline.checked_sub(LAST_LOOK + 8 * call.round_trip())
                }
                _ => None,
            },
            held: held.into_iter().zip(postings).collect(),
            waiter,
            has_warned,
        }
    }

    /// Returns once the wait has ended and the notes have gone.
    pub(super) fn run(mut self) {
        let (stop, parker) = (self.findings.stop.clone(), Arc::<Parker>::default());
        let (mut pause, warning) = (FIRST_PAUSE, self.started + WARN_AFTER);
        stop.parkers().add(&parker);
        while !stop.is_cancelled() {
            self.post_notes();
            let cycle = self.call(|call| call.retry(|epoch| self.look(call, epoch)));
            if let Ok(cycle) = cycle {
                *self.findings.cycle.lock() = cycle;
                self.parker.unpark();
            }
            if warning <= Instant::now() && !self.has_warned.load(SeqCst) {
                let _ = self.call(|call| self.warn(call));
            }
            let now = Instant::now();
            let alarms = [Some(now + pause), Some(warning), self.last_look];
            parker.park(alarms.into_iter().flatten().filter(|&it| it > now).min());
            pause = LAST_PAUSE.min(2 * pause);
        }
        let mut removals = PendingRemovals::default();
        for (_, posting) in self.held {
            if let Posting::Done(node) = posting {
                removals.add(&node.removal);
            }
        }
        removals.wait_until(
            Instant::now()
                + self
                    .session
                    .epoch()
                    .map_or(Duration::ZERO, |it| it.read_timeout()),
        );
    }

    fn call<T>(&self, body: impl FnOnce(&Call<'_>) -> Result<T>) -> Result<T> {
        let wait = Wait::forever().cancel_on(&self.findings.stop);
        Call::run_quietly(&self.session, &self.path, &wait, body)
    }

    fn post_notes(&mut self) {
        let wait = Wait::timeout(POST_TIMEOUT).cancel_on(&self.findings.stop);
        for (held, posting) in &mut self.held {
            let has_expired = |node: &OwnedNode| {
                let is_later = |epoch: Epoch| epoch.session != node.session_number;
                node.watched.is_gone() || held.session.epoch().is_some_and(is_later)
            };
            match posting {
                Posting::Due => {}
                Posting::Done(node) if has_expired(node) => {}
                _ => continue,
            }
            *posting = match post(held, &self.waiter, &wait) {
                Ok(node) => Posting::Done(node.into()),
                Err(error)
                    if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Unavailable) =>
                {
                    Posting::Due
                }
                Err(error) => {
                    debug!("cannot leave a note of what this thread waits for: {error}");
                    Posting::Impossible
                }
            };
        }
    }

    /// A confirmed cycle that concerns the waiter, in words.
    fn look(&self, call: &Call<'_>, epoch: Epoch) -> Step<Option<String>> {
        let graph = self.explore(call, epoch)?;
        let mut earlier = Vec::new();
        for (held, posting) in &self.held {
            let (Posting::Done(node), Some(lock)) = (posting, graph.0.get(held.queue.path.full()))
            else {
                continue;
            };
            let own = lock.notes.iter().find(|it| it.name == node.name);
            if let Some(cycle) = own.and_then(|own| graph.cycle(&self.waiter, own, &earlier))
                && confirm(call, epoch, &cycle)?
            {
                return Ok(Some(self.describe(&cycle)));
            }
            earlier.push(&node.name);
        }
        Ok(None)
    }

    /// Reads each lock that the waiter waits for, directly or through others.
    fn explore(&self, call: &Call<'_>, epoch: Epoch) -> Step<Graph> {
        // Its own notes may have gone through another client's server.
        call.ask_one(epoch, Request::Sync)?;
        let mut graph = Graph::default();
        let mut paths = vec![self.waiter.path.clone()];
        while let Some(path) = paths.pop() {
            if let Entry::Vacant(entry) = graph.0.entry(path) {
                let lock = read_lock(call, epoch, entry.key())?;
                paths.extend(lock.notes.iter().map(|it| it.note.waiter.path.clone()));
                entry.insert(lock);
            }
        }
        Ok(graph)
    }

    fn describe(&self, cycle: &[Edge<'_>]) -> String {
        let mut text = format!("this {}", self.waiter);
        for (index, edge) in cycle.iter().enumerate() {
            let path = self.path.without_chroot(edge.path);
            text += &if index + 1 < cycle.len() {
                format!(
                    " waits for {path}, which is held by {}, which",
                    edge.to.note.waiter
                )
            } else {
                format!(" waits for {path}, which this thread holds")
            };
        }
        text
    }

    fn warn(&self, call: &Call<'_>) -> Result<()> {
        let first = |directory: &LockPath| find_first(call, directory, None);
        let rival = first(&self.path).or_else(|| first(&self.path.subdirectory(LEASES)));
        let rival = match (&self.waiter.place, rival) {
            (Place::Object(_), _) => "a guard of this process that has lost the lock".into(),
            (_, Some((_, node))) => format!("{:.200?}", String::from_utf8_lossy(&node.data)),
            (_, None) => "unknown".into(),
        };
        let named = self.held.iter().take(MAX_NAMED);
        let mut held = Vec::from_iter(named.map(|(it, _)| it.queue.path.to_string())).join(", ");
        if self.held.len() > MAX_NAMED {
            held += &format!(" and {} more", self.held.len() - MAX_NAMED);
        }
        if !self.findings.stop.is_cancelled() && !self.has_warned.swap(true, SeqCst) {
            let (path, thread, waited) = (&self.path, &self.waiter.thread, self.started.elapsed());
            warn!(
                "{path}: thread {thread:?} has waited {waited:.0?} while it holds {held}; in its way is {rival}"
            );
        }
        Ok(())
    }
}

fn post(held: &Held, waiter: &Waiter, wait: &Wait) -> Result<OwnedNode> {
    let note = Note {
        holder: held.node.clone(),
        object: held.object.clone(),
        has_limit: held.has_limit,
        waiter: waiter.clone(),
    };
    Call::run_quietly(&held.session, &held.queue.path, wait, |call| {
        if held.session.has_many_nodes() {
            let cause = "the client's remaining nodes are kept for locks";
            return Err(call.path.error(ErrorKind::InvalidInput, cause));
        }
        let claim = Claim {
            identity: &note.encode(),
            ..Claim::plain(call, &held.queue, Role::Note)
        };
        let (node, _) = NewNode::new(call, claim, Terms::default())?.create(call, &[])?;
        Ok(node)
    })
}

/// A lock that may not be read counts as empty.
fn read_lock(call: &Call<'_>, epoch: Epoch, path: &Arc<str>) -> Step<Lock> {
    let Ok(directory) = LockPath::new("", path) else {
        return Ok(Lock::default());
    };
    let names = match call
        .ask_one(epoch, Request::children(path.clone()))?
        .names()
    {
        Err(Fault::NoAuth) => return Ok(Lock::default()),
        names => names?,
    };
    let notes: Vec<_> = names.iter().filter(|it| Note::is_name(it)).collect();
    if notes.is_empty() {
        return Ok(Lock::default());
    }
    let reads = notes.iter().map(|name| Request::get(directory.child(name)));
    let replies = call.ask_all(epoch, reads.collect())?;
    let posted = notes.into_iter().zip(replies).filter_map(|(name, reply)| {
        let node = reply.node().ok()??;
        Some(Posted {
            name: name.clone(),
            czxid: node.stat.czxid,
            note: Note::decode(&node.data)?,
        })
    });
    Ok(Lock {
        notes: posted.collect(),
        queue: Listing::order(call, epoch, &directory, &names)?.entries,
    })
}

/// Whether all the nodes of the cycle exist at one moment.
fn confirm(call: &Call<'_>, epoch: Epoch, cycle: &[Edge<'_>]) -> Step<bool> {
    let mut checks = Vec::new();
    for edge in cycle {
        let names = edge.nodes.iter().copied().chain([&edge.to.name]);
        checks.extend(names.map(|name| Request::check(format!("{}/{name}", edge.path).into())));
    }
    let proof = Request::Transaction(checks);
    Ok(proof.size() <= MAX_PROOF_BYTES && call.ask_one(epoch, proof)?.ok().is_ok())
}
