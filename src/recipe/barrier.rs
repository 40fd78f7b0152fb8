//! The barrier: a node for each party, and one transaction that lets a full group pass.
//!
//! The queue falls into groups from its front, and the last party of each swaps all their nodes for
//! receipts at once. So a party is either in a whole group or not counted, and a node that is merely
//! deleted opens nothing. Receipts are persistent, because a party can be counted just before its
//! session expires.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::local::LocalQueue;
use super::queue::name::{self, Entry, Role, Terms};
use super::queue::{Claim, NewNode, OwnedNode};
use crate::error::{ErrorKind, Result};
use crate::logging::warn;
use crate::path::{LockPath, RECEIPT};
use crate::session::{Call, Cleanup, GRACE, Session, Step, Watch};
use crate::zk::{Epoch, Fault, Names, NodeKind, Reply, Request, WatchKind};

const MAX_PARTIES: usize = 1000;
/// The transaction that opens the barrier has to fit in one request.
const MAX_REQUEST: usize = 1_000_000;
/// A receipt that nobody has collected for this long belongs to a party that has died.
const RECEIPT_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a party first leaves a full group before it to that group's last party, beyond four
/// round trips.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MISSING: &str = "not all the parties have come";

pub(crate) fn check_parties(session: &Session, path: &LockPath, parties: usize) -> Result<()> {
    let bytes_each = 2 * path.full().len() + session.settings.acl_bytes + 250;
    let most = MAX_PARTIES.min(MAX_REQUEST / bytes_each);
    if (1..=most).contains(&parties) {
        return Ok(());
    }
    let message = format_args!("a barrier on this path takes 1 to {most} parties, not {parties}");
    Err(path.error(ErrorKind::InvalidInput, message))
}

/// Waits until `parties` have come. Returns whether this one is their leader.
pub(crate) fn meet(call: &Call<'_>, queue: &Arc<LocalQueue>, parties: usize) -> Result<bool> {
    let claim = Claim::plain(call, queue, Role::Party(parties));
    loop {
        let mut node = NewNode::new(call, claim, Terms::of(call))?;
        let collected = Arc::new(OnceLock::new());
        node.removal.epilogue = Some(Box::new(CollectReceipt {
            directory: call.path.clone(),
            party: node.removal.prefix.clone(),
            is_leader: collected.clone(),
        }));
        let list = Request::children(call.path.full().clone());
        let outcome = node.create(call, &[list]).and_then(|(node, mut replies)| {
            let party = Party {
                call,
                node,
                parties,
            };
            party.await_group(replies.pop().and_then(|reply| reply.names().ok()))
        });
        match outcome {
            Ok(Some(is_leader)) => {
                // The receipt would outlive a process that exits next.
                call.await_removals(Duration::ZERO);
                return Ok(is_leader);
            }
            Ok(None) => warn!(
                "{}: the party's node expired or was deleted; joining again",
                call.path
            ),
            Err(error) => {
                // A party that was counted before it could withdraw passes with the others.
                call.await_removals(GRACE + 5 * call.round_trip());
                return collected.get().copied().ok_or(error);
            }
        }
    }
}

struct Party<'a> {
    call: &'a Call<'a>,
    node: OwnedNode,
    parties: usize,
}

/// What a party's look at the queue came to.
#[derive(PartialEq)]
enum Look {
    /// Too few are before it for a group. Only a later party can complete one.
    Early,
    /// A full group is before it. If that group's last party withdraws or dies instead of opening,
    /// the groups shift, and this party may have to act.
    BehindGroup,
    Opened,
}

impl Party<'_> {
    /// `None` if the node has gone without being counted.
    fn await_group(&self, mut listing: Option<Names>) -> Result<Option<bool>> {
        let call = self.call;
        let own = [Watch::new(call, &self.node.watched.path, WatchKind::Node)];
        let mut look = call.retry(|epoch| self.look(epoch, listing.take(), false))?;
        let mut pause = FIRST_PAUSE + 4 * call.round_trip();
        while look != Look::Opened {
            let (outcome, is_gone, epoch) = call.retry(|epoch| {
                Watch::arm(call, epoch, &own)?;
                // Read even while the node is there: it may be a second one, made after a lost reply.
                let is_gone = own[0].is_gone();
                let receipt = call.ask_one(
                    epoch,
                    Request::get(receipt_path(call.path, &self.node.name)),
                )?;
                Ok((leads(receipt, &self.node.name)?, is_gone, epoch))
            })?;
            if outcome.is_some() || is_gone {
                return Ok(outcome);
            }
            let has_fired = || own[0].has_fired(epoch).then_some(());
            while look == Look::BehindGroup
                && call
                    .await_rival_or(Some(Instant::now() + pause), MISSING, has_fired)?
                    .is_none()
            {
                look = call.retry(|epoch| self.look(epoch, None, true))?;
                pause *= 2;
            }
            if look == Look::Early {
                call.await_rival(MISSING, has_fired)?;
            }
        }
        Ok(Some(true))
    }

    /// Opens the barrier for this party's group, if it is the last of that. If it `has_waited`, it
    /// opens it for the first group too. Safe to repeat.
    fn look(&self, epoch: Epoch, mut listing: Option<Names>, has_waited: bool) -> Step<Look> {
        let (call, parties) = (self.call, self.parties);
        loop {
            let names = match listing.take() {
                Some(names) => names,
                None => call
                    .ask_one(epoch, Request::children(call.path.full().clone()))?
                    .names()?,
            };
            let queue = self.node.removal.queue.order(call, epoch, &names)?;
            self.check_agreement(&queue.entries)?;
            let receipts = || names.iter().filter_map(|name| name.strip_prefix(RECEIPT));
            // A party counts once, though a lost reply may have given it a second node.
            let mut seen: HashSet<&str> = receipts().collect();
            let waiting: Vec<&Entry> = queue
                .entries
                .iter()
                .filter(|it| it.role == Role::Party(parties) && seen.insert(name::prefix(&it.name)))
                .collect();
            let is_me = |entry: &&Entry| name::prefix(&entry.name) == name::prefix(&self.node.name);
            let count = waiting.iter().position(is_me).map_or(0, |at| at + 1);
            if count < parties {
                return Ok(Look::Early);
            } else if count % parties == 0 {
                if self.open(epoch, &waiting[count - parties..count], receipts())? {
                    return Ok(Look::Opened);
                }
            } else if has_waited {
                self.open(epoch, &waiting[..parties], receipts())?;
                return Ok(Look::BehindGroup);
            } else {
                return Ok(Look::BehindGroup);
            }
        }
    }

    fn check_agreement(&self, queue: &[Entry]) -> Result<()> {
        let first = queue.iter().find_map(|entry| match entry.role {
            Role::Party(parties) => Some(parties),
            _ => None,
        });
        match (first, self.parties) {
            (Some(other), parties) if other != parties => {
                let cause =
                    format_args!("the barrier is in use with {other} parties, not {parties}");
                Err(self.call.path.error(ErrorKind::InvalidInput, cause))
            }
            _ => Ok(()),
        }
    }

    /// Lets `group` pass. False if one of its parties has gone or passed meanwhile.
    fn open<'n>(
        &self,
        epoch: Epoch,
        group: &[&Entry],
        receipts: impl Iterator<Item = &'n str>,
    ) -> Step<bool> {
        let (call, directory) = (self.call, self.call.path);
        let leader: Arc<[u8]> = name::prefix(&group[group.len() - 1].name).as_bytes().into();
        let deletes = group
            .iter()
            .map(|it| Request::delete(directory.child(&it.name)));
        let creates = group.iter().map(|party| {
            Request::create(
                receipt_path(directory, &party.name),
                leader.clone(),
                NodeKind::Persistent,
            )
        });
        // A few at each opening are enough to look at, as only a crash leaves one behind.
        let old: Vec<_> = receipts
            .take(3)
            .map(|it| receipt_path(directory, it))
            .collect();
        let mut requests: Vec<_> = old.iter().cloned().map(Request::exists).collect();
        requests.push(Request::Transaction(deletes.chain(creates).collect()));
        let replies = call.ask_all(epoch, requests)?;
        match replies[old.len()].ok() {
            Err(Fault::NoNode | Fault::NodeExists) => return Ok(false),
            result => result?,
        }
        let now = self.node.stat.created();
        let is_stale = |reply: &Reply| {
            let stat = reply.stat().ok().flatten();
            stat.and_then(|it| now.duration_since(it.created()).ok()) > Some(RECEIPT_LIFE)
        };
        let stale = old.into_iter().zip(&replies).filter(|(_, it)| is_stale(it));
        call.ask_all(
            epoch,
            stale.map(|(path, _)| Request::delete(path)).collect(),
        )?;
        Ok(true)
    }
}

/// Named without the sequence, which a party whose create got no reply does not know.
fn receipt_path(directory: &LockPath, party: &str) -> Arc<str> {
    directory.child(&[RECEIPT, name::prefix(party)].concat())
}

/// Whether the party leads its group, if the read of its receipt shows that it has been counted.
fn leads(receipt: Reply, party: &str) -> Result<Option<bool>, Fault> {
    Ok(receipt
        .node()?
        .map(|receipt| *receipt.data == *name::prefix(party).as_bytes()))
}

/// However a party leaves, its receipt is read and deleted once its node has gone.
struct CollectReceipt {
    directory: LockPath,
    party: Arc<str>,
    is_leader: Arc<OnceLock<bool>>,
}

impl Cleanup for CollectReceipt {
    fn begin(&mut self, _: Epoch) -> Vec<Request> {
        vec![Request::get(receipt_path(&self.directory, &self.party))]
    }

    fn resume(&mut self, _: Epoch, mut replies: Vec<Reply>) -> Vec<Request> {
        // The reply to the delete is no receipt, and so ends this.
        let Some(Ok(Some(is_leader))) = replies.pop().map(|it| leads(it, &self.party)) else {
            return Vec::new();
        };
        self.is_leader.get_or_init(|| is_leader);
        vec![Request::delete(receipt_path(&self.directory, &self.party))]
    }
}
