//! A real cluster, with a debugger on each of its servers.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::unbounded;
use scripts::{Fault, PATIENCE, SERVERS, SYNC_LIMIT, Socket, Stage, THROTTLE_AFTER, TICK};
use zklock::testing::{Cluster, Server};

use crate::bystander::Bystander;
use crate::debugger::Debugger;

pub struct Real {
    bystander: Option<Bystander>,
    pub cluster: Cluster,
    debuggers: Vec<RefCell<Debugger>>,
    started: Instant,
}

impl Real {
    /// For scripts, which need a [`Bystander`].
    pub fn start() -> Real {
        let mut stage = Real::start_without_clients();
        let addresses = (0..SERVERS).map(|it| stage.cluster.server(it).address().parse().unwrap());
        stage.bystander = Some(Bystander::start(&stage, addresses.collect()));
        stage
    }

    pub fn start_without_clients() -> Real {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, callers) = unbounded();
        thread::spawn(move || {
            let debuggers = listener.incoming().flatten().flat_map(Debugger::greet);
            debuggers.for_each(|debugger| _ = sender.send(debugger));
        });
        let agent = format!("-agentlib:jdwp=transport=dt_socket,suspend=n,address={address}");
        let throttle = THROTTLE_AFTER.as_millis();
        let builder = Server::builder()
            .setting("tickTime", &TICK.as_millis().to_string())
            .setting("syncLimit", &SYNC_LIMIT.to_string())
            .setting("maxSessionTimeout", "3600000")
            .jvm_flag("-Dzookeeper.enableEagerACLCheck=true")
            .jvm_flag("-Dznode.container.checkIntervalMs=200")
            .jvm_flag(format!("-Dzookeeper.throttled_op_wait_time={throttle}"))
            // This is also how often a server looks for idle connections to hang up on.
            .jvm_flag("-Dzookeeper.nio.sessionlessCnxnTimeout=2000000000")
            .jvm_flag(agent);
        let cluster = builder.start_cluster().unwrap();

        let mut callers: Vec<_> = callers.try_iter().collect();
        let debuggers = (1..=SERVERS).map(|id| {
            let name = format!("QuorumPeer[myid={id}]");
            let index = callers.iter_mut().position(|it| it.thread(&name).is_ok());
            RefCell::new(callers.remove(index.expect("each JVM has called in")))
        });
        Real {
            bystander: None,
            cluster,
            debuggers: debuggers.collect(),
            started: Instant::now(),
        }
    }

    fn stop_thread(&self, fault: Fault, server: usize) -> io::Result<()> {
        let mut debugger = self.debuggers[server].borrow_mut();
        let thread = debugger.thread(thread_behind(fault))?;
        if fault == Fault::SlowClosing {
            // It steps through a set only when it has taken expired sessions out of its queue.
            let iterator = "java/util/concurrent/ConcurrentHashMap$KeyIterator";
            return debugger.stop_in(&thread, iterator, "next");
        }
        if fault == Fault::FallingAsleep {
            let processor = "org/apache/zookeeper/server/quorum/CommitProcessor";
            return debugger.stop_before_lock(&thread, processor, "run");
        }
        let is_stopped = || debugger.try_stop(&thread).unwrap();
        <dyn Stage>::wait_until(self, "the thread is idle", is_stopped);
        Ok(())
    }
}

/// How the name begins of the thread which, by being slow, causes this fault.
fn thread_behind(fault: Fault) -> &'static str {
    match fault {
        Fault::Lag | Fault::FallingAsleep => "CommitProcessor",
        Fault::Overload => "RequestThrottler",
        Fault::Queueing => "ProcessThread",
        Fault::NoPings => "QuorumPeer[",
        Fault::SlowClosing => "SessionTracker",
        Fault::Isolation | Fault::Freeze => unreachable!("{fault:?} is not of one thread"),
    }
}

impl Stage for Real {
    fn connect(&self, server: usize) -> Box<dyn Socket> {
        let stream = TcpStream::connect(self.cluster.server(server).address()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Box::new(Connection(stream))
    }

    fn leader(&self) -> usize {
        self.cluster.leader().unwrap()
    }

    fn begin(&self, fault: Fault, server: usize) {
        match fault {
            Fault::Isolation => self.cluster.isolate(server),
            Fault::Freeze => self.debuggers[server].borrow_mut().freeze().unwrap(),
            _ => self.stop_thread(fault, server).unwrap(),
        }
    }

    fn end(&self, fault: Fault, server: usize) {
        let mut debugger = self.debuggers[server].borrow_mut();
        match fault {
            Fault::Isolation => self.cluster.heal(),
            Fault::Freeze => debugger.thaw().unwrap(),
            _ => {
                let thread = debugger.thread(thread_behind(fault)).unwrap();
                debugger.resume(&thread).unwrap();
            }
        }
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, time: Duration) {
        thread::sleep(time);
    }
}

struct Connection(TcpStream);

impl Connection {
    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame)?;
        Ok(frame)
    }
}

impl Socket for Connection {
    fn send(&mut self, frame: &[u8]) {
        // The next read shows that the server has hung up.
        let _ = self.0.write_all(frame);
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        match self.read_frame().map_err(|error| error.kind()) {
            Ok(frame) => Some(frame),
            Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => None,
            Err(kind) => panic!("the server says nothing: {kind}"),
        }
    }
}
