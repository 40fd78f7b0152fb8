//! Writes a value and deletes the holder's node in one transaction, which saves a third of a hold.
//!
//! A lost reply is normally settled by the holder's node: while that exists, nobody else can have
//! written. Here the node goes with the write, and its absence proves nothing, since someone may
//! have deleted it and a successor written the same bytes. So the transaction also raises the
//! version of a *witness*, a node of ours that nobody else touches. The witness costs two writes of
//! its own, so a lock object has one only while it writes often.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fence::{self, Fence};
use super::grant::Grant;
use super::name::Role;
use super::node::{NewNode, OwnedNode};
use super::stored_value::Ticket;
use super::write::{self, Write};
use crate::error::{ErrorKind, Result};
use crate::session::{Call, Session};
use crate::zk::Request;

/// A lock object gets a witness after this many writes in a row, each soon after the one before.
const STREAK: u32 = 16;
/// What counts as soon. A witness that is unused for this long is deleted.
const SOON: Duration = Duration::from_millis(250);

/// One lock object's witness, if it has one.
#[derive(Default)]
pub(crate) struct WitnessSlot(Mutex<Slot>);

#[derive(Default)]
struct Slot {
    /// Taken out while it is in use, so that no two transactions can count on the same version.
    idle: Option<Witness>,
    /// There is a witness, idle or in use, or one is being made.
    is_filled: bool,
    streak: u32,
    last_write: Option<Instant>,
}

pub(crate) struct Witness {
    node: OwnedNode,
    version: i32,
}

impl WitnessSlot {
    /// Makes a witness, if the object's writes have come to deserve one.
    pub(crate) fn prepare(self: &Arc<Self>, call: &Call<'_>) {
        let mut slot = self.0.lock();
        let is_deserved = !slot.is_filled && slot.streak >= STREAK && call.is_unhurried();
        if !is_deserved || !call.session.has_room_to_spare(call.path) {
            return;
        }
        (slot.is_filled, slot.streak) = (true, 0);
        drop(slot);
        let name = Role::Witness.fresh_prefix(call.session.tag);
        let created = NewNode::named(call.session, call.path, call.path, name)
            .and_then(|node| node.create(call, &[]));
        // The call can do without. A lasting fault fails the contender's own create next.
        let witness = created.ok().map(|(node, _)| {
            // A watch on it would fire at every write, and each transaction checks that it exists.
            node.watched.set_own(false);
            Witness { node, version: 0 }
        });
        self.put_back(witness);
        self.expire_later(call.session);
    }

    /// Notes a write, and takes out the witness if that can serve it.
    pub(crate) fn take(&self, grant: &Grant) -> Option<Witness> {
        // A sibling that is next is quicker if it is handed the lock and the value.
        let is_usable = grant.is_last_user() && !grant.fence.node.is_awaited();
        let (mut slot, now) = (self.0.lock(), Instant::now());
        let is_soon = slot.last_write.is_some_and(|last| now < last + SOON);
        if !is_usable {
            return None;
        }
        slot.streak = if is_soon {
            slot.streak.saturating_add(1)
        } else {
            1
        };
        slot.last_write = Some(now);
        let witness = slot.idle.take()?;
        let is_alive = witness.node.session_number == grant.fence.session_number
            && !witness.node.watched.is_gone();
        slot.is_filled = is_alive;
        drop(slot);
        is_alive.then_some(witness)
    }

    fn put_back(&self, witness: Option<Witness>) {
        let mut slot = self.0.lock();
        (slot.is_filled, slot.idle) = (witness.is_some(), witness);
    }

    fn expire_later(self: &Arc<Self>, session: &Arc<Session>) {
        let (weak, owner) = (Arc::downgrade(self), Arc::downgrade(session));
        session.at(Instant::now() + SOON, move || {
            let Some((this, session)) = weak.upgrade().zip(owner.upgrade()) else {
                return;
            };
            let mut slot = this.0.lock();
            let is_unused = slot.last_write.is_none_or(|last| last.elapsed() >= SOON);
            let expired = slot.idle.take_if(|_| is_unused);
            slot.is_filled &= expired.is_none();
            let goes_on = slot.is_filled && !session.status.connection.is_closed();
            drop((slot, expired));
            if goes_on {
                this.expire_later(&session);
            }
        });
    }
}

impl Grant {
    /// As [`settle`](Self::settle), and deletes the node with the write. Whoever is next can enter
    /// before this returns, so the guard's lease must have ended.
    pub(crate) fn settle_and_delete(
        &self,
        ticket: Ticket,
        mut witness: Witness,
        slot: &WitnessSlot,
    ) -> Result<()> {
        let (lock, node) = (&self.fence.path, &self.fence.node);
        let witnessed = Fence {
            session: self.fence.session.clone(),
            path: lock.clone(),
            lease: self.lease().moved_to(witness.node.watched.clone()),
            node: witness.node.watched.clone(),
            session_number: witness.node.session_number,
        };
        let expected = witness.version;
        let with = [
            Request::set(witnessed.node.path.clone(), [], Some(expected)),
            Request::delete(node.path.clone()),
        ];
        let write = |bytes, version| {
            let write = [Write {
                lock,
                bytes,
                version,
            }];
            let result = match write::write_once(&[&self.fence, &witnessed], &write, &with) {
                Err(error) if error.kind() == ErrorKind::UnknownOutcome => {
                    has_landed(&witnessed, expected).then_some(()).ok_or(error)
                }
                // Nothing was written, and it may have been the witness that was at fault.
                Err(_) if self.lease().lasts() => {
                    witnessed.lease.revoke();
                    return write::write_once(&[&self.fence], &write, &[]).map(|it| it[0]);
                }
                result => result.map(drop),
            };
            // The new version is of no more use, as nothing is written under this grant again.
            result.map(|()| {
                self.fence.session.status.watches.mark_gone(node);
                0
            })
        };
        self.announce_removal();
        let result = self.settle_by(ticket, write);
        witness.version = expected.wrapping_add(1);
        // A write in doubt could still raise the version, so that witness is never used again.
        let is_sound = result.is_ok() && witnessed.lease.lasts() && witness.version > 0;
        slot.put_back(is_sound.then_some(witness));
        result
    }
}

/// Whether the witness shows that the transaction which expected this version was committed.
fn has_landed(witnessed: &Fence, expected: i32) -> bool {
    let read = Request::exists(witnessed.node.path.clone());
    let stat = fence::while_held(&[witnessed], |epoch| {
        witnessed.session.ask(epoch, read.clone()).stat()
    });
    stat.is_ok_and(|stat| {
        stat.is_some_and(|it| it.version == expected.wrapping_add(1) && it.data_length == 0)
    })
}
