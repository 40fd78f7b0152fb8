//! Injects faults in three lanes that overlap freely: one for the servers, and one for each half
//! of the hosts. Each lane has its own generator, so a seed fixes its sequence of faults.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{slice, thread};

use fastrand::Rng;
use zklock::testing::{Cluster, FaultProxy, Outage, Request};

use crate::fleet::{Fleet, Host};
use crate::history::{Event, micros, now};
use crate::plan::{Fault, SESSION_TIMEOUT};
use crate::worker::{LINGERING, Order};

const CLIENT_DECKS: [&[Fault]; 2] = [
    &[Fault::Kill, Fault::Pause, Fault::Silence, Fault::LoseReply],
    &[
        Fault::Kill,
        Fault::Pause,
        Fault::Cut,
        Fault::Delay,
        Fault::LoseReply,
    ],
];
const SERVER_DECK: &[Fault] = &[Fault::Isolate, Fault::Restart];

/// The most time that workers get to take some locks and linger in them before a fault strikes.
const WARNING: Duration = Duration::from_secs(2);

pub struct Storm<'a> {
    cluster: &'a Cluster,
    fleet: &'a Fleet,
    is_over: AtomicBool,
}

impl<'a> Storm<'a> {
    pub fn new(cluster: &'a Cluster, fleet: &'a Fleet) -> Self {
        Storm {
            cluster,
            fleet,
            is_over: AtomicBool::new(false),
        }
    }

    /// Injects faults until `wait` returns. All of them have healed when this does.
    pub fn rage_during(&self, rng: &mut Rng, wait: impl FnOnce()) {
        // A thread that spawns a worker must bear the name of the test.
        let lane = || thread::Builder::new().name(thread::current().name().unwrap().to_owned());
        let halves = self.fleet.hosts.chunks(self.fleet.hosts.len().div_ceil(2));
        thread::scope(|scope| {
            for (hosts, deck) in halves.zip(CLIENT_DECKS) {
                let rng = rng.fork();
                let strike = move |fault, rng: &mut Rng| {
                    self.strike_client(fault, &hosts[rng.usize(..hosts.len())], rng);
                    thread::sleep(Duration::from_millis(rng.u64(300..1500)));
                };
                lane()
                    .spawn_scoped(scope, move || self.deal(deck, rng, strike))
                    .unwrap();
            }
            let rng = rng.fork();
            let strike = |fault, rng: &mut Rng| {
                thread::sleep(Duration::from_millis(rng.u64(2000..6000)));
                self.strike_servers(fault, rng);
            };
            lane()
                .spawn_scoped(scope, move || self.deal(SERVER_DECK, rng, strike))
                .unwrap();

            let _ends_even_on_a_panic = End(&self.is_over);
            wait();
        });
    }

    /// Plays the first deck to its end, so that the shortest run meets every fault in it.
    fn deal(&self, deck: &[Fault], mut rng: Rng, strike: impl Fn(Fault, &mut Rng)) {
        let mut deck = deck.to_vec();
        for round in 0.. {
            rng.shuffle(&mut deck);
            for &fault in &deck {
                if round > 0 && self.is_over.load(Ordering::Relaxed) {
                    return;
                }
                strike(fault, &mut rng);
            }
        }
    }

    fn recorded(&self, fault: Fault, target: String, inject_and_heal: impl FnOnce()) {
        self.fleet.note(Event::Injected {
            fault,
            target: target.clone(),
        });
        inject_and_heal();
        self.fleet.note(Event::Healed { target });
    }

    fn strike_client(&self, fault: Fault, host: &Host, rng: &mut Rng) {
        let length = outage(rng);
        let worker = || host.worker.lock();
        if fault == Fault::LoseReply {
            return self.lose_reply(host, length, rng);
        }
        // Lingering holds up the whole fleet, so most of it goes to where a holder may turn stale.
        let is_mild = matches!(fault, Fault::Kill | Fault::Delay);
        catch_holding(slice::from_ref(host), length, if is_mild { 25 } else { 60 });

        let network = |inject: &dyn Fn(&FaultProxy)| {
            host.proxies.iter().for_each(inject);
            thread::sleep(length);
            host.proxies.iter().for_each(FaultProxy::heal);
        };
        let round_trip = Duration::from_millis(rng.u64(50..1200));
        let target = format!("process {}", worker().process);
        self.recorded(fault, target, || match fault {
            Fault::Kill => self.fleet.kill_and_replace(host, rng),
            Fault::Pause => {
                worker().child.pause();
                thread::sleep(length);
                worker().child.resume();
            }
            Fault::Silence => network(&FaultProxy::silence),
            Fault::Cut => network(&FaultProxy::cut),
            Fault::Delay => network(&|proxy| proxy.delay(round_trip)),
            _ => unreachable!("{fault:?} is not in a client's deck"),
        });
    }

    /// Counts as a fault only if the trap springs. Half the time the host is then cut off, so that
    /// the outcome may never become known.
    fn lose_reply(&self, host: &Host, length: Duration, rng: &mut Rng) {
        let text = rng.choice(["/", "_c_", "_value"]).unwrap();
        let (skipped, is_cut_off) = (rng.usize(..6), rng.bool());
        let traps = host.proxies.each_ref().map(|proxy| {
            let mut matches = 0;
            proxy.lose_reply(Outage::Cut, move |request: &Request| {
                matches += usize::from(request.contains(text));
                matches > skipped
            })
        });
        let has_sprung =
            (0..200).any(|_| traps.iter().any(|trap| trap.wait(Duration::from_millis(3))));
        drop(traps);
        if has_sprung {
            let target = format!("process {}", host.worker.lock().process);
            self.recorded(Fault::LoseReply, target, || {
                if is_cut_off {
                    host.proxies.iter().for_each(FaultProxy::cut);
                    thread::sleep(length);
                }
            });
        }
        host.proxies.iter().for_each(FaultProxy::heal);
    }

    fn strike_servers(&self, fault: Fault, rng: &mut Rng) {
        let cluster = self.cluster;
        let leader = cluster.leader().unwrap();
        let victim = (leader + rng.choice([0, 0, 1, 2]).unwrap()) % 3;
        let role = if victim == leader {
            "leader"
        } else {
            "follower"
        };
        let target = format!("server {victim}, a {role}");
        let (length, loses_quorum) = (outage(rng), rng.u8(..4) == 0);

        if fault == Fault::Isolate {
            // Long enough, at times, for the server to notice.
            let length = length + outage(rng) / 2;
            catch_holding(&self.fleet.hosts, length, 20);
            return self.recorded(fault, target, || {
                cluster.isolate(victim);
                thread::sleep(length);
                cluster.heal();
            });
        }
        self.recorded(fault, target, || {
            cluster.stop(victim);
            if loses_quorum {
                let second = (victim + 1) % 3;
                self.recorded(Fault::LoseQuorum, format!("server {second}"), || {
                    cluster.isolate(second);
                    thread::sleep(length);
                    cluster.heal();
                });
            } else {
                thread::sleep(length / 2);
            }
            cluster.restart(victim).unwrap();
        });
    }
}

/// Either too short to end a lease, or around the end of a lease and of a session.
fn outage(rng: &mut Rng) -> Duration {
    let percent = if rng.u8(..3) == 0 {
        rng.u32(5..30)
    } else {
        rng.u32(50..160)
    };
    SESSION_TIMEOUT * percent / 100
}

/// Returns once some holder on these hosts will stay in its section for the whole `outage`.
fn catch_holding(hosts: &[Host], outage: Duration, percent: u8) {
    let linger = |length| {
        let until = now() + micros(length);
        hosts
            .iter()
            .for_each(|host| host.worker.lock().order(Order::Linger { until, percent }));
    };
    let mouths = Vec::from_iter(
        hosts
            .iter()
            .map(|host| host.worker.lock().child.lines().clone()),
    );
    let heard = || mouths.iter().flat_map(|lines| lines.try_iter());
    heard().for_each(drop);

    linger(WARNING + outage);
    let deadline = Instant::now() + WARNING;
    while !heard().any(|line| line == LINGERING) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(50));
    }
    linger(outage);
}

struct End<'a>(&'a AtomicBool);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
