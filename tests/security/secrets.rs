//! No password reaches a log, an error or `Debug`.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::{fs, thread};

use crossbeam_channel::{Receiver, Sender, unbounded};
use log::LevelFilter;
use zklock::{Tls, ZkMutex};

use crate::checks::spellings;
use crate::common::{self, Child, PATIENCE, Parent, logs, proxy, unique_path};
use crate::pki::CA;
use crate::users::{PASSWORD, alice, create_with};

/// A server's first frame has its length, version, timeout, session and password length first.
const PASSWORD_AT: usize = 24;
const PASSWORD_END: usize = PASSWORD_AT + 16;

/// Passes connections on to `target`, and reports the session password in each.
fn tap(target: &str) -> (String, Receiver<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, passwords) = unbounded();
    let target = target.to_owned();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&target) else {
                return;
            };
            let _ = pass_on(&client, &server, &sender);
        }
    });
    (address, passwords)
}

fn pass_on(client: &TcpStream, server: &TcpStream, passwords: &Sender<Vec<u8>>) -> io::Result<()> {
    let replies = || {
        let mut start = [0; PASSWORD_END];
        (&*server).read_exact(&mut start)?;
        let _ = passwords.send(start[PASSWORD_AT..].to_vec());
        (&*client).write_all(&start)?;
        io::copy(&mut &*server, &mut &*client)
    };
    thread::scope(|scope| {
        scope.spawn(|| (replies(), client.shutdown(Shutdown::Both)));
        let _ = io::copy(&mut &*client, &mut &*server);
        server.shutdown(Shutdown::Both)
    })
}

/// Goes through a reconnect, an expiry and a refusal, and then tells all that it could print.
fn talkative_client(parent: &Parent) {
    logs::capture(LevelFilter::Trace);
    let builder = alice(&parent.args[0]);
    let mut printed = vec![format!("{builder:?}")];
    let client = builder.connect().unwrap();
    let mutex = ZkMutex::stored(&client, &parent.args[1], 0).unwrap();
    for _fault in 0..2 {
        let mut guard = mutex.lock().unwrap();
        parent.say("holding");
        parent.hear();
        *guard += 1;
        printed.push(format!("{client:?} {mutex:?} {:?}", guard.lease()));
        printed.push(format!("{:?}", guard.unlock()));
    }
    let forbidden = ZkMutex::new(&client, &parent.args[2], ()).unwrap();
    let error = forbidden.lock().unwrap_err();
    printed.push(format!("{error} {error:?}"));
    client.close();

    let lines = logs::containing("").into_iter();
    printed.extend(lines.map(|line| format!("{} {}", line.target, line.text)));
    parent.say(serde_json::to_string(&printed.join("\n")).unwrap());
}

#[test]
fn neither_our_password_nor_a_sessions_is_ever_printed() {
    // In a process of its own, because a logger hears every test of its process.
    if let Some(parent) = common::parent() {
        return talkative_client(&parent);
    }
    let proxy = proxy();
    let (address, session_passwords) = tap(proxy.address());
    let forbidden = unique_path("forbidden");
    create_with(&forbidden, zookeeper::Acl::read_unsafe());
    let child = Child::spawn("client", &[&address, &unique_path("secret"), &forbidden]);
    child.expect("holding");
    proxy.cut();
    proxy.heal();
    child.say("go on");
    child.expect("holding");
    proxy.expire_sessions().unwrap();
    child.say("go on");
    let printed: String = serde_json::from_str(&child.hear_within(PATIENCE).unwrap()).unwrap();
    child.finish();

    assert!(printed.contains("zklock::"), "our log is missing");
    let zeros = format!("passwd: {:?}", [0; 16]);
    assert!(
        printed.contains(&zeros),
        "the crate logs no made-up password"
    );
    // A reply that announces an expiry has zeros for a password.
    let mut secrets: Vec<_> = session_passwords.try_iter().collect();
    secrets.retain(|password| password != &[0; 16]);
    secrets.dedup();
    assert_eq!(secrets.len(), 2, "one password for each session");
    secrets.push(PASSWORD.into());
    for spelling in secrets.iter().flat_map(|secret| spellings(secret)) {
        let leak = printed.lines().find(|line| line.contains(&spelling));
        assert_eq!(leak, None);
    }
}

#[test]
fn a_failed_connect_quotes_neither_the_password_nor_the_private_key() {
    let identity = CA.issue("billing");
    let key = fs::read_to_string(&identity.key).unwrap();
    let swapped =
        Tls::new(&CA.certificate).client_certificate(&identity.key, &identity.certificate);
    for builder in [alice(""), alice(common::server().address()).tls(swapped)] {
        let shown = format!("{builder:?}");
        let error = builder.connect().unwrap_err();
        let printed = format!("{shown} {error} {error:?}");
        for secret in [PASSWORD, key.lines().nth(1).unwrap()] {
            for spelling in spellings(secret.as_bytes()) {
                assert!(!printed.contains(&spelling), "{printed}");
            }
        }
    }
}
