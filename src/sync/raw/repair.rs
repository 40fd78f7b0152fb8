//! Takes a lock only to put its value or its poison mark right.

use super::acquire::guard_to_reenter;
use super::holding::{self, Access};
use super::lock::RawLock;
use crate::error::Result;
use crate::path::{POISON, VALUE};
use crate::recipe::{self, Grant};
use crate::session::Call;
use crate::wait::Wait;

/// `access` is the lock's exclusive one.
pub(crate) fn clear_poison(lock: &RawLock, access: Access, wait: &Wait) -> Result<()> {
    let clear = || *lock.poison.lock() = None;
    let guards = holding::all(&lock.key);
    match guards.iter().find(|guard| guard.access.is_exclusive()) {
        _ if !lock.options.is_robust => clear(),
        // The mark stays until the release, in case this holder too should die.
        Some(guard) if guard.grant.lease().is_held() => {
            guard.grant.unmark_on_release();
            clear();
        }
        Some(guard) => return Err(guard.grant.lease().lost()),
        None => {
            let grant = take(lock, access, wait, |call, grant| grant.erase(call, POISON))?;
            clear();
            release(lock, &grant);
        }
    }
    Ok(())
}

pub(crate) fn remove_value(lock: &RawLock, wait: &Wait) -> Result<()> {
    let grant = take(lock, Access::Mutex, wait, |call, grant| {
        grant.erase(call, VALUE)
    })?;
    release(lock, &grant);
    Ok(())
}

/// Stores `bytes`, whatever is stored now.
#[cfg(feature = "serde")]
pub(crate) fn set_value(lock: &RawLock, bytes: &[u8], wait: &Wait) -> Result<()> {
    let grant = take(lock, Access::Mutex, wait, |call, grant| {
        grant.load_value(call)?;
        Ok(grant.lease().lasts())
    })?;
    let change = recipe::Encoded::plain(bytes.into());
    let ticket = grant.value().map(|value| value.stage(Some(change)));
    let written = ticket.map_or(Ok(()), |ticket| grant.settle(ticket));
    release(lock, &grant);
    written
}

/// Returns a grant under which `work` has been done. That returns false if the lock was lost first.
fn take(
    lock: &RawLock,
    access: Access,
    wait: &Wait,
    work: impl Fn(&Call<'_>, &mut Grant) -> Result<bool>,
) -> Result<Grant> {
    guard_to_reenter(lock, Access::Mutex, wait)?;
    lock.contend(access, wait, |call, detector| {
        loop {
            let mut grant = recipe::acquire(call, lock.claim(access, detector))?;
            if work(call, &mut grant)? {
                return Ok(grant);
            }
        }
    })
}

/// The work is done, so a failure to release is no failure of the call.
fn release(lock: &RawLock, grant: &Grant) {
    let _busy = lock.client.session().busy();
    let _ = grant.release();
}
