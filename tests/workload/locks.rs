//! The activities that hold a lock or a permit.

use checker::{Limit, Value, Want, What};
use fastrand::Rng;
use zklock::{
    ErrorKind, Result, ZkMultiLock, ZkMutex, ZkMutexGuard, ZkOnceLock, ZkReentrantMutex,
    ZkRwLockReadGuard, ZkRwLockWriteGuard,
};

use super::record::Call;
use super::{COUNTER, OTHER_COUNTER, PERMIT_COUNT, PERMITS, TABLE, Workload, wait_for};

pub(super) const PLAIN: Want = Want::Exclusive {
    is_batched: false,
    is_robust: false,
};

impl Workload {
    fn exclusive(&self, is_batched: bool) -> Want {
        let is_robust = self.mix.is_robust;
        Want::Exclusive {
            is_batched,
            is_robust,
        }
    }

    /// If the lock is poisoned, clears that, as its users would after a look at the state.
    fn recover<T>(&self, path: &str, result: &Result<T>, clear: impl FnOnce() -> Result<()>) {
        if result
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Poisoned)
        {
            let call = self.begin(path, Want::ClearPoison, Limit::Forever);
            call.end(&clear());
        }
    }

    /// Ends the call if it has no guard, and recovers from poison.
    fn guard<T>(
        &self,
        call: &Call<'_>,
        path: &str,
        result: Result<T>,
        clear: impl FnOnce() -> Result<()>,
    ) -> Option<T> {
        if result.is_err() {
            call.end(&result);
            self.recover(path, &result, clear);
        }
        result.ok()
    }

    pub(super) fn count(&self, rng: &mut Rng) {
        let (objects, limit) = (self.objects(), self.any_limit(rng));
        let (counter, want) = (&objects.counter, self.exclusive(self.is_batched));
        let mut call = self.begin(COUNTER, want, limit);
        let result = counter.lock_with(wait_for(limit));
        let Some(mut guard) = self.guard(&call, COUNTER, result, || counter.clear_poison()) else {
            return;
        };
        loop {
            call.granted(&guard.lease());
            call.saw(*guard);
            call.stay(&guard.lease(), rng);
            if self.mix.is_robust && rng.u8(..24) == 0 {
                call.abandon(&mut guard);
                return call.end(&ZkMutexGuard::poison(guard));
            }
            match rng.u8(..8) {
                0 => return call.end(&guard.unlock()),
                1 => {
                    *guard = Value::default();
                    return call.end(&ZkMutexGuard::discard(guard));
                }
                2 | 3 => call.change_or_reset(&call, &mut guard, rng),
                4 | 5 if self.mix.is_sparse => call.change_or_reset(&call, &mut guard, rng),
                _ => {
                    call.change_or_reset(&call, &mut guard, rng);
                    return call.end(&guard.unlock());
                }
            }
            let saved = ZkMutexGuard::save(&mut guard);
            // The next call begins first, so that the lock is never held outside one.
            let next = self.begin(COUNTER, want, Limit::Continued(call.id));
            std::mem::replace(&mut call, next).end(&saved);
            if saved.is_err() {
                return call.end(&ZkMutexGuard::discard(guard));
            }
        }
    }

    pub(super) fn reenter(&self, rng: &mut Rng) {
        let initial = std::cell::Cell::new(Value::default());
        let mut mutex = ZkReentrantMutex::stored(&self.client, COUNTER, initial).unwrap();
        if self.mix.is_robust {
            mutex = mutex.robust();
        }
        let limit = self.any_limit(rng);
        let call = self.begin(COUNTER, self.exclusive(false), limit);
        let result = mutex.lock_with(wait_for(limit));
        let Some(outer) = self.guard(&call, COUNTER, result, || mutex.clear_poison()) else {
            return;
        };
        call.granted(&outer.lease());
        let mut value = outer.get();
        call.saw(value);
        call.stay(&outer.lease(), rng);
        let inner = match mutex.lock() {
            Ok(inner) => inner,
            Err(error) => return call.end(&outer.unlock().and(Err::<(), _>(error))),
        };
        call.change(&mut value);
        inner.set(value);
        drop(inner);
        call.end(&outer.unlock());
    }

    pub(super) fn transfer(&self, rng: &mut Rng) {
        let objects = self.objects();
        let both = ZkMultiLock::new((&objects.other_counter, &objects.counter)).unwrap();
        let calls = [
            self.begin(OTHER_COUNTER, PLAIN, Limit::Part),
            self.begin(COUNTER, self.exclusive(self.is_batched), Limit::Part),
        ];
        let limit = self.any_limit(rng);
        calls.iter().for_each(|call| call.bounded_by(limit));
        let result: Result<()> = both.update(wait_for(limit), |(other, counter)| {
            for (call, guard) in calls.iter().zip([&mut *other, &mut *counter]) {
                call.granted(&guard.lease());
                call.saw(**guard);
            }
            calls[0].change(other);
            calls[1].change_or_reset(&calls[0], counter, rng);
            calls[1].stay(&counter.lease(), rng);
            calls[0].look_at(&other.lease());
            Ok(())
        });
        // Only the second member can be poisoned.
        match &result {
            Err(error) if error.kind() == ErrorKind::Poisoned => calls[0].end(&Ok(())),
            _ => calls[0].end(&result),
        }
        calls[1].end(&result);
        self.recover(COUNTER, &result, || objects.counter.clear_poison());
    }

    pub(super) fn read_or_write(&self, rng: &mut Rng) {
        let (objects, limit) = (self.objects(), self.any_limit(rng));
        let (table, is_robust) = (&objects.table, self.mix.is_robust);
        let shared = Want::Shared { is_robust };
        if rng.bool() {
            let call = self.begin(TABLE, shared, limit);
            let result = table.read_with(wait_for(limit));
            if let Some(guard) = self.guard(&call, TABLE, result, || table.clear_poison()) {
                read(&call, guard, rng);
            }
            return;
        }
        let call = self.begin(TABLE, self.exclusive(false), limit);
        let result = table.write_with(wait_for(limit));
        let Some(mut guard) = self.guard(&call, TABLE, result, || table.clear_poison()) else {
            return;
        };
        call.granted(&guard.lease());
        call.saw(*guard);
        call.stay(&guard.lease(), rng);
        if is_robust && rng.u8(..24) == 0 {
            call.abandon(&mut guard);
            return call.end(&ZkRwLockWriteGuard::poison(guard));
        }
        if rng.u8(..4) > 0 {
            call.change_or_reset(&call, &mut guard, rng);
        }
        if rng.bool() {
            return call.end(&guard.unlock());
        }
        let reader = self.begin(TABLE, shared, Limit::Continued(call.id));
        let result = ZkRwLockWriteGuard::downgrade(guard);
        call.end(&result);
        if let Some(guard) = reader.unless_failed(result) {
            read(&reader, guard, rng);
        }
    }

    pub(super) fn visit(&self, rng: &mut Rng) {
        let (path, limit) = (format!("/places/{}/door", rng.u8(..3)), self.any_limit(rng));
        let mutex = ZkMutex::new(&self.client, &path, ()).unwrap();
        let call = self.begin(&path, PLAIN, limit);
        if let Some(guard) = call.unless_failed(mutex.lock_with(wait_for(limit))) {
            call.granted(&guard.lease());
            call.stay(&guard.lease(), rng);
            call.end(&guard.unlock());
        }
    }

    pub(super) fn take_permits(&self, rng: &mut Rng) {
        let (objects, limit) = (self.objects(), self.any_limit(rng));
        let (wanted, of) = ([1, 1, 1, 2, PERMIT_COUNT][rng.usize(..5)], PERMIT_COUNT);
        let call = self.begin(PERMITS, Want::Permits { wanted, of }, limit);
        let result = objects.permits.acquire_many(wanted, wait_for(limit));
        if let Some(permit) = call.unless_failed(result) {
            call.granted(&permit.lease());
            call.stay(&permit.lease(), rng);
            call.end(&permit.unlock());
        }
    }

    /// There is a new value to make every half timeout.
    pub(super) fn initialise(&self, rng: &mut Rng) {
        let round = 2.0
            * self
                .recorder
                .now()
                .div_duration_f64(self.mix.session_timeout);
        let (path, limit) = (format!("/once/{}", round as u64), self.any_limit(rng));
        let (mut once, is_robust) = (
            ZkOnceLock::new(&self.client, &path).unwrap(),
            self.mix.is_robust,
        );
        if is_robust {
            once = once.robust();
        }
        let call = self.begin(&path, Want::Once { is_robust }, limit);
        let mut wait = wait_for(limit);
        if is_robust && rng.u8(..6) == 0 {
            call.record(What::Accepting { call: call.id });
            wait = wait.accept_poison();
        }
        let mut has_run = false;
        // The error `None` is that of the `init` itself.
        let result = once.get_or_try_init(wait, |lease| {
            let mut value = Value::default();
            has_run = true;
            call.granted(lease);
            call.saw(value);
            call.stay(lease, rng);
            if rng.u8(..3) == 0 {
                call.abandon(&mut value);
                return Err(None);
            }
            call.change(&mut value);
            Ok(value)
        });
        let Some(result) = result.map_or_else(|error| error.map(Err), |it| Some(Ok(it))) else {
            return call.end(&Ok(()));
        };
        if let (Ok(value), false) = (&result, has_run) {
            call.saw(**value);
        }
        call.end(&result);
        self.recover(&path, &result, || once.clear_poison());
    }

    pub(super) fn trespass(&self, rng: &mut Rng) {
        let (path, limit) = ("/forbidden/door", self.any_limit(rng));
        let mutex = ZkMutex::new(&self.client, path, ()).unwrap();
        let call = self.begin(path, Want::Forbidden, limit);
        call.end(&mutex.lock_with(wait_for(limit)));
    }
}

fn read<S>(call: &Call<'_>, guard: ZkRwLockReadGuard<'_, Value, S>, rng: &mut Rng) {
    call.granted(&guard.lease());
    call.saw(*guard);
    call.stay(&guard.lease(), rng);
    call.end(&guard.unlock());
}
