//! Which ACL the nodes get.

use std::thread;

use zklock::{
    Acl, AclEntry, Client, ErrorKind, Permissions, Wait, ZkBarrier, ZkCondvar, ZkMutex, ZkOnceLock,
    ZkReentrantMutex, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore,
};
use zookeeper::Permission;

use crate::common::{PATIENCE, eventually, proxy, server, unique_path};
use crate::users::{ALICE, ALICE_ID, alice, anonymous, create_with};

/// The requests that make one node.
const CREATES: [i32; 3] = [1, 15, 19];

fn only_alice() -> Vec<zookeeper::Acl> {
    vec![zookeeper::Acl::new(Permission::ALL, "digest", &*ALICE_ID)]
}

fn alice_and_a_local_reader() -> Acl {
    Acl::List(vec![
        AclEntry::new("digest", ALICE_ID.as_str(), Permissions::ALL),
        AclEntry::new("ip", "127.0.0.1", Permissions::READ),
    ])
}

/// Calls `inspect` while every primitive is in use under `root`.
fn with_every_primitive(client: &Client, root: &str, inspect: impl FnOnce()) -> zklock::Result<()> {
    let mutex = ZkMutex::stored(client, "/a/b/mutex", 0)?.robust();
    *mutex.lock()? = 1;
    let _held = mutex.lock()?;
    let reentrant = ZkReentrantMutex::new(client, "/reentrant", ())?;
    let _held = reentrant.lock()?;
    let rwlock = ZkRwLock::stored(client, "/rwlock", 0)?;
    let mut writing = rwlock.write()?;
    *writing = 1;
    let _held = ZkRwLockWriteGuard::downgrade(writing)?;
    let _held = ZkSemaphore::new(client, "/semaphore", 3)?.acquire_many(2, Wait::forever())?;
    ZkOnceLock::new(client, "/once")?.get_or_init(|| 1)?;

    let barrier = ZkBarrier::new(client, "/barrier", 2)?;
    let condvar = ZkCondvar::new(client, "/condvar")?;
    let ready = ZkMutex::new(client, "/ready", false)?;
    thread::scope(|scope| {
        scope.spawn(|| barrier.wait_with(Wait::timeout(PATIENCE)).unwrap());
        scope.spawn(|| {
            let guard = ready.lock().unwrap();
            let woken = condvar.wait_timeout_while(guard, PATIENCE, |ready| !*ready);
            assert!(!woken.unwrap().1.timed_out());
        });
        for name in ["barrier", "condvar"] {
            let is_waiter = |node: &String| ALICE.stat(node).is_some_and(|s| s.is_ephemeral());
            let nodes = || ALICE.descendants(&format!("{root}/{name}"));
            eventually(name, || nodes().iter().any(is_waiter));
        }
        inspect();
        *ready.lock()? = true;
        condvar.notify_all()?;
        barrier.wait().map(drop)
    })
}

/// `word` is in `acl` as it is sent, which also covers the nodes too short-lived to look at.
fn every_node_gets(acl: Acl, word: &str, expected: &[zookeeper::Acl]) {
    let proxy = proxy();
    let requests = proxy.requests();
    let top = unique_path("acl");
    let root = format!("{top}/chroot");
    let builder = alice(&format!("{}{root}", proxy.address()));
    let client = builder.acl(acl).connect().unwrap();

    let inspect = || {
        let nodes = [vec![top.clone()], ALICE.descendants(&top)].concat();
        for part in [
            "/mutex/_value",
            "/_poison",
            "__READ__",
            "-lease-",
            "/once/_value",
        ] {
            assert!(nodes.iter().any(|n| n.contains(part)), "{part}: {nodes:?}");
        }
        for node in nodes {
            match ALICE.raw().get_acl(&node) {
                Err(zookeeper::ZkError::NoNode) => {}
                found => assert_eq!(found.unwrap().0, expected, "{node}"),
            }
        }
    };
    with_every_primitive(&client, &root, inspect).unwrap();

    for request in requests.try_iter() {
        let creates = CREATES.contains(&request.opcode());
        assert!(!creates || request.contains(word), "{request:?}");
        assert!(
            word == "anyone" || !request.contains("anyone"),
            "{request:?}"
        );
    }
}

#[test]
fn every_node_is_open_under_the_open_acl() {
    every_node_gets(Acl::Open, "anyone", zookeeper::Acl::open_unsafe());
}

#[test]
fn every_node_is_the_creators_under_creator_only() {
    every_node_gets(Acl::CreatorOnly, "auth", &only_alice());
}

#[test]
fn every_node_gets_the_listed_entries() {
    let reader = zookeeper::Acl::new(Permission::READ, "ip", "127.0.0.1");
    let expected = [only_alice(), vec![reader]].concat();
    every_node_gets(alice_and_a_local_reader(), &ALICE_ID, &expected);
}

#[test]
fn a_user_who_may_only_read_sees_the_lock_but_cannot_take_it() {
    let path = unique_path("acl");
    let builder = alice(server().address()).identity("alice");
    let owner = builder.acl(alice_and_a_local_reader()).connect().unwrap();
    let mutex = ZkMutex::new(&owner, &path, ()).unwrap();
    let _held = mutex.lock().unwrap();

    let reader = anonymous(server().address()).connect().unwrap();
    assert_eq!(reader.contenders(&path).unwrap()[0].identity, "alice");
    let refused = ZkMutex::new(&reader, &path, ())
        .unwrap()
        .lock()
        .unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
}

#[test]
fn a_deep_path_works_under_ancestors_that_we_may_not_read() {
    let closed = unique_path("acl");
    let ours = format!("{closed}/team");
    let everyone = |permissions| [zookeeper::Acl::new(permissions, "world", "anyone")];
    create_with(&closed, &everyone(Permission::CREATE));
    create_with(&ours, &everyone(Permission::CREATE));
    let locked_out = [zookeeper::Acl::new(Permission::ALL, "digest", "root:x")];
    let administered = unique_path("acl");
    create_with(&administered, &only_alice());
    let granted = format!("{administered}/team");
    create_with(&granted, &only_alice());
    ALICE
        .raw()
        .set_acl(&administered, locked_out.into(), None)
        .unwrap();

    let client = alice(server().address()).connect().unwrap();
    for ancestor in [ours, granted] {
        let mutex = ZkMutex::stored(&client, &format!("{ancestor}/a/b/c"), 0).unwrap();
        let mut guard = mutex.lock().unwrap();
        *guard = 1;
        guard.unlock().unwrap();
        for made in ["a", "a/b", "a/b/c", "a/b/c/_value"] {
            assert_eq!(ALICE.acl(&format!("{ancestor}/{made}")), only_alice());
        }
    }
}

#[test]
fn creator_only_without_credentials_is_an_error_and_makes_nothing() {
    let path = unique_path("acl");
    let builder = anonymous(server().address()).acl(Acl::CreatorOnly);
    let lock = |client| {
        ZkMutex::new(&client, &path, ())?
            .lock_with(Wait::timeout(PATIENCE))
            .map(drop)
    };
    let error = builder.connect().and_then(lock).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(error.to_string().contains("ACL"), "{error}");
    assert!(!ALICE.exists(&path));
}
