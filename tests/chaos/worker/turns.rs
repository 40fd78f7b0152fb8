//! One turn of each workload. `Ok(true)` is a success, and `Ok(false)` a turn that proves nothing.

use std::time::Duration;

use zklock::{Result, Stored, Wait, ZkMultiLock, ZkMutex, ZkOnceLock, ZkRwLockWriteGuard};

use super::locks::Locks;
use super::runner::{BEAT, Runner};
use super::section::panic_under;
use crate::history::{Event, Mode, Outcome, Time, now};
use crate::plan::{PERMITS, Workload, path};

impl Runner<'_> {
    pub fn turn(&mut self, workload: Workload, locks: &Locks) -> Result<bool> {
        let asked = now();
        match workload {
            Workload::LocalMutex => self.local(workload, Mode::Exclusive, &locks.local, asked),
            Workload::LocalBatch => self.local(workload, Mode::Batched, &locks.local_batch, asked),
            Workload::StoredMutex => self.stored(workload, Mode::Exclusive, &locks.stored, asked),
            Workload::StoredBatch => {
                self.stored(workload, Mode::Batched, &locks.stored_batch, asked)
            }
            Workload::RwLock if self.rng.bool() => self.read(locks, asked),
            Workload::RwLock => self.write(locks, asked),
            Workload::Reentrant => self.reenter(locks, asked),
            Workload::Semaphore => self.take_permits(locks, asked),
            Workload::MultiLock if self.rng.bool() => self.lock_stored_pair(locks, asked),
            Workload::MultiLock => self.lock_mixed_pair(locks, asked),
            Workload::Robust => self.robust(locks, asked),
            Workload::Notifier => self.notify(locks, asked),
            Workload::Condvar => self.await_notification(locks, asked),
            Workload::Barrier => self.meet(locks),
            Workload::OnceLock => self.initialise(locks, asked),
            Workload::Viewer => self.view(locks, asked),
            Workload::Transfer if self.one_in(3) => self.audit(locks),
            Workload::Transfer => self.transfer(locks, asked),
            Workload::Evictable => self.await_eviction(locks, asked),
            Workload::Evictor => self.evict(locks),
        }
    }

    fn local(
        &mut self,
        name: Workload,
        mode: Mode,
        mutex: &ZkMutex<()>,
        asked: Time,
    ) -> Result<bool> {
        let guard = mutex.lock_with(self.wait())?;
        self.hold(name, mode, guard.lease(), asked)?;
        if self.one_in(25) {
            panic_under(guard);
            return Ok(self.unsettled());
        }
        guard.unlock().map(|()| true)
    }

    fn stored(
        &mut self,
        name: Workload,
        mode: Mode,
        mutex: &ZkMutex<u64, Stored>,
        asked: Time,
    ) -> Result<bool> {
        match self.rng.u8(..5) {
            0 => return self.update(name, mutex),
            1 => return self.save_and_discard(name, mode, mutex, asked),
            _ => {}
        }
        let mut guard = mutex.lock_with(self.wait())?;
        self.hold(name, mode, guard.lease(), asked)?;
        self.add(name, &mut guard);
        if self.one_in(25) {
            return Ok(self.abandon(guard));
        }
        self.written(guard.unlock()).map(|()| true)
    }

    fn read(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let guard = locks.rwlock.read_with(self.wait())?;
        self.saw(Workload::RwLock, *guard, asked);
        self.hold(Workload::RwLock, Mode::Shared, guard.lease(), asked)?;
        guard.unlock().map(|()| true)
    }

    fn write(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let mut guard = locks.rwlock.write_with(self.wait())?;
        let last_writing = self.hold(Workload::RwLock, Mode::Exclusive, guard.lease(), asked)?;
        self.add(Workload::RwLock, &mut guard);
        if self.rng.bool() {
            return self.written(guard.unlock()).map(|()| true);
        }
        let guard = self.written(ZkRwLockWriteGuard::downgrade(guard))?;
        let mut reading = self.claim(Workload::RwLock, Mode::Shared, guard.lease(), asked)?;
        // A downgrade leaves no gap for another writer.
        reading.grant.from = last_writing;
        self.stay(&mut [reading]);
        guard.unlock().map(|()| true)
    }

    /// The claim runs from the first grant, and rests on whichever guard stays longer.
    fn reenter(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let outer = locks.reentrant.lock_with(self.wait())?;
        let mut claim = self.claim(Workload::Reentrant, Mode::Exclusive, outer.lease(), asked)?;
        let inner = locks.reentrant.lock_with(self.wait())?;
        let (first, last) = if self.rng.bool() {
            (outer, inner)
        } else {
            (inner, outer)
        };
        first.unlock()?;
        claim.lease = last.lease();
        self.stay(&mut [claim]);
        last.unlock().map(|()| true)
    }

    fn take_permits(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let count = self.rng.usize(..=PERMITS).max(1);
        let permit = locks.semaphore.acquire_many(count, self.wait())?;
        self.hold(
            Workload::Semaphore,
            Mode::Permits(count),
            permit.lease(),
            asked,
        )?;
        permit.unlock().map(|()| true)
    }

    /// Contends with the workloads that take these locks singly, in this process too.
    fn lock_stored_pair(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let multi = ZkMultiLock::new((&locks.stored, locks.rwlock.reader()))?;
        let (mut counter, reader) = multi.lock_with(self.wait())?;
        let mut claims = [
            self.claim(
                Workload::StoredMutex,
                Mode::Exclusive,
                counter.lease(),
                asked,
            )?,
            self.claim(Workload::RwLock, Mode::Shared, reader.lease(), asked)?,
        ];
        self.saw(Workload::RwLock, *reader, asked);
        self.stay(&mut claims);
        self.add(Workload::StoredMutex, &mut counter);
        self.written(counter.unlock())?;
        reader.unlock().map(|()| true)
    }

    /// Names the two in either order, which would deadlock if they were locked as named.
    fn lock_mixed_pair(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let (semaphore, mutex) = (&locks.semaphore, &locks.local);
        let (permit, guard) = if self.rng.bool() {
            ZkMultiLock::new((semaphore, mutex))?.lock_with(self.wait())?
        } else {
            let (guard, permit) = ZkMultiLock::new((mutex, semaphore))?.lock_with(self.wait())?;
            (permit, guard)
        };
        let mut claims = [
            self.claim(Workload::Semaphore, Mode::Permits(1), permit.lease(), asked)?,
            self.claim(Workload::LocalMutex, Mode::Exclusive, guard.lease(), asked)?,
        ];
        self.stay(&mut claims);
        permit.unlock().and(guard.unlock()).map(|()| true)
    }

    /// Only a turn that finds no poison is a success, so poison that cannot be cleared is a stall.
    fn robust(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let mut guard = locks.robust.lock_with(self.wait())?;
        let claim = self.claim(Workload::Robust, Mode::Exclusive, guard.lease(), asked)?;
        let poisoned = locks.robust.is_poisoned();
        self.note(Event::Entered {
            token: claim.grant.token,
            poisoned,
        });
        let cleared = if poisoned {
            locks.robust.clear_poison()
        } else {
            Ok(())
        };
        self.stay(&mut [claim]);
        self.add(Workload::Robust, &mut guard);
        if self.one_in(15) {
            return Ok(self.abandon(guard));
        }
        self.note(Event::Leaving);
        self.written(guard.unlock())?;
        cleared.map(|()| !poisoned)
    }

    fn notify(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let mut guard = locks.monitor.lock_with(self.wait())?;
        self.hold(Workload::Condvar, Mode::Exclusive, guard.lease(), asked)?;
        match self.rng.bool() {
            true => locks.condvar.notify_one()?,
            false => locks.condvar.notify_all()?,
        }
        self.add(Workload::Condvar, &mut guard);
        self.written(guard.unlock()).map(|()| true)
    }

    /// A success is a wake-up that came before the timeout.
    fn await_notification(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let mut guard = locks.monitor.lock_with(self.wait())?;
        self.hold(Workload::Condvar, Mode::Exclusive, guard.lease(), asked)?;
        self.add(Workload::Condvar, &mut guard);
        let asked = now();
        let woken = if self.one_in(3) {
            let timeout = Duration::from_millis(self.rng.u64(..300));
            let waited = locks.condvar.wait_timeout(guard, timeout);
            waited.map(|(guard, wait)| (guard, wait.timed_out()))
        } else {
            locks.condvar.wait(guard).map(|guard| (guard, false))
        };
        let (guard, timed_out) = self.written_on_the_way(woken)?;
        self.hold(Workload::Condvar, Mode::Exclusive, guard.lease(), asked)?;
        guard.unlock().map(|()| !timed_out)
    }

    fn meet(&mut self, locks: &Locks) -> Result<bool> {
        // Each party that gives up blunts the checker for a while, so few do.
        let wait = if self.one_in(8) {
            self.wait()
        } else {
            Wait::forever()
        };
        self.note(Event::Arriving);
        let outcome = locks
            .barrier
            .wait_with(wait.cancel_on(&self.standing.retirement));
        self.note(if outcome.is_ok() {
            Event::Passed
        } else {
            Event::GaveUp
        });
        outcome.map(|_| true)
    }

    /// Races for this beat's cell, and reads the last one again through a new object.
    fn initialise(&mut self, locks: &Locks, asked: Time) -> Result<bool> {
        let [earlier, cell] = [1, 0].map(|age| format!("Once/{}", asked / BEAT - age));
        let open = |cell| ZkOnceLock::<String>::new(&locks.client, &path(cell));
        let once = open(&cell)?;
        let value = once.get_or_try_init(self.wait(), |lease| -> Result<String> {
            self.hold(&cell, Mode::Exclusive, lease.clone(), asked)?;
            let value = format!("{} at {}", self.actor, now());
            self.note(Event::Proposed {
                cell: cell.clone(),
                value: value.clone(),
            });
            Ok(value)
        })?;
        self.note(Event::Got {
            cell: cell.clone(),
            value: value.clone(),
        });
        if let Some(value) = open(&earlier)?.get()? {
            self.note(Event::Got {
                cell: earlier.clone(),
                value: value.clone(),
            });
        }
        Ok(true)
    }

    pub fn saw(&self, counter: Workload, value: u64, asked: Time) {
        self.note(Event::Saw {
            counter: counter.to_string(),
            value,
            asked,
        });
    }

    /// Panics after an increment, which must then never be written.
    fn abandon<G>(&mut self, guard: G) -> bool {
        self.note(Event::Added(Outcome::Refused));
        panic_under(guard);
        self.unsettled()
    }

    /// A turn that ended without `unlock()`, which therefore had no chance to report a loss.
    pub fn unsettled(&mut self) -> bool {
        self.saw_loss = false;
        false
    }
}
