//! Runs Curator and kazoo, one process each, and drives their locks.
//!
//! A peer prints a loopback port and lives until its input closes. Each connection to that port is
//! one lock object. Its first line is the path, the kind of lock and that kind's arguments; each
//! later line is `try`, `acquire`, `release` or `increment FILE TIMES`, and gets one line back.
//! Tabs separate words. Curator's mutex and read-write lock also take `make-revocable`,
//! `await-revocation` and `revoke-first`.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, unbounded};

use crate::common::{PATIENCE, curator, debian, server};

pub static CURATOR: LazyLock<Peer> = LazyLock::new(|| {
    let jars = curator::jars().unwrap();
    let home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    let mut java = Command::new(home.map_or("java".into(), |h| Path::new(&h).join("bin/java")));
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
    // `java` compiles a single source file itself, also where Debian installed no `javac`.
    java.arg(env::join_paths(jars).unwrap());
    Peer::start(java.arg(source("CuratorPeer.java")))
});

pub static KAZOO: LazyLock<Peer> = LazyLock::new(|| {
    let root = debian::fetch("kazoo", &["python3-kazoo", "python3-six"]).unwrap();
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", root.join("usr/lib/python3/dist-packages"));
    // No site packages, so no other kazoo; and no byte code in the shared cache.
    Peer::start(python.args(["-S", "-B"]).arg(source("kazoo_peer.py")))
});

fn source(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/interop/peers").join(name)
}

pub struct Peer {
    port: u16,
    _process: Child,
}

impl Peer {
    fn start(command: &mut Command) -> Peer {
        command.arg(server().address());
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = spawned.unwrap_or_else(|e| panic!("cannot run {command:?}: {e}"));
        let mut line = String::new();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        output.read_line(&mut line).unwrap();
        Peer {
            port: line.trim().parse().expect("the peer did not start"),
            _process: process,
        }
    }

    /// `kind` is the name of a lock in the peer's library, and then its arguments.
    pub fn lock(&self, path: &str, kind: &[&str]) -> TheirLock {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let lines = BufReader::new(socket.try_clone().unwrap()).lines();
        let (sender, replies) = unbounded();
        thread::spawn(move || lines.map_while(Result::ok).all(|l| sender.send(l).is_ok()));
        let lock = TheirLock {
            path: path.to_owned(),
            socket,
            replies,
        };
        lock.send(&[&[path], kind].concat());
        lock
    }
}

pub struct TheirLock {
    pub path: String,
    socket: TcpStream,
    replies: Receiver<String>,
}

impl TheirLock {
    /// Does not wait for the reply.
    pub fn send(&self, words: &[&str]) {
        let line = words.join("\t") + "\n";
        (&self.socket).write_all(line.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn reply(&self) -> String {
        self.replies.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    pub fn succeeds(&self) {
        assert_eq!(self.reply(), "true");
    }

    #[track_caller]
    pub fn stays_blocked(&self) {
        let reply = self.replies.recv_timeout(Duration::from_millis(300));
        assert!(reply.is_err_and(|e| e.is_timeout()), "the peer got in");
    }

    #[track_caller]
    pub fn try_acquire(&self) -> bool {
        self.send(&["try"]);
        self.reply().parse().unwrap()
    }

    #[track_caller]
    pub fn acquire(&self) {
        self.send(&["acquire"]);
        self.succeeds();
    }

    #[track_caller]
    pub fn release(&self) {
        self.send(&["release"]);
        self.succeeds();
    }
}

impl Drop for TheirLock {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
