//! One ZooKeeper process.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use parking_lot::Mutex;

use super::jvm::{Jvm, Scratch};
use super::port::Port;
use super::{ServerBuilder, install};
use crate::Client;

/// A real ZooKeeper server on a free loopback port.
///
/// Dropping it stops the server and removes its data. On Unix that also happens when this process
/// ends without dropping it, by SIGKILL even, so tests can share one in a `static`.
pub struct Server {
    // First, so that the JVM is gone before its directory and its ports are.
    jvm: Mutex<Option<Jvm>>,
    java: PathBuf,
    args: Vec<OsString>,
    data: PathBuf,
    scratch: Scratch,
    port: Port,
    secure_port: Option<Port>,
}

impl Server {
    /// Starts a server with the [default settings](ServerBuilder) and waits until it serves.
    ///
    /// # Errors
    ///
    /// `NotFound`, with the command that fixes it, if Java is missing or ZooKeeper can be neither
    /// [found nor fetched](super). If the server does not come up, the error ends with its log.
    pub fn start() -> io::Result<Server> {
        Server::builder().start()
    }

    /// Configures a server, or a cluster of them.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::new()
    }

    /// Where clients connect, as `127.0.0.1:port`. A restart does not change it.
    pub fn address(&self) -> &str {
        &self.port.address
    }

    /// A new client of this server, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`Client::connect`].
    pub fn client(&self) -> crate::Result<Client> {
        Client::connect(self.address())
    }

    /// Where clients connect with TLS, if [`ServerBuilder::secure_port`] asked for that.
    pub fn secure_address(&self) -> Option<&str> {
        self.secure_port.as_ref().map(|port| &*port.address)
    }

    /// The directory of the server's snapshots and logs, for [`ServerBuilder::data_from`].
    pub fn data_dir(&self) -> &Path {
        &self.data
    }

    /// Kills the server, as a crash would, and keeps its data. It is dead when this returns.
    pub fn stop(&self) {
        *self.jvm.lock() = None;
    }

    /// Stops the server if it runs, starts it on the same port and data, and waits until it
    /// serves. Sessions survive.
    ///
    /// # Errors
    ///
    /// If the server does not come up.
    pub fn restart(&self) -> io::Result<()> {
        self.spawn()?;
        self.await_serving()
    }

    /// Like [`restart`](Self::restart), but the server has forgotten every node and session.
    ///
    /// # Errors
    ///
    /// If the data cannot be removed or the server does not come up.
    pub fn restart_empty(&self) -> io::Result<()> {
        self.stop();
        fs::remove_dir_all(self.data.join("version-2"))?;
        self.restart()
    }

    /// Sends a four-letter word, such as `mntr` or `wchp`, and returns the answer.
    ///
    /// # Errors
    ///
    /// If the server is stopped, or does not answer within 30 s.
    pub fn command(&self, word: &str) -> io::Result<String> {
        self.ask(word, Duration::from_secs(30))
    }

    /// A server that is ready to be spawned.
    pub(super) fn prepare(mut builder: ServerBuilder) -> io::Result<Server> {
        let java = install::java()?;
        let scratch = Scratch::create()?;
        let port = Port::reserve()?;
        builder = builder.setting("clientPort", &port.number.to_string());
        let secure_port = builder.secure.then(Port::reserve).transpose()?;
        if let Some(port) = &secure_port {
            builder = builder.setting("secureClientPort", &port.number.to_string());
        }
        let data = scratch.path.join("data");
        Ok(Server {
            jvm: Mutex::new(None),
            java,
            args: builder.write(&scratch.path.join("zoo.cfg"), &data)?,
            data,
            scratch,
            port,
            secure_port,
        })
    }

    pub(super) fn spawn(&self) -> io::Result<()> {
        let mut jvm = self.jvm.lock();
        *jvm = None;
        *jvm = Some(Jvm::spawn(&self.java, &self.args, &self.scratch)?);
        Ok(())
    }

    pub(super) fn is_running(&self) -> bool {
        let mut jvm = self.jvm.lock();
        jvm.as_mut().is_some_and(|jvm| !jvm.has_exited())
    }

    /// The directory's name in the answer proves that the port did not go to another program.
    pub(super) fn await_serving(&self) -> io::Result<()> {
        self.await_answer("conf", &self.scratch.name)?;
        // ZooKeeper binds the TLS port only after the plain one has begun to serve.
        let listens = |address| TcpStream::connect(address).is_ok();
        self.await_until(|| self.secure_address().is_none_or(listens))
    }

    pub(super) fn await_answer(&self, word: &str, expected: &str) -> io::Result<()> {
        self.await_until(|| self.answers(word, expected))
    }

    fn await_until(&self, ready: impl Fn() -> bool) -> io::Result<()> {
        let answered = poll(|| {
            if self.is_running() {
                ready().then_some(Ok(()))
            } else {
                Some(Err(self.failure("exited")))
            }
        });
        answered.unwrap_or_else(|| Err(self.failure("did not come up in time")))
    }

    /// A server that is starting may accept the connection and never answer, hence the short wait.
    pub(super) fn answers(&self, word: &str, expected: &str) -> bool {
        let answer = self.ask(word, Duration::from_secs(1));
        answer.is_ok_and(|text| text.contains(expected))
    }

    fn ask(&self, word: &str, patience: Duration) -> io::Result<String> {
        let mut stream = TcpStream::connect(self.address())?;
        stream.set_read_timeout(Some(patience))?;
        stream.write_all(word.as_bytes())?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    fn failure(&self, what: &str) -> io::Error {
        let log = fs::read(self.scratch.log()).unwrap_or_default();
        let kind = if String::from_utf8_lossy(&log).contains("BindException") {
            io::ErrorKind::AddrInUse
        } else {
            io::ErrorKind::Other
        };
        let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(4000)..]);
        let address = self.address();
        let text = format!("ZooKeeper at {address} {what}; its log ends:\n{tail}");
        io::Error::new(kind, text)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.address()).finish()
    }
}

/// Asks until there is an answer, for as long as a JVM may need on an overloaded machine.
pub(super) fn poll<T>(mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        let answer = ask();
        if answer.is_some() || Instant::now() > deadline {
            return answer;
        }
        thread::sleep(Duration::from_millis(25));
    }
}
