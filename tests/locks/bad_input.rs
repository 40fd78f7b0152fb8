//! Input that is refused with its cause, and input as people type it.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use zklock::{
    Client,
    ErrorKind::{InvalidInput, Unavailable},
    Wait, ZkBarrier, ZkCondvar, ZkMutex, ZkOnceLock, ZkSemaphore,
};

use crate::common::{observer, proxy, server, unique_path};
use crate::flavour::Flavour;
use crate::support::*;

#[test]
fn a_malformed_connect_string_is_refused() {
    for empty in ["", "  ", ",", "/chroot"] {
        fails_saying(Client::connect(empty), InvalidInput, &["connect string"]);
    }
    let address = server().address();
    let malformed = [
        "127.0.0.1:port".to_owned(),
        "127.0.0.1:70000".to_owned(),
        "127.0.0.1:-1".to_owned(),
        ":2181".to_owned(),
        "[::1".to_owned(),
        format!("{address}:1"),
        format!("{address}/a//b"),
        format!("{address}/.."),
        format!("{address}/zookeeper"),
    ];
    for servers in malformed {
        let error = Client::connect(&servers).map(drop).expect_err(&servers);
        assert_eq!(error.kind(), InvalidInput, "{servers}: {error}");
    }
}

#[test]
fn a_connect_string_may_have_spaces_and_stray_separators() {
    let address = server().address();
    let path = unique_path("typed");
    for servers in [
        format!(" {address}\n"),
        format!("{address}, {address}"),
        format!("{address},"),
        format!("{address}/"),
        address.replace("127.0.0.1", "localhost"),
    ] {
        let mutex = ZkMutex::new(&client_of(&servers), &path, ()).unwrap();
        let _guard = mutex.lock().unwrap();
        assert_eq!(nodes(&path).len(), 1, "{servers:?}");
    }
}

#[test]
fn a_server_that_does_not_serve_is_named() {
    let proxy = proxy();
    proxy.cut();
    let builder = Client::builder(proxy.address()).connection_timeout(Duration::from_millis(300));
    fails_saying(builder.connect(), Unavailable, &[proxy.address()]);
}

#[test]
fn a_port_where_nothing_listens_is_named() {
    // Our own end of a connection: no other program can start to listen there.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let address = stream.local_addr().unwrap().to_string();
    let builder = Client::builder(&address).connection_timeout(Duration::from_secs(2));
    fails_saying(builder.connect(), Unavailable, &[&address, "refused"]);
}

#[test]
fn builder_settings_that_cannot_work_are_refused() {
    let builder = || Client::builder(server().address());
    fails_saying(
        builder().session_timeout(Duration::ZERO).connect(),
        InvalidInput,
        &["session"],
    );
    fails_saying(
        builder().identity(&"x".repeat(4097)).connect(),
        InvalidInput,
        &["identity"],
    );
}

#[test]
fn every_call_that_takes_a_path_refuses_a_bad_one() {
    let client = client();
    let too_long = format!("/{}", "x".repeat(4096));
    let paths = [
        "",
        "/",
        "a/b",
        " /a",
        "//",
        "/a//b",
        "/.",
        "/a/./b",
        "/..",
        "/a/..",
        "/a\0",
        "/a\n",
        "/a\u{7f}",
        "/a\u{9f}",
        "/\u{e000}",
        "/\u{ffff}",
        "/🔒",
        "/zookeeper",
        "/zookeeper/quota",
        "/a/_value",
        "/a/_poison/b",
        &too_long,
    ];
    for path in paths {
        let mut outcomes = Vec::from(
            Flavour::EXCLUSIVE.map(|flavour| flavour.try_counter(&client, path).map(drop)),
        );
        outcomes.extend([
            ZkCondvar::new(&client, path).map(drop),
            ZkBarrier::new(&client, path, 2).map(drop),
            ZkOnceLock::<u8>::new(&client, path).map(drop),
            client.contenders(path).map(drop),
            client.remove_value(path),
        ]);
        for outcome in outcomes {
            let error = outcome.expect_err(path);
            assert_eq!(error.kind(), InvalidInput, "{path:?}: {error}");
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
}

#[test]
fn a_path_error_names_its_cause() {
    let client = client();
    let refuses =
        |path: &str, words| fails_saying(ZkMutex::new(&client, path, ()), InvalidInput, words);
    refuses("locks/a", &["locks/a", "start"]);
    refuses("/a/../b", &["/a/../b"]);
    refuses("/zookeeper/a", &["/zookeeper/a", "reserved"]);
    refuses("/🔒", &["escape"]);
    refuses(&"/x".repeat(3000), &["bytes"]);
}

#[test]
fn unusual_paths_are_used_as_typed() {
    let (client, root) = (client(), unique_path("typed"));
    let names = [
        "é",
        "车票",
        "two words",
        "a.b",
        "...",
        ".hidden",
        "100%",
        "$HOME;*",
        "zookeeper",
        "a,b:1",
    ];
    for name in names {
        let mutex = ZkMutex::new(&client, &format!("{root}/{name}/"), ()).unwrap();
        assert_eq!(mutex.path(), format!("{root}/{name}"));
        let _guard = mutex.try_lock().unwrap();
        assert_eq!(observer().children(mutex.path()).len(), 1, "{name}");
    }
    let beside_the_reserved_tree = ZkMutex::new(&client, &unique_path("zookeeper"), ()).unwrap();
    beside_the_reserved_tree.lock().unwrap().unlock().unwrap();
}

#[test]
fn a_path_below_an_ephemeral_node_is_refused() {
    let parent = observer().create_as(
        &unique_path("ephemeral"),
        b"",
        zookeeper::CreateMode::Ephemeral,
    );
    let mutex = ZkMutex::new(&client(), &format!("{parent}/lock"), ()).unwrap();
    fails_saying(
        mutex.lock_with(patiently()),
        InvalidInput,
        &[&parent, "ephemeral"],
    );
}

#[test]
fn impossible_counts_are_refused() {
    let (client, path) = (client(), unique_path("count"));
    fails_saying(
        ZkSemaphore::new(&client, &path, 0),
        InvalidInput,
        &[&path, "permit"],
    );
    for parties in [0, 1001, usize::MAX] {
        fails_saying(
            ZkBarrier::new(&client, &path, parties),
            InvalidInput,
            &[&path, "part"],
        );
    }
    for (permits, wanted) in [(3, 0), (3, 4), (3, usize::MAX), (5000, 1001)] {
        let semaphore = ZkSemaphore::new(&client, &path, permits).unwrap();
        fails_saying(
            semaphore.acquire_many(wanted, Wait::forever()),
            InvalidInput,
            &[&path, "permit"],
        );
    }
    assert!(!observer().exists(&path));
}

#[test]
fn the_largest_numbers_mean_no_limit() {
    let builder = Client::builder(server().address()).session_timeout(Duration::MAX);
    let builder = builder.retry(zklock::Retry::exponential(Duration::MAX, u32::MAX));
    let client = builder.connection_timeout(Duration::MAX).connect().unwrap();
    let semaphore = ZkSemaphore::new(&client, &unique_path("count"), usize::MAX).unwrap();
    semaphore.try_acquire().unwrap().unlock().unwrap();
    let mutex = ZkMutex::new(&client, &unique_path("count"), ()).unwrap();
    mutex
        .batched(Duration::MAX)
        .lock()
        .unwrap()
        .unlock()
        .unwrap();
}
