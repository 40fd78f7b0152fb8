//! `in_memory`, `new_session` and `identity`.

use zklock::{Client, End, ErrorKind, State, ZkMutex};

use crate::common::{PATIENCE, observer, server, unique_path};
use crate::support::{client, fails};

#[test]
fn each_in_memory_client_has_an_empty_ensemble_of_its_own() {
    let (first, second) = (Client::in_memory(), Client::in_memory());
    let mutex = ZkMutex::stored(&first, "/count", 0).unwrap();
    *mutex.lock().unwrap() = 5;
    let _guard = mutex.lock().unwrap();
    assert_eq!(second.locks("/").unwrap(), []);
    let unrelated = ZkMutex::stored(&second, "/count", 0).unwrap();
    assert_eq!(*unrelated.try_lock().unwrap(), 0);
}

#[test]
fn a_new_session_is_a_rival_that_closes_alone() {
    for first in [Client::in_memory(), client()] {
        let (path, second) = (unique_path("rival"), first.new_session().unwrap());
        let [ours, theirs] = [&first, &second].map(|it| ZkMutex::stored(it, &path, 0).unwrap());
        *theirs.lock().unwrap() = 1;
        let mut guard = theirs.lock().unwrap();
        *guard = 2;
        fails(ours.try_lock(), ErrorKind::WouldBlock);

        second.close();
        assert_eq!(guard.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
        assert!(guard.unlock().is_err());
        assert_eq!(first.state(), State::Connected);
        assert_eq!(*ours.try_lock().unwrap(), 1);
    }
}

#[test]
fn an_in_memory_ensemble_outlives_the_close_of_its_only_client() {
    let first = Client::in_memory();
    first.set_value("/count", "7").unwrap();
    first.close();
    let again = ZkMutex::stored(&first.new_session().unwrap(), "/count", 0).unwrap();
    assert_eq!(*again.lock().unwrap(), 7);
}

#[test]
fn a_new_session_has_the_same_settings() {
    let chroot = unique_path("settings");
    let builder = Client::builder(&format!("{}{chroot}", server().address()));
    let first = builder
        .identity("Bø 票")
        .session_timeout(PATIENCE / 2)
        .connect()
        .unwrap();
    let second = first.new_session().unwrap();
    assert_eq!(second.identity(), "Bø 票");
    assert_eq!(second.session_timeout(), PATIENCE / 2);
    let mutex = ZkMutex::new(&second, "/job", ()).unwrap();
    let _guard = mutex.lock().unwrap();
    let queue = observer().queue(&format!("{chroot}/job"));
    assert_eq!(observer().data(&queue[0]).unwrap(), "Bø 票".as_bytes());
}

#[test]
fn the_default_identity_names_the_process_and_is_what_others_see() {
    let client = Client::in_memory();
    assert!(client.identity().contains(&std::process::id().to_string()));
    let mutex = ZkMutex::new(&client, "/job", ()).unwrap();
    let _guard = mutex.lock().unwrap();
    let seen = client.new_session().unwrap().contenders("/job").unwrap();
    assert_eq!(seen[0].identity, client.identity());
}

#[cfg(target_os = "linux")]
#[test]
fn an_in_memory_client_opens_no_socket() {
    use std::fs;

    // In a child, where no other test opens one.
    if crate::common::parent().is_none() {
        return crate::common::Child::spawn("user", &[]).finish();
    }
    let sockets = || {
        let descriptors = fs::read_dir("/proc/self/fd").unwrap();
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets
            .filter(|it| it.to_string_lossy().starts_with("socket:"))
            .count()
    };
    let before = sockets();
    let client = Client::in_memory();
    let mutex = ZkMutex::stored(&client.new_session().unwrap(), "/job", 0).unwrap();
    let _guard = mutex.lock().unwrap();
    assert_eq!(sockets(), before);

    let _one_that_counts = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert_eq!(sockets(), before + 1);
}
