//! Runs the crate `scripts` on the simulated ensemble. `tests/ensemble` runs it on real servers.

use std::cell::Cell;
use std::panic;
use std::thread;
use std::time::Duration;

use scripts::{Fault, PATIENCE, SERVERS, SYNC_LIMIT, Stage, TICK};

use super::cluster::{Cluster, LENGTH};
use super::socket::SimulatedSocket;
use super::{Route, Settings, address_of};
use crate::model::{less_than, seeds_or};
use crate::zk::network::Socket;

const MILLISECOND: Duration = Duration::from_millis(1);
/// Longer than any script.
const AGES: Duration = Duration::from_secs(1000);

scripts::tests!(run);

fn run(script: fn(&dyn Stage)) {
    for seed in seeds_or(0..10) {
        let main = move || {
            let settings = Settings {
                servers: SERVERS,
                tick: TICK,
                sync_limit: SYNC_LIMIT,
                latency: less_than(MILLISECOND),
                election: TICK,
                rounds_expiry: true,
                ..Settings::STANDALONE
            };
            Cluster::run(settings, || scripts::perform(&Simulated::default(), script));
        };
        let passed = panic::catch_unwind(|| sim::run(seed, main)).is_ok();
        assert!(passed, "replay with MODEL_SEEDS={seed}..{}", seed + 1);
    }
}

#[derive(Default)]
struct Simulated {
    isolated: Cell<Option<usize>>,
}

impl Simulated {
    fn set(&self, fault: Fault, id: usize, is_on: bool) {
        let delay = AGES * u32::from(is_on);
        Cluster::ensemble(|it| match fault {
            Fault::Isolation => {
                self.isolated.set(is_on.then_some(id));
                for other in (0..SERVERS).filter(|&other| other != id) {
                    it.set_silence(id, other, is_on);
                    it.set_silence(other, id, is_on);
                }
            }
            Fault::Freeze if is_on => it.freeze(id, delay),
            Fault::Freeze => it.thaw(id),
            Fault::Lag | Fault::FallingAsleep => {
                it.set_lag(id, delay);
                it.hurry_commits(id);
            }
            Fault::Overload => it.set_throttling(id, 100 * usize::from(is_on)),
            Fault::Queueing => {
                it.set_queueing(id, delay);
                it.hurry_requests(id);
            }
            Fault::NoPings => it.put_off_pings(id, delay),
            Fault::SlowClosing => it.set_closing_delay(id, delay),
        });
    }
}

impl Stage for Simulated {
    fn connect(&self, server: usize) -> Box<dyn scripts::Socket> {
        let route = Route::new();
        let pipe = Cluster::with(|cluster| cluster.open(route.0, address_of(server)));
        Box::new(Connection {
            socket: SimulatedSocket(pipe.unwrap()),
            inbox: Vec::new(),
            is_closed: false,
        })
    }

    fn leader(&self) -> usize {
        let leader = || Cluster::ensemble(|it| it.leader());
        let leads = || leader().is_some_and(|id| Some(id) != self.isolated.get());
        <dyn Stage>::wait_until(self, "a server leads", leads);
        leader().unwrap()
    }

    fn begin(&self, fault: Fault, server: usize) {
        self.set(fault, server, true);
        if fault == Fault::SlowClosing {
            let has_doomed = || Cluster::ensemble(|it| it.has_doomed(server));
            <dyn Stage>::wait_until(self, "a session has expired", has_doomed);
        }
    }

    fn end(&self, fault: Fault, server: usize) {
        self.set(fault, server, false);
    }

    fn now(&self) -> Duration {
        sim::true_time()
    }

    fn sleep(&self, time: Duration) {
        thread::sleep(time);
    }
}

struct Connection {
    socket: SimulatedSocket,
    inbox: Vec<u8>,
    is_closed: bool,
}

impl scripts::Socket for Connection {
    fn send(&mut self, frame: &[u8]) {
        self.socket.write(&mut frame.to_vec()).unwrap();
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        let deadline = sim::true_time() + PATIENCE;
        while self.inbox.is_empty() && !self.is_closed {
            assert!(sim::true_time() < deadline, "the server says nothing");
            thread::sleep(less_than(MILLISECOND));
            self.is_closed = self.socket.read(&mut self.inbox).is_err();
        }
        let length = u32::from_be_bytes(*self.inbox.first_chunk()?) as usize;
        Some(self.inbox.drain(..LENGTH + length).skip(LENGTH).collect())
    }
}
