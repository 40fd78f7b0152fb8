//! What a guard writes: `save`, `discard`, and a value equal to the initial one.

use zklock::{ErrorKind, Wait};

use crate::common::observer;
use crate::subject::each_flavour;
use crate::support::*;

#[test]
fn save_is_durable_and_keeps_the_lock() {
    each_flavour(|flavour, path| {
        let (lock, rival) = (flavour.open(path, 0), flavour.open(path, 0));
        let mut guard = lock.lock().unwrap();
        let token = guard.lease().token().unwrap();
        for value in [1, 2] {
            *guard = value;
            guard.save().unwrap();
            assert_eq!(stored_text(path).unwrap(), value.to_string());
            fails(rival.lock_with(Wait::no_wait()), ErrorKind::WouldBlock);
        }
        assert_eq!(guard.lease().token().unwrap(), token);
        assert_eq!(
            observer().exists(&format!("{path}/_poison")),
            flavour.is_robust()
        );

        let written = last_write(path);
        guard.save().unwrap();
        guard.unlock().unwrap();
        assert_eq!(*rival.lock().unwrap(), 2);
        assert_eq!(last_write(path), written);
    });
}

#[test]
fn going_back_to_the_loaded_value_after_a_save_is_a_change() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        lock.set(1);
        let mut guard = lock.lock().unwrap();
        *guard = 2;
        guard.save().unwrap();
        *guard = 1;
        guard.unlock().unwrap();
        assert_eq!(stored_text(path).unwrap(), "1");
    });
}

#[test]
fn a_panic_keeps_what_was_saved_and_nothing_after_it() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        panic_holding(|| {
            let mut guard = lock.lock().unwrap();
            *guard = 1;
            guard.save().unwrap();
            *guard = 2;
            guard
        });
        fails(lock.lock(), ErrorKind::Poisoned);
        assert_eq!(*lock.lock_with(patiently().accept_poison()).unwrap(), 1);
    });
}

#[test]
fn a_refused_save_leaves_the_guard_usable() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0.5);
        let mut guard = lock.lock().unwrap();
        *guard = f64::NAN;
        fails(guard.save(), ErrorKind::InvalidInput);
        assert!(guard.lease().is_held());
        *guard = 1.5;
        guard.unlock().unwrap();
        assert_eq!(*flavour.open(path, 0.5).lock().unwrap(), 1.5);
    });
}

#[test]
fn a_holder_whose_node_is_gone_cannot_save() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        let mut guard = lock.lock().unwrap();
        assert!(observer().delete(&nodes(path)[0]));
        *guard = 1;
        fails(guard.save(), ErrorKind::Lost);
        fails(guard.discard(), ErrorKind::Lost);
        assert_eq!(stored_text(path), None);
    });
}

#[test]
fn discard_releases_with_nothing_more_written_and_no_poison() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        let mut guard = lock.lock().unwrap();
        *guard = 5;
        guard.discard().unwrap();
        assert_eq!(stored_text(path), None);

        let mut guard = lock.lock().unwrap();
        let lease = guard.lease();
        *guard += 1;
        guard.save().unwrap();
        *guard += 1;
        guard.discard().unwrap();
        assert!(!lease.is_held());
        assert_eq!(*lock.lock().unwrap(), 1);
        assert_eq!(*flavour.open(path, 0).lock().unwrap(), 1);
    });
}

#[test]
fn assigning_the_initial_value_stores_it() {
    each_flavour(|flavour, root| {
        for way in ["unlock", "drop", "save", "update"] {
            let path = format!("{root}/{way}");
            let lock = flavour.open(&path, 0);
            let assigned = || {
                let mut guard = lock.lock().unwrap();
                *guard = 0;
                guard
            };
            match way {
                "unlock" => assigned().unlock().unwrap(),
                "drop" => drop(assigned()),
                "save" => {
                    let mut guard = assigned();
                    guard.save().unwrap();
                    guard.discard().unwrap();
                }
                _ => lock.set(0),
            }
            assert_eq!(*flavour.open(&path, 7).lock().unwrap(), 0, "{way}");
        }
    });
}

#[test]
fn only_looking_at_the_initial_value_stores_nothing() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 3);
        let guard = lock.lock().unwrap();
        assert_eq!(*guard, 3);
        guard.unlock().unwrap();
        assert_eq!(*flavour.open(path, 7).lock().unwrap(), 7);
        assert_eq!(stored_text(path), None);
    });
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0()
    }
}

#[test]
fn a_save_from_a_destructor_during_a_panic_does_not_claim_to_have_written() {
    each_flavour(|flavour, path| {
        let (lock, mut outcomes) = (flavour.open(path, 0), Vec::new());
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut guard = lock.lock().ok();
            let _checkpoint = OnDrop(|| {
                let mut guard = guard.take().unwrap();
                *guard = 1;
                outcomes.extend([guard.save(), guard.unlock()]);
            });
            std::panic::resume_unwind(Box::new(()));
        }));
        assert!(unwound.is_err());
        assert_eq!((outcomes.len(), stored_text(path)), (2, None));
        for outcome in outcomes {
            fails(outcome, ErrorKind::Poisoned);
        }
    });
}

#[test]
fn an_unlock_from_a_destructor_survives_a_serializer_that_panics_again() {
    #[derive(serde::Deserialize)]
    struct Touchy(u32);
    impl serde::Serialize for Touchy {
        fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            assert_eq!(self.0, 0, "only zero can be stored");
            out.serialize_u32(self.0)
        }
    }
    let path = crate::common::unique_path("touchy");
    let lock = zklock::ZkMutex::stored(&client(), &path, Touchy(0)).unwrap();
    let mut outcome = None;
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut guard = lock.lock().ok();
        guard.as_mut().unwrap().0 = 1;
        let _unlock = OnDrop(|| outcome = guard.take().map(|it| it.unlock()));
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(unwound.is_err());
    fails(outcome.unwrap(), ErrorKind::Poisoned);
}
