//! The activities that wait for one lock while they hold another, and that hold one past its limit.
//!
//! A wait against the order of the locks always has a deadline, so no call may get `Deadlock`.

use std::time::Duration;

use checker::{Limit, Value, Want, What};
use fastrand::Rng;
use zklock::{Client, Lease, Result, ZkMutex, ZkRwLock, ZkSemaphore};

use super::locks::PLAIN;
use super::record::Call;
use super::{LIMITED, Workload, wait_for};

const PATHS: [&str; 3] = ["/nest/outer", "/nest/middle", "/nest/inner"];
const LIMITED_PERMITS: &str = "/limited-permits";
const SHARED: Want = Want::Shared { is_robust: false };
/// A thread that has waited this long leaves its notes.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Nest {
    outer: ZkRwLock<()>,
    middle: ZkMutex<()>,
    inner: ZkMutex<()>,
}

impl Nest {
    pub(super) fn new(client: &Client, slice: Option<Duration>) -> Nest {
        let mutex = |path| ZkMutex::new(client, path, ()).unwrap();
        let mut middle = mutex(PATHS[1]);
        if let Some(slice) = slice {
            middle = middle.batched(slice);
        }
        Nest {
            outer: ZkRwLock::new(client, PATHS[0], ()).unwrap(),
            middle,
            inner: mutex(PATHS[2]),
        }
    }
}

/// A guard of any kind, as its lease and its `unlock`.
type Hold<'a> = (Lease, Box<dyn FnOnce() -> Result<()> + 'a>);

macro_rules! hold {
    ($result:expr) => {
        $result.map(|guard| -> Hold<'_> { (guard.lease(), Box::new(|| guard.unlock())) })
    };
}

impl Workload {
    /// Each wait lasts only as long as the lease of `tie`, or sometimes that of the lock before.
    pub(super) fn nest(&self, tie: Option<(&Call<'_>, &Lease)>, rng: &mut Rng) {
        let objects = self.objects();
        let mut levels = Vec::from_iter((0..PATHS.len()).filter(|_| rng.u8(..3) > 0));
        let is_backwards = rng.u8(..4) == 0;
        if is_backwards {
            levels.reverse();
        }
        let mut held: Vec<(Call<'_>, Hold<'_>)> = Vec::new();
        for level in levels {
            let limit = if is_backwards {
                Limit::Timeout(PATIENCE.mul_f64(4.0 * rng.f64()))
            } else {
                self.any_limit(rng)
            };
            let want = match level {
                0 if rng.bool() => SHARED,
                1 => Want::Exclusive {
                    is_batched: self.is_batched,
                    is_robust: false,
                },
                _ => PLAIN,
            };
            let call = self.begin(PATHS[level], want, limit);
            let mut wait = wait_for(limit);
            let before = held.last().filter(|_| rng.u8(..4) == 0);
            if let Some((outer, lease)) = tie.or(before.map(|(call, (lease, _))| (call, lease))) {
                call.record(What::Tied {
                    call: call.id,
                    to: outer.id,
                });
                wait = wait.while_held(lease);
            }
            let result = match level {
                0 if want == SHARED => hold!(objects.nest.outer.read_with(wait)),
                0 => hold!(objects.nest.outer.write_with(wait)),
                1 => hold!(objects.nest.middle.lock_with(wait)),
                _ => hold!(objects.nest.inner.lock_with(wait)),
            };
            let Some(hold) = call.unless_failed(result) else {
                break;
            };
            call.granted(&hold.0);
            held.push((call, hold));
        }
        while let Some((call, (lease, unlock))) = held.pop() {
            if rng.u8(..3) == 0 {
                call.stay_for(PATIENCE.mul_f64(1.0 + rng.f64()), &lease);
            }
            call.look_at(&lease);
            call.end(&unlock());
        }
    }

    /// Each call has an object of its own, as a guard past its limit still blocks its object's others.
    pub(super) fn overstay(&self, rng: &mut Rng) {
        let span = self.mix.session_timeout.mul_f64(0.05 + 0.5 * rng.f64());
        let limit = self.any_limit(rng);
        let begin = |path, want| {
            let call = self.begin(path, want, limit);
            call.record(What::Limited {
                call: call.id,
                span,
            });
            call
        };
        let work = |call: &Call<'_>, lease: &Lease, rng: &mut Rng| {
            for _ in 0..rng.u8(..3) {
                call.stay_for(span.mul_f64(1.1 * rng.f64()), lease);
                call.extend(lease);
            }
            match rng.u8(..4) {
                0 => call.stay_for(span + self.mix.session_timeout, lease),
                1 => self.nest(Some((call, lease)), rng),
                _ => call.stay_for(span.mul_f64(1.2 * rng.f64()), lease),
            }
            call.look_at(lease);
        };
        if rng.u8(..4) == 0 {
            let permits = ZkSemaphore::new(&self.client, LIMITED_PERMITS, 1)
                .unwrap()
                .max_hold(span);
            let call = begin(LIMITED_PERMITS, Want::Permits { wanted: 1, of: 1 });
            if let Some(permit) = call.unless_failed(permits.acquire_many(1, wait_for(limit))) {
                call.granted(&permit.lease());
                work(&call, &permit.lease(), rng);
                call.end(&permit.unlock());
            }
            return;
        }
        let lock = ZkRwLock::stored(&self.client, LIMITED, Value::default())
            .unwrap()
            .max_hold(span);
        if rng.u8(..3) == 0 {
            let call = begin(LIMITED, SHARED);
            if let Some(guard) = call.unless_failed(lock.read_with(wait_for(limit))) {
                call.granted(&guard.lease());
                call.saw(*guard);
                work(&call, &guard.lease(), rng);
                call.end(&guard.unlock());
            }
            return;
        }
        let call = begin(LIMITED, PLAIN);
        if let Some(mut guard) = call.unless_failed(lock.write_with(wait_for(limit))) {
            call.granted(&guard.lease());
            call.saw(*guard);
            work(&call, &guard.lease(), rng);
            call.change(&mut guard);
            call.end(&guard.unlock());
        }
    }
}
