//! `testing::Server`.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::path::Path;

use zklock::testing::Server;

use crate::common::{self, Child, Observer, eventually};

#[test]
fn data_survives_a_restart_and_a_copy_but_not_an_empty_restart() {
    let server = Server::start().unwrap();
    Observer::connect(server.address()).create("/kept", b"1");
    server.stop();
    assert!(TcpStream::connect(server.address()).is_err());

    let copy = Server::builder().data_from(server.data_dir());
    assert!(Observer::connect(copy.start().unwrap().address()).exists("/kept"));
    server.restart().unwrap();
    assert!(Observer::connect(server.address()).exists("/kept"));
    server.restart_empty().unwrap();
    assert!(!Observer::connect(server.address()).exists("/kept"));

    let (address, data) = (server.address().to_owned(), server.data_dir().to_owned());
    drop(server);
    assert!(TcpStream::connect(address).is_err());
    assert!(!data.parent().unwrap().exists());
}

fn a_static_server_goes_when(end: impl FnOnce(Child)) {
    if let Some(parent) = common::parent() {
        parent.say(common::server().address());
        parent.say(common::server().data_dir().parent().unwrap().display());
        parent.hear();
        return;
    }
    let owner = Child::spawn("owner", &[]);
    let (address, dir) = (owner.hear(), owner.hear());
    assert!(TcpStream::connect(&address).is_ok() && Path::new(&dir).exists());
    end(owner);
    eventually("the directory goes", || !Path::new(&dir).exists());
    assert!(TcpStream::connect(&address).is_err());
}

#[test]
fn a_server_does_not_outlive_a_killed_parent() {
    a_static_server_goes_when(|mut owner| {
        owner.pause();
        owner.resume();
        owner.kill();
    });
}

#[test]
fn a_server_in_a_static_does_not_outlive_the_tests() {
    a_static_server_goes_when(|owner| {
        owner.say("exit");
        owner.finish();
    });
}

/// Starts a server in a child that has this environment, and checks the error for `phrases`.
fn refuses_to_start(environment: &[(&str, &OsStr)], phrases: &[&str]) {
    if common::parent().is_some() {
        let error = Server::start().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        for phrase in phrases {
            assert!(error.to_string().contains(phrase), "{phrase}: {error}");
        }
        return;
    }
    let child = Child::spawn_with("starter", &[], |command| {
        command.envs(environment.iter().copied());
    });
    child.finish();
}

#[test]
fn missing_java_is_explained_with_the_command_that_installs_it() {
    refuses_to_start(
        &[("PATH", "/nowhere".as_ref()), ("JAVA_HOME", "".as_ref())],
        &["needs Java", "apt-get install default-jre-headless"],
    );
}

#[test]
fn a_wrong_zookeeper_home_is_an_error_and_not_ignored() {
    refuses_to_start(
        &[("ZOOKEEPER_HOME", "/nowhere".as_ref())],
        &["\"/nowhere\"", "unset ZOOKEEPER_HOME"],
    );
}

#[test]
fn a_server_that_exits_is_reported_with_its_log() {
    let builder = Server::builder().setting("tickTime", "soon");
    let error = builder.start().unwrap_err().to_string();
    assert!(
        error.contains("exited") && error.contains("soon"),
        "{error}"
    );
}
