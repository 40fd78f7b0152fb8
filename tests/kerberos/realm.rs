//! A Kerberos realm of its own for each test, with MIT's KDC on loopback.
//!
//! The Kerberos library finds its settings and its ticket cache through the environment. So the
//! test's process only runs the KDC, and the body of the test runs in a child.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, fs};

use zklock::Kerberos;
use zklock::testing::{FaultProxy, Server, ServerBuilder};

use crate::common::{self, Child, Port, eventually, unique_path};

pub const NAME: &str = "ZKLOCK.TEST";
/// The principal of every server. The clients are alice and bob.
pub const SERVICE: &str = "zookeeper/127.0.0.1";

pub struct Realm {
    directory: PathBuf,
    /// All that this process says to the KDC passes through here.
    pub kdc: FaultProxy,
}

/// Runs `test` in a new realm, with an empty ticket cache.
pub fn run(test: impl FnOnce(&Realm)) {
    if let Some(parent) = common::parent() {
        return test(&Realm::join(parent.args[0].as_ref(), &parent.args[1]));
    }
    let kdc = Kdc::start();
    let args = [kdc.directory.to_str().unwrap(), &kdc.address];
    let child = Child::spawn_with("test", &args, |command| confine(command, &kdc.directory));
    // The channel closes when the child ends. Its own waits are what limits its time.
    child.lines().iter().for_each(drop);
    child.finish();
}

impl Realm {
    fn join(directory: &Path, kdc: &str) -> Realm {
        let kdc = FaultProxy::start(kdc).unwrap();
        write_client_settings(directory, kdc.address());
        let directory = directory.into();
        Realm { directory, kdc }
    }

    /// A server that takes only Kerberos, and serves nobody without it.
    pub fn server(&self) -> ServerBuilder {
        let jaas = self.directory.join("jaas.conf");
        let login = format!(
            "Server {{ com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true \
             storeKey=true isInitiator=false keyTab={:?} principal=\"{SERVICE}@{NAME}\"; }};",
            self.keytab_file("server")
        );
        fs::write(&jaas, login).unwrap();
        let settings = self.directory.join("krb5.conf");
        let builder = Server::builder();
        crate::sasl_suite::demand_sasl(builder, &jaas)
            .jvm_flag(format!("-Djava.security.krb5.conf={}", settings.display()))
    }

    pub fn keytab_file(&self, user: &str) -> PathBuf {
        self.directory.join(format!("{user}.keytab"))
    }

    pub fn keytab(&self, user: &str) -> Kerberos {
        Kerberos::new().keytab(self.keytab_file(user), user)
    }

    pub fn cache_file(&self) -> PathBuf {
        self.directory.join("cache")
    }

    /// Replaces the cache's tickets, as a user or a cron job would. `lifetime` is like `5s`.
    pub fn kinit(&self, user: &str, lifetime: &str) {
        let mut kinit = tool("kinit", &self.directory);
        kinit.args(["-l", lifetime, "-k", "-t"]);
        succeed(kinit.arg(self.keytab_file(user)).arg(user));
    }

    /// Leaves the cache with nothing but a ticket of `user` that has run out.
    pub fn expire_ticket(&self, user: &str) {
        self.kinit(user, "2s");
        let mut klist = tool("klist", &self.directory);
        klist.arg("-s");
        eventually("the ticket expires", || !klist.status().unwrap().success());
    }

    /// Runs one of `kadmin`'s commands.
    pub fn admin(&self, query: &str) {
        admin(&self.directory, query);
    }
}

struct Kdc {
    process: process::Child,
    directory: PathBuf,
    address: String,
}

impl Kdc {
    fn start() -> Kdc {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&unique_path("realm")[1..]);
        fs::create_dir_all(&directory).unwrap();
        let port = Port::reserve().unwrap();
        let address = port.address.clone();
        write_client_settings(&directory, &address);
        let path = directory.display();
        let settings = format!(
            "[kdcdefaults]\n kdc_listen = \"\"\n kdc_tcp_listen = {address}\n\
             [realms]\n {NAME} = {{\n database_name = {path}/database\n \
             key_stash_file = {path}/stash\n }}\n\
             [logging]\n default = FILE:{path}/log\n"
        );
        fs::write(directory.join("kdc.conf"), settings).unwrap();
        succeed(tool("kdb5_util", &directory).args(["create", "-s", "-P", "master"]));
        for (file, principal) in [("server", SERVICE), ("alice", "alice"), ("bob", "bob")] {
            let add = format!("addprinc -randkey +requires_preauth {principal}");
            admin(&directory, &add);
            admin(&directory, &format!("ktadd -k {file}.keytab {principal}"));
        }
        let mut command = tool("krb5kdc", &directory);
        command.arg("-n").stderr(Stdio::null());
        let kdc = Kdc {
            process: command.spawn().unwrap(),
            directory,
            address,
        };
        eventually("the KDC listens", || {
            TcpStream::connect(&kdc.address).is_ok()
        });
        kdc
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = fs::remove_dir_all(&self.directory);
    }
}

/// Nothing is looked up in DNS, and the KDC is asked over TCP, which a `FaultProxy` can disturb.
fn write_client_settings(directory: &Path, kdc: &str) {
    let settings = format!(
        "[libdefaults]\n default_realm = {NAME}\n udp_preference_limit = 1\n \
         dns_lookup_kdc = false\n dns_lookup_realm = false\n dns_uri_lookup = false\n \
         dns_canonicalize_hostname = false\n rdns = false\n qualify_shortname = \"\"\n\
         [realms]\n {NAME} = {{\n kdc = {kdc}\n }}\n"
    );
    fs::write(directory.join("krb5.conf"), settings).unwrap();
}

/// Keeps a command away from the machine's own realm and tickets.
fn confine(command: &mut Command, directory: &Path) {
    command
        .env("KRB5_CONFIG", directory.join("krb5.conf"))
        .env("KRB5_KDC_PROFILE", directory.join("kdc.conf"))
        .env("KRB5CCNAME", directory.join("cache"))
        .env("KRB5_CLIENT_KTNAME", directory.join("default.keytab"));
}

fn tool(name: &str, directory: &Path) -> Command {
    let mut command = Command::new(name);
    confine(&mut command, directory);
    // Debian keeps the KDC's programs off the PATH of ordinary users.
    command.env("PATH", format!("{}:/usr/sbin", env::var("PATH").unwrap()));
    command.current_dir(directory);
    command
}

fn admin(directory: &Path, query: &str) {
    succeed(tool("kadmin.local", directory).args(query.split(' ')));
}

fn succeed(command: &mut Command) {
    let output = command.output();
    let output = output.unwrap_or_else(|e| panic!("{command:?}: {e}; .ci/kerberos installs it"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {said}");
}
