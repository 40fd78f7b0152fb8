//! The faults of the servers. Each lasts until all three take writes again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use checker::Fault;
use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use zklock::testing::Server;

use super::Weather;
use crate::common::{Observer, eventually};
use crate::session::Session;
use crate::workload::Recorder;

/// Its listing is long work for a server.
const BALLAST: &str = "/ballast";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerFault {
    /// A server is cut off from the other two, but not from its clients.
    Isolate,
    /// At times a second server is isolated meanwhile, so that there is no quorum.
    Restart,
    /// The leader does not run.
    Freeze,
    /// A follower applies commits late.
    Lag,
}

pub fn prepare_lag(observer: &Observer) {
    let filling = "x".repeat(8000);
    for index in 0..100 {
        observer.create(&format!("{BALLAST}/{index}{filling}"), b"");
    }
}

impl Weather<'_> {
    pub(super) fn strike_servers(&self, kind: ServerFault, length: Duration, rng: &mut Rng) {
        let cluster = self.cluster;
        // A fault in another lane may have left no quorum.
        let mut leader = None;
        eventually("a server leads", || {
            leader = cluster.leader().ok();
            leader.is_some()
        });
        let leader = leader.unwrap();
        let offset = match kind {
            ServerFault::Freeze => 0,
            ServerFault::Lag => rng.usize(1..3),
            ServerFault::Isolate | ServerFault::Restart => rng.choice([0, 0, 1, 2]).unwrap(),
        };
        let victim = (leader + offset) % 3;
        let mut description = format!("{kind:?} of server {victim}, leader {leader}");
        let (from, mut fault) = (self.journal.now(), Fault::Outage);
        match kind {
            // Long enough, at times, for the server to notice.
            ServerFault::Isolate => self.isolate(victim, length * 3 / 2),
            ServerFault::Restart => {
                cluster.stop(victim);
                if rng.u8(..4) == 0 {
                    description += ", without a quorum";
                    self.isolate((victim + 1) % 3, length);
                } else {
                    thread::sleep(length / 2);
                }
                cluster.restart(victim).unwrap();
            }
            ServerFault::Freeze => {
                let jvm = jvm_of(cluster.server(victim));
                kill(jvm, Signal::SIGSTOP).unwrap();
                // The followers give up on it after five seconds.
                let is_deposed = length > Duration::from_secs(4);
                thread::sleep(if is_deposed { length * 3 / 2 } else { length });
                kill(jvm, Signal::SIGCONT).unwrap();
            }
            ServerFault::Lag => {
                self.laggard.store(victim, Relaxed);
                fault = Fault::Slowness;
                let address = cluster.server(victim).address();
                description += &match lag(address, length, rng.usize(20..120)) {
                    Ok(longest) => format!(", by up to {longest:.0?}"),
                    Err(error) => format!(", until {error}"),
                };
            }
        }
        let takes_writes = |index| Session::open(cluster.server(index).address())?.write();
        eventually("the servers are whole", || {
            [0, 1, 2].into_iter().try_for_each(takes_writes).is_ok()
        });
        self.journal.note_fault(fault, None, from, description);
    }

    fn isolate(&self, index: usize, length: Duration) {
        self.cluster.isolate(index);
        thread::sleep(length);
        self.cluster.heal();
    }
}

/// A server applies a commit only once it has finished the reads that it has begun. So this sends
/// it long reads, `depth` at a time. Returns the longest that a write then took.
fn lag(address: &str, length: Duration, depth: usize) -> io::Result<Duration> {
    let (mut reader, mut writer) = (Session::open(address)?, Session::open(address)?);
    let end = Instant::now() + length;
    thread::scope(|scope| {
        scope.spawn(|| -> io::Result<()> {
            while Instant::now() < end {
                for _ in 0..depth {
                    reader.ask_for_children(BALLAST)?;
                }
                for _ in 0..depth {
                    reader.receive()?;
                }
            }
            Ok(())
        });
        let mut longest = Duration::ZERO;
        while Instant::now() < end {
            let began = Instant::now();
            writer.write()?;
            longest = longest.max(began.elapsed());
            thread::sleep(Duration::from_millis(50));
        }
        Ok(longest)
    })
}

/// Only this server's JVM and the shell around it have its configuration as an argument.
fn jvm_of(server: &Server) -> Pid {
    let config = server.data_dir().with_file_name("zoo.cfg");
    let is_it = |process: &fs::DirEntry| {
        let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        let words = Vec::from_iter(line.split_terminator('\0'));
        words.first().is_some_and(|it| it.ends_with("java"))
            && words.last().copied() == config.to_str()
    };
    let process = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .find(is_it)
        .expect("the server runs");
    Pid::from_raw(process.file_name().to_str().unwrap().parse().unwrap())
}
