//! Threads of two clients use a primitive at random while the network keeps failing. Sessions end
//! only by their timeout, so the leases must never allow too many holders.

use parking_lot::Mutex;

use super::*;
use crate::{Lease, ZkMultiLock, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore};

/// How much of a primitive there is. An exclusive holder takes it all.
const ALL: usize = 6;

/// Every lease so far, each with the share that it takes.
#[derive(Default)]
struct Holders(Mutex<Vec<(Lease, usize)>>);

impl Holders {
    /// Checks that there is room for a new holder, and has it work a while.
    fn stay(&self, lease: Lease, share: usize) {
        let mut holders = self.0.lock();
        holders.push((lease, share));
        // A lease never comes back, so those that remain were all held at once.
        holders.retain(|(lease, _)| lease.is_held());
        let taken: usize = holders.iter().map(|(_, share)| share).sum();
        assert!(taken <= ALL, "too many holders: {:?}", *holders);
        drop(holders);
        pause();
    }
}

/// Some steps or some whole legs, so that events often fall on the same instant.
fn pause() {
    if sim::pick(2) == 0 {
        thread::sleep(LEG * sim::pick(6) as u32);
    }
    sim::dawdle(200);
}

fn any_wait() -> Wait {
    match sim::pick(6) {
        0 => Wait::no_wait(),
        1 => Wait::timeout(LEG * sim::pick(12) as u32),
        2 => fickle(600),
        _ => patient(),
    }
}

fn strike(route: Route) {
    [Route::cut, Route::refuse, Route::silence][sim::pick(3)](route);
    match sim::pick(8) {
        0 => thread::sleep(SESSION / 5 * (4 + sim::pick(3) as u32)),
        _ => pause(),
    }
    route.mend();
}

/// Two threads of each client share what `open` makes, and run `round` on it three times each.
fn storm<T: Send + Sync + 'static>(
    clients: [&Client; 2],
    open: impl Fn(&Client) -> T,
    round: fn(&T, &Holders) -> Result<()>,
) {
    use ErrorKind::{Cancelled, Lost, TimedOut, Unavailable, UnknownOutcome, WouldBlock};
    let (holders, mut threads) = (Arc::<Holders>::default(), Vec::new());
    for client in clients {
        let (route, shared) = (Route::of(client), Arc::new(open(client)));
        route.set_latency(LEG * sim::pick(2) as u32);
        for (shared, holders) in [(); 2].map(|()| (shared.clone(), holders.clone())) {
            threads.push(thread::spawn(move || {
                for _ in 0..3 {
                    match kind(round(&shared, &holders)) {
                        Ok(()) | Err(Cancelled | TimedOut | WouldBlock) => pause(),
                        Err(Lost | Unavailable | UnknownOutcome) => {}
                        Err(kind) => panic!("{kind:?}"),
                    }
                }
            }));
        }
        threads.push(thread::spawn(move || {
            for _ in 0..sim::pick(4) {
                (0..sim::pick(5)).for_each(|_| pause());
                strike(route);
            }
        }));
    }
    threads.into_iter().for_each(|it| it.join().unwrap());
    // Long enough to reconnect, and to delete what is left.
    thread::sleep(SECOND * 2);
}

#[test]
fn a_mutex_has_one_holder() {
    explore(|a, b| {
        let open = |client: &Client| ZkMutex::new(client, "/lock", ()).unwrap().robust();
        storm([a, b], open, |mutex, holders| {
            let guard = mutex.lock_with(any_wait().accept_poison())?;
            holders.stay(guard.lease(), ALL);
            guard.unlock()
        });
    });
}

#[test]
fn a_writer_is_alone_until_it_downgrades() {
    explore(|a, b| {
        let open = |client: &Client| ZkRwLock::new(client, "/lock", ()).unwrap();
        storm([a, b], open, |lock, holders| {
            let reader = match sim::pick(3) {
                0 => lock.read_with(any_wait())?,
                choice => {
                    let writer = lock.write_with(any_wait())?;
                    holders.stay(writer.lease(), ALL);
                    if choice == 1 {
                        return writer.unlock();
                    }
                    ZkRwLockWriteGuard::downgrade(writer)?
                }
            };
            holders.stay(reader.lease(), 1);
            reader.unlock()
        });
    });
}

#[test]
fn a_semaphore_gives_out_no_more_than_its_permits() {
    explore(|a, b| {
        let open = |client: &Client| ZkSemaphore::new(client, "/permits", 2).unwrap();
        storm([a, b], open, |semaphore, holders| {
            let wanted = 1 + sim::pick(2);
            let permit = semaphore.acquire_many(wanted, any_wait())?;
            holders.stay(permit.lease(), ALL / 2 * wanted);
            permit.unlock()
        });
    });
}

#[test]
fn a_stored_value_has_each_acknowledged_write_once_and_no_refused_one() {
    explore(|a, b| {
        let outcomes = Arc::new(Mutex::new(Vec::new()));
        let log = |client: &Client| ZkMutex::stored(client, "/log", Vec::new()).unwrap();
        let open = |client: &Client| match sim::pick(2) {
            0 => (log(client), outcomes.clone()),
            _ => (log(client).batched(LEG * 5), outcomes.clone()),
        };
        storm([a, b], open, |(log, outcomes), holders| {
            let (mut guard, entry) = (log.lock_with(any_wait())?, sim::pick(usize::MAX));
            guard.push(entry);
            holders.stay(guard.lease(), ALL);
            let outcome = kind(guard.unlock());
            outcomes.lock().push((entry, outcome));
            Ok(())
        });
        let stored = log(a).peek().unwrap();
        for (entry, outcome) in outcomes.lock().iter() {
            match (outcome, stored.iter().filter(|it| *it == entry).count()) {
                (Ok(()), 1) | (Err(ErrorKind::Lost), 0) => {}
                (Err(ErrorKind::UnknownOutcome), 0 | 1) => {}
                lie => panic!("the result, and how often it was stored: {lie:?}"),
            }
        }
    });
}

#[test]
fn an_update_of_two_values_changes_both_or_neither() {
    explore(|a, b| {
        let open = |client: &Client| {
            ["/left", "/right"].map(|path| ZkMutex::stored(client, path, 0).unwrap())
        };
        storm([a, b], open, |[left, right], holders| {
            ZkMultiLock::new((left, right))?.update(any_wait(), |(left, right)| {
                assert_eq!(**left, **right);
                holders.stay(left.lease(), ALL);
                (**left, **right) = (**left + 1, **right + 1);
                Ok(())
            })
        });
        let [left, right] = open(a).map(|it| it.peek().unwrap());
        assert_eq!(left, right);
    });
}
