//! The uses of the library that the shared workload lacks, on locks of their own.

use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Duration;

use checker::{Failure, Limit, Value, Want};
use fastrand::Rng;
use zklock::{
    Client, Error, ErrorKind, Result, Stored, Wait, ZkBarrier, ZkCondvar, ZkMultiLock, ZkMutex,
    ZkMutexGuard, ZkOnceLock, ZkRwLock, ZkSemaphore,
};

use super::call::{Call, PLAIN, POLL, failure};
use crate::history::Journal;
use crate::plan::{CONDITIONS, SESSION_TIMEOUT};
use crate::workload::Recorder;

/// A local mutex, which `zklock run` takes too.
pub const DOOR: &str = "/door";
/// A robust, stored mutex.
const LEDGER: &str = "/ledger";
/// The stored mutex of a condvar.
const MONITOR: &str = "/monitor";
const SEATS: &str = "/seats";
const GATE: &str = "/gate";
const SHELF: &str = "/shelf";
const MEETING: &str = "/meeting";
const PARTIES: usize = 3;
const SEAT_COUNT: usize = 2;

const ROBUST: Want = Want::Exclusive {
    is_batched: false,
    is_robust: true,
};
const BATCHED: Want = Want::Exclusive {
    is_batched: true,
    is_robust: false,
};
/// Nobody records a write of this, so the checker refuses a history in which it lands.
const NEVER_WRITTEN: Value = Value {
    count: u64::MAX,
    id: 0,
};

pub struct Extras {
    client: Client,
    journal: Journal,
    door: ZkMutex<()>,
    ledger: ZkMutex<Value, Stored>,
    monitor: ZkMutex<Value, Stored>,
    changed: ZkCondvar,
    seats: ZkSemaphore,
    gate: ZkMutex<()>,
    shelf: ZkRwLock<()>,
    meeting: ZkBarrier,
}

impl Extras {
    pub fn new(client: &Client, journal: &Journal) -> Extras {
        let stored = |path| ZkMutex::stored(client, path, Value::default()).unwrap();
        Extras {
            client: client.clone(),
            journal: journal.clone(),
            door: ZkMutex::new(client, DOOR, ())
                .unwrap()
                .batched(CONDITIONS.slice),
            ledger: stored(LEDGER).robust(),
            monitor: stored(MONITOR),
            changed: ZkCondvar::new(client, "/monitor-changed").unwrap(),
            seats: ZkSemaphore::new(client, SEATS, SEAT_COUNT).unwrap(),
            gate: ZkMutex::new(client, GATE, ()).unwrap(),
            shelf: ZkRwLock::new(client, SHELF, ()).unwrap(),
            meeting: ZkBarrier::new(client, MEETING, PARTIES).unwrap(),
        }
    }

    /// Does one thing, and rests a little.
    pub fn round(&self, rng: &mut Rng) {
        match rng.u8(..9) {
            0 => (0..3).for_each(|_| self.pass_the_door(rng)),
            1 => self.write_or_panic(rng),
            2 => self.update(rng),
            3 => self.fail_a_transaction(),
            4 => self.lock_several(rng),
            5 => self.write_and_sleep(rng),
            6 => self.notify_under_the_lock(rng),
            7 => self.meet(rng),
            _ => self.initialise_and_get(),
        }
        thread::sleep(Duration::from_millis(rng.u64(..600)));
    }

    fn begin(&self, path: &str, want: Want, limit: Limit) -> Call<'_> {
        Call::begin(&self.journal, path, want, limit)
    }

    fn pass_the_door(&self, rng: &mut Rng) {
        let call = self.begin(DOOR, BATCHED, Limit::Forever);
        let Some(guard) = call.unless_failed(self.door.lock()) else {
            return;
        };
        let lease = guard.lease();
        call.granted(&lease);
        if rng.u8(..25) == 0 {
            panic_under(&call, guard);
            call.end(&self.door.clear_poison());
        } else {
            call.end(&guard.unlock());
        }
        assert!(!lease.is_held(), "a lease has outlived its guard");
    }

    /// If the ledger is poisoned, clears that.
    fn recover<T>(&self, result: &Result<T>) {
        if result
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::Poisoned)
        {
            let call = self.begin(LEDGER, Want::ClearPoison, Limit::Forever);
            call.end(&self.ledger.clear_poison());
        }
    }

    fn lock_the_ledger(&self) -> Option<(Call<'_>, ZkMutexGuard<'_, Value, Stored>)> {
        let call = self.begin(LEDGER, ROBUST, Limit::Forever);
        let result = self.ledger.lock();
        let Ok(guard) = result else {
            call.end(&result);
            self.recover(&result);
            return None;
        };
        call.granted(&guard.lease());
        call.saw(*guard);
        Some((call, guard))
    }

    fn write_or_panic(&self, rng: &mut Rng) {
        let Some((call, mut guard)) = self.lock_the_ledger() else {
            return;
        };
        let lease = guard.lease();
        call.stay(&lease, rng);
        if rng.u8(..8) == 0 {
            *guard = NEVER_WRITTEN;
            panic_under(&call, guard);
            call.end_with(Ok(false));
        } else {
            call.change(&mut guard);
            call.end(&guard.unlock());
        }
        assert!(!lease.is_held(), "a lease has outlived its guard");
    }

    /// Proves its lease all through a fault, so that one which outlives its session shows.
    pub fn hold_while(&self, goes_on: impl Fn() -> bool) {
        let call = self.begin(MONITOR, PLAIN, Limit::Forever);
        let Some(mut guard) = call.unless_failed(self.monitor.lock()) else {
            return;
        };
        let lease = guard.lease();
        call.granted(&lease);
        while goes_on() {
            thread::sleep(POLL);
            call.prove(|| lease.is_held());
        }
        call.change(&mut guard);
        call.end(&guard.unlock());
    }

    /// The process is about to be killed, and the next holder must then find poison.
    pub fn hold_for_good(&self) {
        if let Some((call, guard)) = self.lock_the_ledger() {
            call.abandon();
            std::mem::forget(guard);
        }
    }

    fn update(&self, rng: &mut Rng) {
        let (call, fails) = (self.begin(LEDGER, ROBUST, Limit::Forever), rng.u8(..4) == 0);
        let result = self.ledger.update(Wait::forever(), |value| {
            if fails {
                call.saw(std::mem::replace(value, NEVER_WRITTEN));
                return Err(None);
            }
            call.change(value);
            Ok(())
        });
        let result = unless_on_purpose(result);
        call.end(&result);
        self.recover(&result);
    }

    /// A multi-lock's `update` whose closure fails writes none of its members.
    fn fail_a_transaction(&self) {
        let both = ZkMultiLock::new((&self.ledger, &self.monitor)).unwrap();
        let calls = [
            self.begin(LEDGER, ROBUST, Limit::Part),
            self.begin(MONITOR, PLAIN, Limit::Part),
        ];
        let result = unless_on_purpose(both.update(Wait::forever(), |(ledger, monitor)| {
            calls[0].saw(std::mem::replace(ledger, NEVER_WRITTEN));
            calls[1].saw(std::mem::replace(monitor, NEVER_WRITTEN));
            Err(None)
        }));
        calls[0].end(&result);
        // Only the ledger can be poisoned.
        match &result {
            Err(error) if error.kind() == ErrorKind::Poisoned => calls[1].end_with(Ok(false)),
            _ => calls[1].end(&result),
        }
        self.recover(&result);
    }

    /// Names members of three kinds in either order, which would deadlock if they were locked as named.
    fn lock_several(&self, rng: &mut Rng) {
        let (seats, gate, shelf) = (&self.seats, &self.gate, self.shelf.reader());
        let calls = [
            self.begin(
                SEATS,
                Want::Permits {
                    wanted: 1,
                    of: SEAT_COUNT,
                },
                Limit::Part,
            ),
            self.begin(GATE, PLAIN, Limit::Part),
            self.begin(SHELF, Want::Shared { is_robust: false }, Limit::Part),
        ];
        let (forwards, backwards);
        let result = if rng.bool() {
            forwards = ZkMultiLock::new((seats, gate, shelf)).unwrap();
            forwards.lock()
        } else {
            backwards = ZkMultiLock::new((shelf, gate, seats)).unwrap();
            backwards
                .lock()
                .map(|(shelf, gate, seat)| (seat, gate, shelf))
        };
        let Ok((seat, gate, shelf)) = result else {
            return calls.iter().for_each(|call| call.end(&result));
        };
        let leases = [seat.lease(), gate.lease(), shelf.lease()];
        calls
            .iter()
            .zip(&leases)
            .for_each(|(call, lease)| call.granted(lease));
        calls[1].stay(&leases[1], rng);
        calls[0].end(&seat.unlock());
        calls[1].end(&gate.unlock());
        calls[2].end(&shelf.unlock());
    }

    /// The wait has a change to write before it sleeps.
    fn write_and_sleep(&self, rng: &mut Rng) {
        let call = self.begin(MONITOR, PLAIN, Limit::Forever);
        let Some(mut guard) = call.unless_failed(self.monitor.lock()) else {
            return;
        };
        call.granted(&guard.lease());
        let (before, timeout) = (*guard, SESSION_TIMEOUT.mul_f64(rng.f64()));
        call.change(&mut guard);
        let relock = self.begin(MONITOR, PLAIN, Limit::Part);
        let sleep = self.begin(MONITOR, Want::Sleep, Limit::Timeout(timeout));
        sleep.saw(before);
        let result = self.changed.wait_timeout(guard, timeout);
        let is_woken = result.as_ref().map(|(_, wait)| !wait.timed_out());
        sleep.end_with(is_woken.map_err(failure));
        // An error may have come before the write or after it.
        call.end_with(is_woken.map(|_| false).map_err(|_| Failure::UnknownOutcome));
        if let Some((guard, _)) = relock.unless_failed(result) {
            relock.granted(&guard.lease());
            relock.saw(*guard);
            relock.end(&guard.unlock());
        }
    }

    fn notify_under_the_lock(&self, rng: &mut Rng) {
        let call = self.begin(MONITOR, PLAIN, Limit::Forever);
        let Some(mut guard) = call.unless_failed(self.monitor.lock()) else {
            return;
        };
        call.granted(&guard.lease());
        let is_all = rng.bool();
        let notify = self.begin(MONITOR, Want::Notify { is_all }, Limit::Forever);
        notify.saw(*guard);
        notify.end(&if is_all {
            self.changed.notify_all()
        } else {
            self.changed.notify_one()
        });
        call.change(&mut guard);
        call.end(&guard.unlock());
    }

    /// More parties than two, so that a group can be partly there.
    fn meet(&self, rng: &mut Rng) {
        let timeout = SESSION_TIMEOUT.mul_f64(rng.f64());
        let call = self.begin(
            MEETING,
            Want::Meet { parties: PARTIES },
            Limit::Timeout(timeout),
        );
        let result = self.meeting.wait_with(Wait::timeout(timeout));
        call.end_with(result.as_ref().map(|it| it.is_leader()).map_err(failure));
    }

    /// Races for this second's cell, and reads the last one without its lock.
    fn initialise_and_get(&self) {
        let second = self.journal.now().as_secs() + 1;
        let [earlier, path] = [second - 1, second].map(|it| format!("/first/{it}"));
        let open = |path| ZkOnceLock::<Value>::new(&self.client, path).unwrap();
        let (once, call) = (
            open(&path),
            self.begin(&path, Want::Once { is_robust: false }, Limit::Forever),
        );
        let result = once.get_or_init(|| {
            let mut value = Value::default();
            call.change(&mut value);
            value
        });
        if let Some(&&value) = result.as_ref().ok().filter(|it| it.id != call.id) {
            call.saw(value);
        }
        call.end(&result);

        let (once, call) = (
            open(&earlier),
            self.begin(&earlier, Want::Look, Limit::Forever),
        );
        let result = once.get();
        if let Ok(value) = result {
            call.saw(value.copied().unwrap_or_default());
        }
        call.end(&result);
    }

    pub fn read_every_value(&self) {
        for mutex in [&self.ledger, &self.monitor] {
            let call = self.begin(mutex.path(), Want::Look, Limit::Forever);
            let result = mutex.peek();
            if let Ok(value) = result {
                call.saw(value);
            }
            call.end(&result);
        }
    }
}

/// `Err(None)` is the failure of a closure on purpose.
fn unless_on_purpose(result: Result<(), Option<Error>>) -> Result<()> {
    result.err().flatten().map_or(Ok(()), Err)
}

/// Drops the guard in a panic, which `resume_unwind` keeps from the panic hook.
fn panic_under<G>(call: &Call<'_>, guard: G) {
    call.abandon();
    let unwound = panic::catch_unwind(AssertUnwindSafe(move || {
        let _guard = guard;
        panic::resume_unwind(Box::new("on purpose"))
    }));
    assert!(unwound.is_err());
}
