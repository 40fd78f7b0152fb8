//! The turns that update, view, transfer and evict.

use std::time::Duration;

use zklock::{Error, Result, Stored, Wait, ZkMultiLock, ZkMutex, ZkMutexGuard};

use super::Writes;
use super::locks::{BATCHED_ACCOUNT, Locks};
use super::runner::Runner;
use crate::history::{Event, Mode, Outcome, Time};
use crate::plan::{ACCOUNTS, Workload, account};

impl Runner<'_> {
    /// Adds one by `update`, which must write nothing when its closure fails.
    pub fn update(&mut self, name: Workload, mutex: &ZkMutex<u64, Stored>) -> Result<bool> {
        let (wait, fails) = (self.wait(), self.one_in(5));
        let mut has_added = false;
        let outcome = mutex.update(wait, |mut value| {
            self.add(name, &mut value);
            has_added = true;
            if fails { Err(None) } else { Ok(()) }
        });
        self.settle_update(has_added, outcome)
    }

    /// Adds one and saves it, then adds another and discards that.
    pub fn save_and_discard(
        &mut self,
        name: Workload,
        mode: Mode,
        mutex: &ZkMutex<u64, Stored>,
        asked: Time,
    ) -> Result<bool> {
        let mut guard = mutex.lock_with(self.wait())?;
        let mut claims = [self.claim(name, mode, guard.lease(), asked)?];
        self.add(name, &mut guard);
        self.written(ZkMutexGuard::save(&mut guard))?;
        self.stay(&mut claims);
        self.add(name, &mut guard);
        self.note(Event::Added(Outcome::Refused));
        ZkMutexGuard::discard(guard).map(|()| true)
    }

    /// Reads the counter of `StoredMutex` without its lock.
    pub fn view(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        if self.rng.bool() {
            self.saw(Workload::StoredMutex, locks.stored.peek()?, asked);
            return Ok(true);
        }
        let briefly = || Wait::timeout(Duration::from_millis(800));
        let mut watcher = locks.stored.watch();
        let first = watcher.changed(briefly())?;
        self.saw(Workload::StoredMutex, first, asked);
        let next = watcher.changed(briefly())?;
        if next <= first {
            self.note(Event::Surprise(format!(
                "a watcher saw {next} after {first}"
            )));
        }
        Ok(true)
    }

    /// Moves money between two accounts, and counts the transfer in the same transaction.
    pub fn transfer(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let payer = self.rng.usize(..ACCOUNTS);
        let payee = (payer + self.rng.usize(1..ACCOUNTS)) % ACCOUNTS;
        let amount = self.rng.i64(1..50);
        let members = (
            &locks.accounts[payer],
            &locks.accounts[payee],
            &locks.transfers,
        );
        let multi = ZkMultiLock::new(members)?;
        let (wait, fails) = (self.wait(), self.one_in(8));
        if self.writes == Writes::OneByOne {
            let (mut from, mut to, _count) = multi.lock_with(wait)?;
            *from -= amount;
            *to += amount;
            return from.unlock().and(to.unlock()).map(|()| true);
        }
        let mode = |index| match index {
            BATCHED_ACCOUNT => Mode::Batched,
            _ => Mode::Exclusive,
        };
        let mut has_added = false;
        let outcome = multi.update(wait, |(from, to, count)| {
            let mut claims = [
                self.claim(Workload::Transfer, Mode::Exclusive, count.lease(), asked)?,
                self.claim(account(payer), mode(payer), from.lease(), asked)?,
                self.claim(account(payee), mode(payee), to.lease(), asked)?,
            ];
            self.add(Workload::Transfer, count);
            has_added = true;
            **from -= amount;
            self.stay(&mut claims);
            if fails {
                return Err(None);
            }
            **to += amount;
            Ok(())
        });
        self.settle_update(has_added, outcome)
    }

    /// Reads every account under its lock. This moves no money, so it is not a success.
    pub fn audit(&mut self, locks: &Locks) -> Result<bool> {
        let multi = ZkMultiLock::new(Vec::from_iter(&locks.accounts))?;
        let guards = multi.lock_with(self.wait())?;
        self.note(Event::Audited(guards.iter().map(|guard| **guard).collect()));
        Ok(false)
    }

    /// Holds for long enough to be evicted, and then tries to write all the same.
    pub fn await_eviction(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let mut guard = locks.evictable.lock_with(self.wait())?;
        let mut claims =
            [self.claim(Workload::Evictable, Mode::Exclusive, guard.lease(), asked)?];
        for _ in 0..self.rng.u8(1..6) {
            self.stay(&mut claims);
        }
        self.add(Workload::Evictable, &mut guard);
        self.written(guard.unlock()).map(|()| true)
    }

    /// Evicts the holder, or now and then the last waiter. A success is one that was still there.
    pub fn evict(&mut self, locks: &Locks) -> Result<bool> {
        let path = locks.evictable.path();
        let contenders = locks.client.contenders(path)?;
        let victim = match self.one_in(4) {
            true => contenders.last(),
            false => contenders.first(),
        };
        let Some(victim) = victim else {
            return Ok(false);
        };
        self.note(Event::Evicting {
            token: victim.token,
        });
        locks.client.evict(path, victim)
    }

    /// `Err(None)` is the failure of a closure on purpose.
    fn settle_update(
        &mut self,
        has_added: bool,
        outcome: Result<(), Option<Error>>,
    ) -> Result<bool> {
        match outcome {
            Ok(()) => self.written(Ok(true)),
            Err(Some(error)) if has_added => self.written(Err(error)),
            Err(Some(error)) => Err(error),
            Err(None) => {
                self.note(Event::Added(Outcome::Refused));
                Ok(self.unsettled())
            }
        }
    }
}
