//! A lock object's own identity.

use zklock::{Client, ErrorKind, Lease, Result, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore};

use crate::cast::*;
use crate::common::{PATIENCE, eventually};
use crate::stage::mutex;
use crate::support::fails_saying;

type Hold = fn(&Client, &str, &str, &dyn Fn(Lease)) -> Result<()>;

/// Each takes a path and an identity, and runs a section.
const HOLDS: [Hold; 5] = [
    |client, path, name, section| {
        let lock = mutex(client, path).identified_as(name);
        lock.lock().map(|guard| section(guard.lease()))
    },
    |client, path, name, section| {
        let lock = ZkRwLock::new(client, path, ())?.identified_as(name);
        lock.read().map(|guard| section(guard.lease()))
    },
    |client, path, name, section| {
        let lock = ZkRwLock::new(client, path, ())?.identified_as(name);
        lock.write().map(|guard| section(guard.lease()))
    },
    |client, path, name, section| {
        let lock = ZkRwLock::new(client, path, ())?.identified_as(name);
        ZkRwLockWriteGuard::downgrade(lock.write()?).map(|guard| section(guard.lease()))
    },
    |client, path, name, section| {
        let semaphore = ZkSemaphore::new(client, path, 1)?.identified_as(name);
        semaphore.acquire().map(|permit| section(permit.lease()))
    },
];

pub fn identities(contenders: &[zklock::Contender]) -> Vec<&str> {
    contenders.iter().map(|it| &*it.identity).collect()
}

#[test]
fn it_shows_in_place_of_the_clients_and_returns_after_a_request_to_release() {
    const NAME: &str = "zoë.example:8080";
    on_each_site(|site| {
        let (client, operator) = (site.client(), site.client());
        for (hold, path) in HOLDS.into_iter().zip(&paths::<5>()) {
            let is_shown = || identities(&operator.contenders(path).unwrap()) == [NAME];
            let section = |lease: Lease| {
                eventually("the identity shows", is_shown);
                let holder = &operator.contenders(path).unwrap()[0];
                assert!(operator.request_release(path, holder).unwrap());
                lease.release_requested().recv_timeout(PATIENCE).unwrap();
                eventually("the identity is back", is_shown);
            };
            hold(&client, path, NAME, &section).unwrap();
        }
    });
}

#[test]
fn one_that_is_too_long_or_reserved_is_refused() {
    on_each_site(|site| {
        let (client, longest) = (site.client(), "x".repeat(4096));
        let too_long = format!("{longest}x");
        for (hold, path) in HOLDS.into_iter().zip(&paths::<5>()) {
            for (name, cause) in [
                (&*too_long, "4096"),
                ("__REVOKE__", "reserved"),
                ("__EVICT__", "reserved"),
            ] {
                let refused = hold(&client, path, name, &|_| panic!("it entered"));
                fails_saying(refused, ErrorKind::InvalidInput, &[path, cause]);
            }
            hold(&client, path, &longest, &|lease| assert!(lease.is_held())).unwrap();
        }
    });
}
