//! Entities on a healthy network.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use zklock::{ErrorKind, Result, Wait, ZkMultiLock, ZkMutex, ZkMutexGuard};

use crate::common::{eventually, observer, unique_path};
use crate::stage::{GLANCE, client, directory, each};
use crate::support::{fails, in_parallel, patiently};
use crate::way::*;

#[test]
fn each_way_of_writing_makes_changes_and_deletes_an_entity() {
    each(Way::ALL, |way| {
        on_each_site(move |client, path| {
            let mut old = None;
            for new in [None, Some(1), Some(2), None, None, Some(3), None] {
                assert_eq!(way.replace(client, path, new).unwrap(), old);
                assert_eq!(stored(client, path), new.map(|it| it.to_string()));
                assert_eq!(entity(client, path).peek().unwrap(), new);
                old = new;
            }
        });
    });
}

#[test]
fn one_guard_can_delete_a_value_and_make_it_again() {
    on_each_site(|client, path| {
        let lock = entity(client, path);
        let mut guard = lock.lock().unwrap();
        for new in [Some(1), None, Some(1), Some(2), None, Some(3)] {
            *guard = new;
            ZkMutexGuard::save(&mut guard).unwrap();
            assert_eq!(stored(client, path), new.map(|it| it.to_string()));
        }
    });
}

#[test]
fn a_multi_lock_moves_an_entity_whole_or_not_at_all() {
    on_each_site(|client, from| {
        let to = &format!("{from}-to");
        let both = ZkMultiLock::new((entity(client, from), entity(client, to))).unwrap();
        let transfer = |outcome: Result<()>| {
            both.update(patiently(), |(from, to)| {
                **to = from.take();
                outcome
            })
        };
        client.set_value(from, "7").unwrap();
        fails(
            transfer(Err(ErrorKind::InvalidInput.into())),
            ErrorKind::InvalidInput,
        );
        assert_eq!(
            (stored(client, from), stored(client, to)),
            (Some("7".into()), None)
        );
        transfer(Ok(())).unwrap();
        assert_eq!(
            (stored(client, from), stored(client, to)),
            (None, Some("7".into()))
        );
    });
}

#[test]
fn threads_of_a_batch_lose_no_update_while_the_value_comes_and_goes() {
    on_each_site(|client, path| {
        let open = || {
            ZkMutex::stored(client, path, 0)
                .unwrap()
                .sparse()
                .batched(Duration::from_millis(5))
        };
        let locks = [open(), open()];
        let seen = in_parallel(6, |n| {
            let step = |_| {
                let mut guard = locks[n % 2].lock_with(patiently()).unwrap();
                let old: usize = *guard;
                *guard = (old + 1) % 3;
                guard.unlock().map(|()| old).unwrap()
            };
            Vec::from_iter((0..20).map(step))
        });
        for value in 0..3 {
            assert_eq!(seen.iter().flatten().filter(|it| **it == value).count(), 40);
        }
        assert_eq!(stored(client, path), None);
    });
}

#[test]
fn a_lock_that_is_not_sparse_reads_the_result_and_stores_its_initial_value() {
    on_each_site(|client, path| {
        let plain = ZkMutex::stored(client, path, None).unwrap();
        *plain.lock().unwrap() = Some(1);
        *plain.lock().unwrap() = None;
        assert_eq!(stored(client, path).unwrap(), "null");
        assert_eq!(Way::Unlock.replace(client, path, Some(2)).unwrap(), None);
        assert_eq!(Way::Unlock.replace(client, path, None).unwrap(), Some(2));
        assert_eq!((*plain.lock().unwrap(), stored(client, path)), (None, None));
    });
}

#[test]
fn a_watcher_follows_a_value_that_is_deleted_and_made_again() {
    on_each_site(|client, path| {
        let put = |new| Way::Unlock.replace(client, path, new).unwrap();
        let lock = entity(&client.new_session().unwrap(), path);
        let (mut watcher, mut cache) = (lock.watch(), lock.watch());
        let mut expect = |value| {
            assert_eq!(watcher.changed(patiently()).unwrap(), value);
            eventually("the cache follows", || {
                cache.current(patiently()).unwrap() == value
            });
        };
        for value in [None, Some(1), None, Some(2)] {
            put(value);
            expect(value);
        }
        // Unseen, the value comes back at the version that the watchers know.
        put(None);
        put(Some(3));
        expect(Some(3));
        put(None);
        put(Some(3));
        fails(watcher.changed(Wait::timeout(GLANCE)), ErrorKind::TimedOut);
    });
}

#[test]
fn unknown_fields_prevent_the_delete_only_where_they_are_kept() {
    #[derive(Default, Deserialize, Serialize)]
    struct Account {
        balance: u32,
    }

    on_each_site(|client, path| {
        let open = || ZkMutex::stored(client, path, Account::default()).unwrap();
        let newer = r#"{"balance":5,"owner":"zoë"}"#;
        for keeping in [
            open().sparse().keep_unknown_fields(),
            open().keep_unknown_fields().sparse(),
        ] {
            client.set_value(path, newer).unwrap();
            keeping.lock().unwrap().balance = 0;
            assert_eq!(
                stored(client, path).unwrap(),
                r#"{"balance":0,"owner":"zoë"}"#
            );

            client.set_value(path, r#"{"balance":5}"#).unwrap();
            keeping.lock().unwrap().balance = 0;
            assert_eq!(stored(client, path), None);
        }
        client.set_value(path, newer).unwrap();
        open().sparse().lock().unwrap().balance = 0;
        assert_eq!(stored(client, path), None);
    });
}

#[test]
fn hundreds_of_entities_leave_no_node() {
    let (client, root) = (client(), directory("entities"));
    in_parallel(Way::ALL.len(), |thread| {
        let paths = Vec::from_iter((0..40).map(|n| format!("{root}/{thread}-{n}")));
        for new in [Some(1), None] {
            for path in &paths {
                let old = Way::ALL[thread].replace(&client, path, new).unwrap();
                assert_ne!(old, new);
            }
        }
    });
    eventually("nothing is left", || observer().children(&root).is_empty());
}

#[test]
fn the_locks_own_node_goes_whoever_made_it_unless_something_is_below_it() {
    each(Way::ALL, |way| {
        let (client, alone, parent) = (client(), directory("entity"), unique_path("entity"));
        let child = format!("{parent}/child");
        observer().create(&child, b"");
        for path in [&parent, &alone] {
            way.replace(&client, path, Some(1)).unwrap();
            way.replace(&client, path, None).unwrap();
        }
        eventually("the node goes", || !observer().exists(&alone));
        assert!(observer().exists(&child));
    });
}
