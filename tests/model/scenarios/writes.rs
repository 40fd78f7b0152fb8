//! What a holder is told when its write is refused.

use super::*;
use crate::{Acl, AclEntry, Permissions, ZkMultiLock};

#[test]
fn a_refused_write_names_who_came_between() {
    const CHANGED: &str = "someone changed the stored value";
    explore(|a, _| {
        let meddlers: [(&str, fn()); 3] = [
            // Even the very write that the holder is about to make is not the holder's.
            (CHANGED, || {
                Cluster::ensemble(|it| it.put("/lock/_value", "2"))
            }),
            (CHANGED, || {
                Cluster::ensemble(|it| it.delete("/lock/_value".into()))
            }),
            ("deleted its node", Cluster::delete_contenders),
        ];
        let stored = ZkMutex::stored(a, "/lock", 0u8).unwrap();
        for (cause, meddle) in meddlers {
            *stored.lock().unwrap() = 1;
            let mut guard = stored.lock().unwrap();
            *guard = 2;
            meddle();
            settle();
            let error = guard.unlock().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Lost, "{error}");
            assert!(error.to_string().contains(cause), "{error}");
        }
    });
}

#[test]
fn the_size_of_a_transaction_counts_an_acl_for_each_value() {
    explore_seeds(0..1, |_, _| {
        let acl = vec![AclEntry::new("world", "anyone", Permissions::ALL); 100];
        let builder = Route::new().builder("192.0.2.1").acl(Acl::List(acl));
        let client = builder.connect().unwrap();
        let stored = |path| ZkMutex::stored(&client, path, String::new()).unwrap();
        let (one, other) = (stored("/one"), stored("/other"));
        let both = ZkMultiLock::new((&one, &other)).unwrap();
        let store = |length: usize| {
            kind(both.update(Wait::forever(), |(one, other)| {
                (**one, **other) = ("x".repeat(length), "y".repeat(length));
                Ok(())
            }))
        };
        // Each half of the limit of 1,040,000 bytes must hold a value, 2,300 bytes of ACL and a few names.
        assert_eq!(store(517_000), Ok(()));
        assert_eq!(store(518_000), Err(ErrorKind::InvalidInput));
    });
}
