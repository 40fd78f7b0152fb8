//! What every SASL mechanism must do. The Kerberos tests run these scenarios too.
//!
//! Each runs with a default client and with a direct one.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use log::LevelFilter;
use zklock::testing::{FaultProxy, Server, ServerBuilder};
use zklock::{Acl, AclEntry, Client, ClientBuilder, ErrorKind, Permissions, Retry, ZkMutex};

use crate::checks::{assert_fails, increment, spellings};
use crate::common::{Child, PATIENCE, eventually, logs, unique_path};
use crate::pki::{self, CA, presenting};

/// Gives a client its credentials.
pub type Login<'a> = &'a dyn Fn(ClientBuilder) -> ClientBuilder;

/// Short enough to wait for. A server that demands SASL lets nobody else end a session.
pub const SHORT_SESSION: Duration = Duration::from_secs(6);

const CONFIGURED: &str = "ZKLOCK_TEST_CONFIGURED";

pub fn offer_sasl(builder: ServerBuilder, jaas: &Path) -> ServerBuilder {
    let provider = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
    let jaas = jaas.display();
    builder
        .jvm_flag(format!("-Djava.security.auth.login.config={jaas}"))
        .setting("authProvider.1", provider)
        .setting("fips-mode", "false")
}

pub fn demand_sasl(builder: ServerBuilder, jaas: &Path) -> ServerBuilder {
    offer_sasl(builder, jaas).setting("sessionRequireClientSASLAuth", "true")
}

/// A default and a direct client. They never give up, and keep their nodes to themselves.
pub fn clients(servers: &str) -> [ClientBuilder; 2] {
    let builder = || {
        Client::builder(servers)
            .session_timeout(PATIENCE)
            .connection_timeout(PATIENCE)
            .retry(Retry::forever())
            .acl(Acl::CreatorOnly)
    };
    [builder(), builder().direct()]
}

/// `connect` is `PermissionDenied` with these words, without waiting for its timeout.
#[track_caller]
pub fn assert_denied(servers: &str, login: Login, words: &[&str]) {
    for builder in clients(servers) {
        let started = Instant::now();
        assert_fails(login(builder).connect(), ErrorKind::PermissionDenied, words);
        assert!(started.elapsed() < PATIENCE, "it tried until the timeout");
    }
}

/// A client that was connected takes a refusal for an outage, and its calls' errors give the cause.
pub fn await_refusal(client: &Client, cause: &str) {
    let mutex = ZkMutex::new(client, &unique_path("refused"), ()).unwrap();
    eventually(cause, || {
        let outcome = mutex.try_lock_for(Duration::from_millis(100));
        outcome.is_err_and(|e| e.kind() == ErrorKind::TimedOut && e.to_string().contains(cause))
    });
}

/// `id` is how the server names `user`. The stranger logs in last.
pub fn acls_name_the_user(server: &Server, user: Login, id: &str, stranger: Login) {
    let entry = |id| AclEntry::new("sasl", id, Permissions::ALL);
    let mut paths = Vec::new();
    for acl in [Acl::CreatorOnly, Acl::List(vec![entry(id)])] {
        let path = unique_path("sasl");
        for (builder, sum) in clients(server.address()).into_iter().zip(1..) {
            let client = user(builder).acl(acl.clone()).connect().unwrap();
            assert_eq!(increment(&client, &path).unwrap(), sum);
        }
        paths.push(path);
    }
    for builder in clients(server.address()) {
        let client = stranger(builder).connect().unwrap();
        for path in &paths {
            let outcome = increment(&client, path);
            assert_fails(outcome, ErrorKind::PermissionDenied, &[path]);
        }
        assert_eq!(increment(&client, &unique_path("sasl")).unwrap(), 1);
    }
}

pub fn works_inside_mutual_tls(server: ServerBuilder, user: Login, id: &str) {
    let store = CA.issue("127.0.0.1").store();
    let server = pki::secure(server, &store, "need").start().unwrap();
    let proxy = FaultProxy::start(server.secure_address().unwrap()).unwrap();
    // Not CreatorOnly, which the certificate alone would satisfy.
    let acl = Acl::List(vec![AclEntry::new("sasl", id, Permissions::ALL)]);
    for builder in clients(proxy.address()) {
        let builder = user(builder).tls(presenting(&CA.issue("billing")));
        let client = builder.acl(acl.clone()).connect().unwrap();
        hold_across(&client, || reconnect(&proxy));
    }
}

/// The server hangs up on any request that overtakes the exchange, and the call would fail.
pub fn comes_first_on_every_connection(server: &Server, user: Login) {
    let proxy = FaultProxy::start(server.address()).unwrap();
    for builder in clients(proxy.address()) {
        let client = user(builder).connect().unwrap();
        let (contended, own) = (unique_path("sasl"), unique_path("sasl"));
        let enough = proxy.connections() + 5;
        let work = || {
            let mut done = 0;
            while done == 0 || proxy.connections() < enough {
                increment(&client, &contended).unwrap();
                done += 1;
            }
            done
        };
        let done: u32 = thread::scope(|scope| {
            let workers = [(); 4].map(|()| scope.spawn(work));
            while proxy.connections() < enough {
                increment(&client, &own).unwrap();
                reconnect(&proxy);
            }
            workers.map(|worker| worker.join().unwrap()).iter().sum()
        });
        assert_eq!(increment(&client, &contended).unwrap(), done + 1);
    }
}

pub fn survives_a_new_session(server: &Server, user: Login) {
    let proxy = FaultProxy::start(server.address()).unwrap();
    let [watcher, _] = clients(server.address());
    let watcher = user(watcher).connect().unwrap();
    for builder in clients(proxy.address()) {
        let builder = user(builder).session_timeout(SHORT_SESSION);
        let (client, path) = (builder.connect().unwrap(), unique_path("sasl"));
        let mutex = ZkMutex::stored(&client, &path, 0).unwrap();
        let guard = mutex.lock().unwrap();
        proxy.cut();
        // This gets the lock only once the server has ended the first session.
        assert_eq!(increment(&watcher, &path).unwrap(), 1);
        proxy.heal();
        assert_eq!(guard.unlock().unwrap_err().kind(), ErrorKind::Lost);
        assert_eq!(increment(&client, &path).unwrap(), 2);
    }
}

/// Stops each server in turn, so whichever a client has chosen goes at some point.
pub fn survives_failover(servers: ServerBuilder, user: Login) {
    let cluster = servers.start_cluster().unwrap();
    let [default, direct] = clients(cluster.address()).map(|b| user(b).connect().unwrap());
    for index in 0..3 {
        hold_across(&default, || hold_across(&direct, || cluster.stop(index)));
        cluster.restart(index).unwrap();
    }
}

/// Call this in a process of its own, because a logger hears every test of its process.
pub fn prints_no_secret(server: &Server, user: Login, refused: Login, secrets: &[&[u8]]) {
    logs::capture(LevelFilter::Trace);
    let proxy = FaultProxy::start(server.address()).unwrap();
    let mut printed = Vec::new();
    for builder in clients(proxy.address()) {
        let builder = user(builder);
        printed.push(format!("{builder:?}"));
        let client = builder.connect().unwrap();
        hold_across(&client, || reconnect(&proxy));
        printed.push(format!("{client:?}"));
    }
    for builder in clients(server.address()) {
        let error = refused(builder).connect().unwrap_err();
        printed.push(format!("{error} {error:?}"));
    }
    // The library's own threads queue their lines, so wait for one that comes after all of those.
    let [last, _] = clients(server.address());
    let path = unique_path("last");
    increment(&user(last).connect().unwrap(), &path).unwrap();
    eventually("the log is written", || !logs::containing(&path).is_empty());
    printed.extend(logs::containing("").into_iter().map(|line| line.text));
    for spelling in secrets.iter().flat_map(|secret| spellings(secret)) {
        assert_eq!(printed.iter().find(|line| line.contains(&spelling)), None);
    }
}

/// Runs this test again in a process whose only `ZK_` variables are these. There it must start with
/// [`is_configured_child`].
pub fn spawn_configured(variables: &[(&str, &str)]) {
    let child = Child::spawn_with("client", &[], |command| {
        let names = env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.to_string_lossy().starts_with("ZK_")) {
            command.env_remove(name);
        }
        command.envs(variables.iter().copied()).env(CONFIGURED, "1");
    });
    child.finish();
}

/// In the child of [`spawn_configured`], takes a lock with the environment's settings.
pub fn is_configured_child() -> bool {
    if env::var_os(CONFIGURED).is_none() {
        return false;
    }
    let builder = ClientBuilder::from_env().unwrap();
    let client = builder.connection_timeout(PATIENCE).connect().unwrap();
    assert_eq!(increment(&client, &unique_path("env")).unwrap(), 1);
    true
}

/// Holds a lock during `fault`, and then still writes its value.
pub fn hold_across(client: &Client, fault: impl FnOnce()) {
    let path = unique_path("sasl");
    let counter = ZkMutex::stored(client, &path, 0).unwrap();
    let mut guard = counter.try_lock_for(PATIENCE).unwrap();
    fault();
    *guard = 1;
    guard.unlock().unwrap();
    assert_eq!(increment(client, &path).unwrap(), 2);
}

/// Breaks the connection of the one client behind `proxy`, and waits until it dials again.
pub fn reconnect(proxy: &FaultProxy) {
    let before = proxy.connections();
    proxy.cut();
    proxy.heal();
    eventually("the client dials", || proxy.connections() > before);
}
