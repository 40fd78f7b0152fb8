//! The way into a lock.

use std::sync::Arc;

use super::batch::Batch;
use super::guard::RawGuard;
use super::holding::{self, Access, Holding};
use super::lock::RawLock;
use crate::error::{ErrorKind, Result};
use crate::logging::{log_now, warn};
use crate::metrics::Stopwatch;
use crate::recipe::{self, Detector, Grant};
use crate::session::Call;
use crate::wait::{Limit, Wait};

/// When the section begins: a robust lock then gets its poison mark, and `max_hold` starts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Marking {
    Now,
    /// By [`RawGuard::confirm`] and [`RawGuard::start_limit`], since the guard may be given back unused.
    Later,
}

/// Takes the lock, and calls `open` to get at its value. If that fails, so does this.
pub(crate) fn acquire<V>(
    lock: &Arc<RawLock>,
    access: Access,
    wait: &Wait,
    marking: Marking,
    open: impl Fn(&RawGuard) -> Result<V>,
) -> Result<(V, RawGuard)> {
    let stopwatch = Stopwatch::start();
    let outer = guard_to_reenter(lock, access, wait)?;
    let (value, guard) = lock.contend(access, wait, |call, detector| {
        // A round ends without a guard if the lock is lost before the caller has it.
        loop {
            let (guard, is_new) = match (&outer, &lock.batch) {
                (Some(outer), _) => reenter(lock, call, detector, outer)?,
                (None, Some(batch)) => enter_batch(lock, call, detector, batch)?,
                (None, None) => (enter(lock, call, detector, access)?, true),
            };
            let prepare = || {
                if is_new && !read_state(lock, call, guard.grant())? {
                    return Ok(None);
                }
                if !wait.accepts_poison {
                    lock.check_poison()?;
                }
                let value = open(&guard)?;
                let is_ready = marking == Marking::Later || outer.is_some() || guard.mark(call)?;
                Ok(is_ready.then_some(value))
            };
            match prepare() {
                Ok(Some(value)) => return Ok((value, guard)),
                Ok(None) => {}
                Err(error) => {
                    // The next thread would fail too, so the rest of the slice is no use.
                    lock.batch.as_ref().and_then(|batch| batch.end_slice());
                    return Err(error);
                }
            }
        }
    })?;
    if marking == Marking::Now {
        guard.start_limit();
    }
    log_now!(
        Debug,
        "{}: acquired, token {}",
        lock.path,
        guard.lease.token().unwrap_or(0)
    );
    stopwatch.waited(access.primitive());
    Ok((value, guard))
}

/// The guard of this thread whose grant a new one can share. Fails with `Deadlock` if the
/// thread has a guard that the new one would wait for.
pub(super) fn guard_to_reenter(
    lock: &RawLock,
    access: Access,
    wait: &Wait,
) -> Result<Option<Holding>> {
    let guards = holding::all(&lock.key);
    let is_same_object = |guard: &Holding| guard.is_of(lock);
    let can_share = |guard: &&Holding| match access {
        _ if guard.access != access => false,
        // Through another object, a second copy of a stored value or a mark would conflict.
        Access::Reentrant => {
            is_same_object(guard) || !(lock.options.is_stored || lock.options.is_robust)
        }
        access => access == Access::Read,
    };
    match guards
        .iter()
        .filter(can_share)
        .max_by_key(|it| is_same_object(it))
    {
        Some(guard) if guard.grant.lease().is_held() => Ok(Some(guard.clone())),
        Some(guard) => Err(guard.grant.lease().lost()),
        None if guards.is_empty() || wait.limit() != Limit::None => Ok(None),
        None => {
            let cause = "deadlock: this thread already has a guard for this lock; drop it first";
            Err(lock.path.error(ErrorKind::Deadlock, cause))
        }
    }
}

/// Gets a grant, and then the local lock.
fn enter(
    lock: &Arc<RawLock>,
    call: &Call<'_>,
    detector: &Detector,
    access: Access,
) -> Result<RawGuard> {
    loop {
        let grant = recipe::acquire(call, lock.claim(access, detector))?;
        let Err(taken) = lock.local.try_lock(access.is_exclusive()) else {
            return Ok(RawGuard::new(lock, access, grant.into()));
        };
        warn!(
            "{}: a guard that lost the lock is still alive; waiting for its drop",
            lock.path
        );
        // The other processes must not wait for that guard too.
        drop(grant);
        lock.local.await_exit(call, detector, taken)?;
    }
}

/// Shares the grant of a guard that this thread has. Also returns whether that is new to `lock`.
fn reenter(
    lock: &Arc<RawLock>,
    call: &Call<'_>,
    detector: &Detector,
    outer: &Holding,
) -> Result<(RawGuard, bool)> {
    let is_new = !outer.is_of(lock);
    loop {
        if !outer.grant.lease().lasts() {
            return Err(outer.grant.lease().lost());
        } else if !is_new {
            lock.local.lock_again();
        } else if let Err(taken) = lock.local.try_lock(outer.access.is_exclusive()) {
            lock.local.await_exit(call, detector, taken)?;
            continue;
        }
        outer.grant.add_user();
        return Ok((
            RawGuard::new(lock, outer.access, outer.grant.clone()),
            is_new,
        ));
    }
}

/// Waits for the batch's turn, and gets a grant if it has none. Also returns whether it did that.
fn enter_batch(
    lock: &Arc<RawLock>,
    call: &Call<'_>,
    detector: &Detector,
    batch: &Arc<Batch>,
) -> Result<(RawGuard, bool)> {
    batch.take_turn(call, detector, &lock.local)?;
    if let Some(grant) = batch.join_grant() {
        return Ok((RawGuard::new(lock, Access::Mutex, grant), false));
    }
    let grant = recipe::acquire(call, lock.claim(Access::Mutex, detector));
    if grant.is_err() {
        batch.end_turn();
    }
    let grant = Arc::new(grant?);
    batch.begin_slice(call, &grant);
    Ok((RawGuard::new(lock, Access::Mutex, grant), true))
}

/// Reads what the lock keeps in ZooKeeper. False if the grant was lost meanwhile.
fn read_state(lock: &RawLock, call: &Call<'_>, grant: &Grant) -> Result<bool> {
    if lock.options.is_stored {
        grant.load_value(call)?;
    }
    if !lock.options.is_robust {
        return Ok(grant.lease().lasts());
    }
    let poison = grant.find_poison(call, lock.identity())?;
    let is_held = grant.lease().lasts();
    if is_held {
        let mut known = lock.poison.lock();
        // A holder that lost its lock could not put the cause in its mark, but its own object knows it.
        let says_less = poison
            .as_ref()
            .zip(known.as_ref())
            .is_some_and(|(mark, own)| {
                mark.cause == crate::recipe::Cause::Vanished && mark.by == own.by
            });
        if !says_less {
            *known = poison;
        }
    }
    Ok(is_held)
}
