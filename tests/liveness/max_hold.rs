//! A holder that hangs loses its lock, though its heartbeats go on.

use std::thread;
use std::time::{Duration, Instant};

use zklock::{
    Client, End, ErrorKind, Lease, Result, Wait, ZkMultiLock, ZkMutex, ZkRwLock,
    ZkRwLockWriteGuard, ZkSemaphore,
};

use crate::cast::*;
use crate::common::PATIENCE;
use crate::stage::{GLANCE, each, mutex};
use crate::support::{fails, fails_saying, patiently};

/// For a holder that does nothing.
const BRIEF: Duration = Duration::from_millis(500);
/// For a holder that must act in time, on a loaded machine.
const AMPLE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Mutex,
    Batch,
    Reader,
    Writer,
    Downgraded,
    Permit,
    MultiLock,
}

impl Kind {
    /// Runs `section` under the lock, and returns what the unlock does.
    fn hold(
        self,
        client: &Client,
        path: &str,
        limit: Duration,
        section: impl FnOnce(Lease),
    ) -> Result<()> {
        let mutex = mutex(client, path).max_hold(limit);
        let rwlock = ZkRwLock::new(client, path, ())?.max_hold(limit);
        macro_rules! under {
            ($guard:expr) => {{
                let guard = $guard?;
                section(guard.lease());
                guard.unlock()
            }};
        }
        match self {
            Kind::Mutex => under!(mutex.lock()),
            Kind::Batch => {
                let batch = mutex.batched(Duration::from_millis(20));
                under!(batch.lock())
            }
            Kind::Reader => under!(rwlock.read()),
            Kind::Writer => under!(rwlock.write()),
            Kind::Downgraded => under!(ZkRwLockWriteGuard::downgrade(rwlock.write()?)),
            Kind::Permit => under!(ZkSemaphore::new(client, path, 1)?.max_hold(limit).acquire()),
            Kind::MultiLock => {
                let all =
                    ZkMultiLock::new((mutex, ZkMutex::new(client, &format!("{path}-2"), ())?))?;
                let (first, _second) = all.lock()?;
                under!(Result::<_>::Ok(first))
            }
        }
    }

    /// Enters as a rival, and sees that the holder was told before that.
    fn overtake(self, rival: &Client, path: &str, lease: &Lease) {
        let (ended, semaphore) = (lease.ended(), ZkSemaphore::new(rival, path, 1).unwrap());
        let told = match self {
            Kind::Permit => semaphore
                .acquire_with(patiently())
                .map(|_| ended.try_recv()),
            _ => mutex(rival, path)
                .lock_with(patiently())
                .map(|_| ended.try_recv()),
        };
        assert_eq!(told.unwrap(), Ok(End::Lost));
    }
}

fn on_each_kind(test: fn(&Site, Kind, &str)) {
    use Kind::*;
    let kinds = [Mutex, Batch, Reader, Writer, Downgraded, Permit, MultiLock];
    each(kinds, move |kind| {
        on_each_site(move |site| test(site, kind, &paths::<1>()[0]));
    });
}

#[test]
fn the_lease_ends_and_then_a_rival_enters_though_the_guard_lives() {
    on_each_kind(|site, kind, path| {
        let (client, rival, started) = (site.client(), site.client(), Instant::now());
        let unlocked = kind.hold(&client, path, AMPLE, |lease| {
            kind.overtake(&rival, path, &lease);
            assert!(started.elapsed() >= AMPLE);
            fails(lease.extend(), ErrorKind::Lost);
            assert!(!lease.is_held());
        });
        fails(unlocked, ErrorKind::Lost);
    });
}

#[test]
fn extend_starts_the_time_again() {
    on_each_kind(|site, kind, path| {
        let unlocked = kind.hold(&site.client(), path, AMPLE, |lease| {
            let (started, mut extended) = (Instant::now(), Instant::now());
            while started.elapsed() < AMPLE + GLANCE {
                thread::sleep(AMPLE / 20);
                extended = Instant::now();
                lease.extend().unwrap();
            }
            assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
            assert!(extended.elapsed() >= AMPLE);
        });
        fails(unlocked, ErrorKind::Lost);
    });
}

#[test]
fn zero_is_refused_and_the_longest_limit_never_ends() {
    on_each_kind(|site, kind, path| {
        let client = site.client();
        let refused = kind.hold(&client, path, Duration::ZERO, |_| panic!("it entered"));
        fails_saying(refused, ErrorKind::InvalidInput, &["max_hold"]);
        let unlocked = kind.hold(&client, path, Duration::MAX, |lease| {
            lease.extend().unwrap();
            assert!(lease.ended().recv_timeout(GLANCE).is_err());
        });
        unlocked.unwrap();
    });
}

#[test]
fn without_a_limit_extend_only_tells_whether_the_lease_lasts() {
    on_each_site(|site| {
        let lock = mutex(&site.client(), &paths::<1>()[0]);
        let guard = lock.lock().unwrap();
        let lease = guard.lease();
        lease.extend().unwrap();
        guard.unlock().unwrap();
        fails_saying(lease.extend(), ErrorKind::Lost, &["released"]);
    });
}

#[test]
fn a_robust_holder_that_overstays_writes_nothing_and_poisons_the_lock() {
    on_each_site(|site| {
        let [path] = &paths();
        let open = || ZkMutex::stored(&site.client(), path, 0).unwrap().robust();
        let (ours, rival) = (open().max_hold(BRIEF).identified_as("sleeper"), open());
        let mut guard = ours.lock().unwrap();
        *guard = 1;
        fails_saying(
            rival.lock_with(patiently()),
            ErrorKind::Poisoned,
            &["sleeper"],
        );
        fails(guard.unlock(), ErrorKind::Lost);
        assert_eq!(*rival.lock_with(patiently().accept_poison()).unwrap(), 0);
    });
}

#[test]
fn a_multi_locks_time_starts_when_it_has_all_its_members() {
    on_each_site(|site| {
        let (client, [a, b, c]) = (site.client(), &paths());
        let permits = ZkSemaphore::new(&client, b, 1).unwrap().max_hold(AMPLE);
        let all = ZkMultiLock::new((
            mutex(&client, a).max_hold(AMPLE),
            permits,
            mutex(&client, c),
        ))
        .unwrap();
        let obstacle = mutex(&site.client(), c);
        let guard = obstacle.lock().unwrap();
        let member = |cue: &Cue| {
            let started = Instant::now();
            let (first, permit, _last) = all.lock_with(cue.all_hold())?;
            for lease in [first.lease(), permit.lease()] {
                assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
                assert!(started.elapsed() >= AMPLE / 2 + AMPLE);
            }
            Ok(())
        };
        let outcomes = play(&[&member], |_| {
            await_contenders(&client, c, 2);
            thread::sleep(AMPLE / 2);
            drop(guard);
        });
        assert!(outcomes[0].is_ok(), "{outcomes:?}");
    });
}

#[test]
fn each_section_of_a_batch_has_its_own_time() {
    on_each_site(|site| {
        let lock = mutex(&site.client(), &paths::<1>()[0]);
        let lock = lock.batched(PATIENCE).max_hold(AMPLE);
        let token = lock.lock().unwrap().lease().token().unwrap();
        thread::sleep(AMPLE + GLANCE);
        let guard = lock.lock_with(Wait::timeout(PATIENCE)).unwrap();
        assert_eq!(guard.lease().token().unwrap(), token);
        assert_eq!(guard.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
    });
}
