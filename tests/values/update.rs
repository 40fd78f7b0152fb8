//! `update` on one lock.

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};

use zklock::{Cancel, ErrorKind, Wait};

use crate::common::{observer, server};
use crate::subject::each_flavour;
use crate::support::*;

type Failure = Box<dyn Error>;

#[test]
fn ok_is_durable_and_returns_what_the_closure_did() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, vec![1]);
        let popped = lock.change(|list| {
            list.insert(0, 2);
            list.pop()
        });
        assert_eq!(popped.unwrap(), Some(1));
        assert_eq!(stored_text(path).unwrap(), "[2]");
        await_nodes(path, 0);
        assert_eq!(observer().children(path), ["_value"]);
        let stat = observer().stat(&format!("{path}/_value")).unwrap();
        assert_eq!((stat.version, stat.ephemeral_owner), (0, 0));
    });
}

#[test]
fn an_error_writes_nothing_and_poisons_nobody() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 1);
        for stored in [None, Some("1")] {
            let outcome = lock.update(patiently(), |value| -> Result<(), Failure> {
                *value = 2;
                *value = "two".parse()?;
                Ok(())
            });
            assert!(outcome.unwrap_err().is::<std::num::ParseIntError>());
            assert_eq!(stored_text(path).as_deref(), stored);
            assert_eq!(*lock.lock().unwrap(), 1);
            assert_eq!(*flavour.open(path, 1).lock().unwrap(), 1);
            lock.set(1);
        }
    });
}

#[test]
fn a_panic_writes_nothing_and_poisons() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        lock.set(1);
        let caught = panic::catch_unwind(AssertUnwindSafe(|| {
            lock.change(|value| {
                *value = 2;
                panic::resume_unwind(Box::new(()))
            })
        }));
        assert!(caught.is_err());
        assert_eq!(stored_text(path).unwrap(), "1");
        fails(lock.change(|_| unreachable!()), ErrorKind::Poisoned);
        let elsewhere = flavour.open(path, 0).change(|_| ());
        assert_eq!(elsewhere.is_err(), flavour.is_robust());

        let repaired = lock.update(patiently().accept_poison(), |value| {
            *value += 10;
            Ok::<_, zklock::Error>(*value)
        });
        assert_eq!(repaired.unwrap(), 11);
    });
}

#[test]
fn a_wait_that_ends_never_runs_the_closure() {
    each_flavour(|flavour, path| {
        let (holder, lock) = (flavour.open(path, 0), flavour.open(path, 0));
        let _guard = holder.lock().unwrap();
        let cancel = Cancel::new();
        cancel.cancel();
        for (wait, kind) in [
            (Wait::timeout(BRIEF), ErrorKind::TimedOut),
            (Wait::no_wait(), ErrorKind::WouldBlock),
            (Wait::forever().cancel_on(&cancel), ErrorKind::Cancelled),
        ] {
            fails::<()>(lock.update(wait, |_| unreachable!()), kind);
        }
    });
}

#[test]
fn the_deadline_limits_the_wait_and_not_the_write() {
    each_flavour(|flavour, path| {
        let (lock, cancel) = (flavour.open(path, 0), Cancel::new());
        let outcome = lock.update(patiently().cancel_on(&cancel), |value| {
            cancel.cancel();
            *value = 1;
            Ok::<_, zklock::Error>(())
        });
        outcome.unwrap();
        assert_eq!(stored_text(path).unwrap(), "1");
    });
}

#[test]
fn an_unchanged_value_is_not_written_again() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        lock.set(1);
        let written = last_write(path);
        lock.set(1);
        assert_eq!(last_write(path), written);
    });
}

#[test]
fn a_holder_whose_node_is_gone_writes_nothing() {
    each_flavour(|flavour, path| {
        let outcome = flavour.open(path, 0).change(|value| {
            assert!(observer().delete(&nodes(path)[0]));
            *value = 1;
        });
        fails(outcome, ErrorKind::Lost);
        assert_eq!(stored_text(path), None);
    });
}

#[test]
fn a_value_that_cannot_be_stored_is_an_error_and_no_poison() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 1.5);
        fails(
            lock.change(|value| *value = f64::NAN),
            ErrorKind::InvalidInput,
        );
        assert_eq!(*lock.lock().unwrap(), 1.5);
        assert_eq!(*flavour.open(path, 1.5).lock().unwrap(), 1.5);
    });
}

#[test]
fn no_increment_is_lost_among_threads_and_clients() {
    each_flavour(|flavour, path| {
        let clients = [(); 2].map(|()| flavour.client(server().address()));
        let locks = clients
            .each_ref()
            .map(|client| flavour.open_on(client, path, 0));
        in_parallel(4, |thread| {
            for round in 0..10 {
                let outcome = locks[thread % 2].update(patiently(), |value| {
                    *value += 1;
                    if round % 2 == 0 { Ok(()) } else { Err(None) }
                });
                assert!(matches!(outcome, Ok(()) | Err(None::<zklock::Error>)));
            }
        });
        assert_eq!(stored_text(path).unwrap(), "20");
    });
}
