//! Asking for a lock, and taking it, between zklock and Curator.

use zklock::{Contender, Lease, ZkMutex, ZkRwLock};

use crate::common::{PATIENCE, eventually, observer, unique_path};
use crate::ours::{CLIENT, Ours};
use crate::peer::{CURATOR, TheirLock};

fn curator(kind: &str) -> TheirLock {
    CURATOR.lock(&unique_path("revoke"), &[kind])
}

fn first(path: &str) -> Contender {
    CLIENT.contenders(path).unwrap().remove(0)
}

#[test]
fn a_revocable_curator_holder_hears_each_of_our_requests() {
    for (kind, ours) in [
        ("InterProcessMutex", Ours::Mutex),
        ("writeLock", Ours::Reader),
        ("readLock", Ours::Writer),
    ] {
        let theirs = curator(kind);
        theirs.send(&["make-revocable"]);
        theirs.succeeds();
        theirs.acquire();
        let holder = first(&theirs.path);
        assert_eq!(holder.identity, "");
        for _ in 0..2 {
            theirs.send(&["await-revocation"]);
            theirs.stays_blocked();
            assert!(CLIENT.request_release(&theirs.path, &holder).unwrap());
            theirs.succeeds();
        }
        assert!(!ours.can_enter(&theirs.path), "it was only asked");
        theirs.release();
        assert!(ours.can_enter(&theirs.path));
        assert!(!CLIENT.request_release(&theirs.path, &holder).unwrap());
    }
}

#[test]
fn a_curator_holder_that_is_not_revocable_keeps_the_lock() {
    let theirs = curator("InterProcessMutex");
    theirs.acquire();
    assert!(
        CLIENT
            .request_release(&theirs.path, &first(&theirs.path))
            .unwrap()
    );
    assert_eq!(first(&theirs.path).identity, "__REVOKE__");
    assert!(!Ours::Mutex.can_enter(&theirs.path));
    theirs.release();
}

fn hears_curator<G>(theirs: &TheirLock, guard: G, lease: fn(&G) -> Lease) {
    let requested = lease(&guard).release_requested();
    assert!(requested.is_empty());
    theirs.send(&["revoke-first"]);
    theirs.succeeds();
    assert_eq!(requested.recv_timeout(PATIENCE), Ok(()));
    assert!(lease(&guard).is_held() && !theirs.try_acquire());
    eventually("the identity is back", || {
        first(&theirs.path).identity == "zklock"
    });
    drop(guard);
    theirs.acquire();
    theirs.release();
}

#[test]
fn our_holder_hears_curators_revoker() {
    let theirs = curator("InterProcessMutex");
    let mutex = ZkMutex::new(&CLIENT, &theirs.path, ()).unwrap();
    hears_curator(&theirs, mutex.lock().unwrap(), |guard| guard.lease());

    let theirs = curator("writeLock");
    let lock = ZkRwLock::new(&CLIENT, &theirs.path, ()).unwrap();
    hears_curator(&theirs, lock.write().unwrap(), |guard| guard.lease());
}

#[test]
fn the_peer_revokes_with_the_code_in_the_manual() {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let mut blocks = include_str!("../../docs/interop.md").split("```");
    let code = blocks.find_map(|block| {
        let code = block.strip_prefix("java")?;
        code.contains("attemptRevoke").then_some(code)
    });
    assert!(words(include_str!("peers/CuratorPeer.java")).contains(&words(code.unwrap())));
}

#[test]
fn curators_revoker_spares_the_value_and_the_poison_mark_of_a_held_or_a_free_lock() {
    for kind in ["InterProcessMutex", "writeLock"] {
        let theirs = curator(kind);
        let [value, mark] = ["_value", "_poison"].map(|name| format!("{}/{name}", theirs.path));
        if kind == "writeLock" {
            let lock = ZkRwLock::stored(&CLIENT, &theirs.path, 0).unwrap();
            *lock.write().unwrap() = 7;
            hears_curator(&theirs, lock.write().unwrap(), |guard| guard.lease());
        } else {
            let mutex = ZkMutex::stored(&CLIENT, &theirs.path, 0).unwrap();
            *mutex.lock().unwrap() = 7;
            hears_curator(&theirs, mutex.lock().unwrap(), |guard| guard.lease());
        }

        theirs.send(&["revoke-first"]);
        theirs.succeeds();
        assert_eq!(observer().data(&value).unwrap(), b"7");

        observer().create(&mark, b"someone");
        theirs.send(&["revoke-first"]);
        theirs.succeeds();
        assert_eq!(observer().data(&mark).unwrap(), b"someone");
    }
}

#[test]
fn an_evicted_curator_holder_is_removed_unawares() {
    let theirs = curator("InterProcessMutex");
    theirs.acquire();
    assert!(CLIENT.evict(&theirs.path, &first(&theirs.path)).unwrap());
    Ours::Mutex.hold(&theirs.path, || {
        assert!(
            theirs.try_acquire(),
            "it still believes that it may reenter"
        );
    });
}
