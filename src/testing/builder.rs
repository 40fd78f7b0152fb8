//! How a server is configured.

use std::ffi::OsString;
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::{Cluster, Server, install};

const SETTINGS: [(&str, &str); 10] = [
    ("tickTime", "200"),
    ("initLimit", "50"),
    ("syncLimit", "25"),
    ("maxSessionTimeout", "60000"),
    ("maxClientCnxns", "0"),
    ("clientPortListenBacklog", "1024"),
    ("clientPortAddress", "127.0.0.1"),
    ("admin.enableServer", "false"),
    ("4lw.commands.whitelist", "*"),
    ("fastleader.maxNotificationInterval", "1000"),
];

const FLAGS: [&str; 5] = [
    // A killed JVM would leave its counters in the system's temporary directory.
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dznode.container.checkIntervalMs=1000",
    "-Dzookeeper.jmx.log4j.disable=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

const QUICK_FLAGS: [&str; 5] = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Xms64m",
    "-Dzookeeper.forceSync=no",
    "-Dzookeeper.preAllocSize=1024",
];

/// Configures a [`Server`], or each server of a [`Cluster`].
///
/// By default a tick is 200 ms, sessions may last from 0.4 to 60 s, a server cut off from its
/// leader notices after 5 s, connections are unlimited and empty containers go within a second
/// or two.
///
/// ```
/// let builder = zklock::testing::Server::builder().setting("maxSessionTimeout", "4000");
/// assert!(builder.start()?.command("conf")?.contains("maxSessionTimeout=4000"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ServerBuilder {
    settings: Vec<(String, String)>,
    flags: Vec<OsString>,
    jars: Vec<PathBuf>,
    data: Option<PathBuf>,
    production: bool,
    pub(super) secure: bool,
}

impl ServerBuilder {
    pub(super) fn new() -> Self {
        let settings = SETTINGS.map(|(key, value)| (key.to_owned(), value.to_owned()));
        ServerBuilder {
            settings: settings.into(),
            flags: Vec::new(),
            jars: Vec::new(),
            data: None,
            production: false,
            secure: false,
        }
    }

    /// Adds a line to `zoo.cfg`. It overrides the default and any earlier value.
    pub fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Passes one argument to `java`, after the default ones.
    pub fn jvm_flag(mut self, flag: impl Into<OsString>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Adds a jar to the end of the class path.
    pub fn jar(mut self, path: impl Into<PathBuf>) -> Self {
        self.jars.push(path.into());
        self
    }

    /// Starts from a copy of this data directory, the one that holds `version-2`.
    pub fn data_from(mut self, dir: impl Into<PathBuf>) -> Self {
        self.data = Some(dir.into());
        self
    }

    /// Syncs each write to disk and leaves the JVM its full compiler and its own choice of
    /// collector, as a benchmark needs. The default gives these up for a quick start.
    pub fn production(mut self) -> Self {
        self.production = true;
        self
    }

    /// Also listens for TLS, at [`Server::secure_address`]. Name the key store with
    /// [`setting`](Self::setting), and add Netty with [`jar`](Self::jar) if ZooKeeper lacks it.
    pub fn secure_port(mut self) -> Self {
        self.secure = true;
        let netty = "org.apache.zookeeper.server.NettyServerCnxnFactory";
        self.setting("serverCnxnFactory", netty)
            .setting("secureClientPortAddress", "127.0.0.1")
    }

    /// Starts one server and waits until it serves.
    ///
    /// # Errors
    ///
    /// As [`Server::start`].
    pub fn start(&self) -> io::Result<Server> {
        retry_if_port_taken(|| {
            let server = Server::prepare(self.clone())?;
            server.restart()?;
            Ok(server)
        })
    }

    /// Starts three servers and waits until they all serve.
    ///
    /// # Errors
    ///
    /// As [`Server::start`].
    pub fn start_cluster(&self) -> io::Result<Cluster> {
        retry_if_port_taken(|| Cluster::launch(self))
    }

    /// Writes `zoo.cfg` and the data directory, and returns the arguments for `java`.
    pub(super) fn write(&self, config: &Path, data: &Path) -> io::Result<Vec<OsString>> {
        let mut text = format!("dataDir={}\n", escape(&data.to_string_lossy()));
        for (key, value) in &self.settings {
            let _ = writeln!(text, "{}={}", escape(key), escape(value));
        }
        fs::write(config, text)?;
        match &self.data {
            Some(from) => copy_tree(from, data)
                .map_err(|e| io::Error::new(e.kind(), format!("cannot copy {from:?}: {e}")))?,
            None => fs::create_dir(data)?,
        }

        let jars = [install::jars()?, self.jars.clone()].concat();
        let mut args = Vec::from(FLAGS.map(OsString::from));
        if !self.production {
            args.extend(QUICK_FLAGS.map(OsString::from));
        }
        args.extend(self.flags.iter().cloned());
        args.extend([
            "-cp".into(),
            env::join_paths(jars).map_err(io::Error::other)?,
            "org.apache.zookeeper.server.quorum.QuorumPeerMain".into(),
            config.into(),
        ]);
        Ok(args)
    }
}

// Settings and flags may hold the passwords of key stores.
impl fmt::Debug for ServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBuilder").finish_non_exhaustive()
    }
}

/// A program that knows nothing of our claim may bind a port before the JVM does.
fn retry_if_port_taken<T>(start: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match start() {
        Err(e) if e.kind() == io::ErrorKind::AddrInUse => start(),
        outcome => outcome,
    }
}

/// Java's properties format, in which any character may be written as `\uXXXX`.
fn escape(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(b) if b.is_ascii_alphanumeric() || b"./-_*".contains(&b) => char::from(b).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy_tree(&from.join(&name), &to.join(&name))
    })
}
