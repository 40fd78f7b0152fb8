//! The faults of a run. Each is recorded once it is over.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use checker::{Fault, Time, What};
use sim::Stall;

use super::fleet::{Fleet, Member};
use super::history::{self, Scribe};
use super::plan::{Plan, Weather};
use crate::model::workload::Recorder;
use crate::model::{less_than, once_in, one_of};
use crate::zk::model::{Cluster, Condition, Route, address_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// One client's connection is reset.
    Reset,
    /// The same, and it cannot connect for a while.
    Cut,
    /// Nothing passes between a client and all servers, in one direction or both.
    Silence,
    /// The same for its present server only.
    ServerSilence,
    /// The same between two servers, or between one and all the others.
    PeerSilence,
    PeerReset,
    Freeze,
    Restart,
    Pause,
    /// One thread of a client does not run.
    Deschedule,
    /// A client's machine is busy: one thread after another loses the CPU for a few round trips.
    Hiccups,
    /// Several resets, each before the client has recovered from the last.
    Resets,
    /// A client and its server are cut off from all the rest, in one direction or both, by turns.
    Partition,
    /// The leader is cut off, and the others notice long before it does.
    Deposal,
    /// A server is frozen until the rest have long got over it. A client is reset as it thaws.
    Absence,
    /// A server applies commits late.
    Lag,
    /// The leader looks at requests late.
    Queueing,
    Throttling,
    Crash,
    /// An operator deletes a node.
    Deletion,
}

impl Kind {
    /// When one of these is short, it must cost nothing.
    pub(super) const OUTAGES: &[Kind] = &[
        Kind::Reset,
        Kind::Cut,
        Kind::Silence,
        Kind::ServerSilence,
        Kind::PeerSilence,
        Kind::PeerSilence,
        Kind::PeerReset,
        Kind::Freeze,
        Kind::Restart,
        Kind::Pause,
        Kind::Deschedule,
        Kind::Hiccups,
        Kind::Absence,
    ];
    pub(super) const OTHERS: &[Kind] = &[
        Kind::Resets,
        Kind::Resets,
        Kind::Partition,
        Kind::Partition,
        Kind::Deposal,
        Kind::Lag,
        Kind::Queueing,
        Kind::Throttling,
        Kind::Crash,
        Kind::Deletion,
    ];
}

/// Returns when all the run's faults are over.
pub(super) fn inflict(plan: &Arc<Plan>, fleet: &Arc<Fleet>) {
    let timeout = plan.timeout();
    let count = match plan.weather {
        Weather::Calm => return thread::sleep(3 * timeout),
        Weather::Mild => 3,
        Weather::Rough => 8,
        Weather::Split => 16,
        Weather::Stormy | Weather::Busy | Weather::Gusty => 100,
    };
    let mut strikes = Vec::new();
    if let Some(lag) = plan.lasting_lag {
        Cluster::ensemble(|it| it.set_lag(0, lag));
    }
    for _ in 0..count {
        let (gap, length) = match plan.weather {
            // By then the checker expects a client to have recovered from the last.
            Weather::Mild => (Duration::from_secs(4) + timeout, less_than(timeout / 3)),
            Weather::Split => (
                2 * timeout + less_than(timeout),
                timeout / 2 + less_than(timeout),
            ),
            Weather::Rough => (
                less_than(2 * timeout),
                less_than(timeout * one_of(&[1, 2, 3])),
            ),
            _ => (
                less_than(timeout / 8),
                less_than(timeout / one_of(&[1, 10, 10, 100])),
            ),
        };
        thread::sleep(gap);
        let strike = Strike {
            plan: plan.clone(),
            fleet: fleet.clone(),
            member: fleet.any_member(),
            length,
        };
        let kind = one_of(&plan.faults);
        match plan.weather {
            Weather::Mild => strike.run(kind),
            _ => strikes.push(thread::spawn(move || strike.run(kind))),
        }
    }
    strikes.into_iter().for_each(|it| it.join().unwrap());
    if let Some(lag) = plan.lasting_lag {
        Cluster::ensemble(|it| it.set_lag(0, Duration::ZERO));
        thread::sleep(lag);
        record(
            Fault::Slowness,
            None,
            Duration::ZERO,
            format!("Lag {lag:.1?} of server 0"),
        );
    }
}

fn record(fault: Fault, victim: Option<checker::Process>, from: Time, description: String) {
    history::record(What::Fault {
        fault,
        victim,
        from,
        description,
    });
}

struct Strike {
    plan: Arc<Plan>,
    fleet: Arc<Fleet>,
    member: Member,
    length: Duration,
}

fn any_silence() -> Condition {
    one_of(&[Condition::Silent, Condition::Unheard, Condition::Unanswered])
}

/// Sets what passes between `server` and all the others.
fn isolate(server: usize, is_unheard: bool, is_deaf: bool) {
    Cluster::ensemble(|ensemble| {
        for other in (0..ensemble.size()).filter(|&it| it != server) {
            ensemble.set_silence(server, other, is_unheard);
            ensemble.set_silence(other, server, is_deaf);
        }
    });
}

impl Strike {
    fn run(&self, kind: Kind) {
        let from = Scribe.now();
        let (fault, victim, detail) = match kind {
            Kind::Deletion => match self.delete_a_node() {
                Some((path, owner)) => (Fault::Deletion(path.clone()), Some(owner), path),
                None => return,
            },
            // Behind a balancer, or in other trouble, a client is never surely over it.
            Kind::Absence if self.plan.weather == Weather::Mild && self.plan.has_spare_server() => {
                return self.keep_the_leader_away();
            }
            Kind::Absence
            | Kind::Partition
            | Kind::Deposal
            | Kind::PeerSilence
            | Kind::PeerReset
            | Kind::Freeze
            | Kind::Restart
            | Kind::Lag
            | Kind::Queueing
            | Kind::Throttling => {
                let (fault, detail) = self.strike_a_server(kind);
                while !Cluster::ensemble(|it| it.is_whole()) {
                    thread::sleep(self.plan.timeout() / 50);
                }
                (fault, None, detail)
            }
            _ => {
                let (fault, detail) = self.strike_the_member(kind);
                (fault, Some(self.member.number()), detail)
            }
        };
        record(fault, victim, from, format!("{kind:?} {detail}"));
    }

    fn keep_the_leader_away(&self) {
        let (from, timeout) = (Scribe.now(), self.plan.timeout());
        let leader = Cluster::ensemble(|it| it.leader());
        let absence = 8 * timeout + Duration::from_secs(5);
        let thaw = sim::true_time() + absence;
        Cluster::ensemble(|it| it.freeze(leader.unwrap(), absence));
        while Cluster::ensemble(|it| it.leader()) == leader {
            thread::sleep(timeout / 50);
        }
        record(
            Fault::Outage,
            None,
            from,
            format!("Absence of leader {leader:?}"),
        );
        thread::sleep(thaw - sim::true_time() - less_than(timeout / 10));
        self.run(Kind::Reset);
    }

    fn strike_the_member(&self, kind: Kind) -> (Fault, String) {
        let (route, length) = (self.member.route, self.length);
        let peer = route.peer();
        let mut detail = format!("on server {:?}", peer.map(|(_, server)| server));
        match kind {
            Kind::Reset => route.reset(),
            Kind::Resets => {
                for _ in 0..2 + sim::pick(3) {
                    route.reset();
                    thread::sleep(less_than(self.plan.latency * one_of(&[3, 10, 100])));
                }
                return (Fault::Slowness, detail);
            }
            Kind::Cut => {
                one_of(&[Route::cut, Route::refuse])(route);
                thread::sleep(length);
                route.mend();
            }
            Kind::Silence | Kind::ServerSilence => {
                let (address, silence) = (peer.map(|(address, _)| address), any_silence());
                let set = |condition| match address.filter(|_| kind == Kind::ServerSilence) {
                    Some(address) => route.set(address, condition),
                    None => route.set_all(condition),
                };
                set(silence);
                thread::sleep(length);
                set(Condition::Working);
                detail = format!("{silence:?} {detail}");
            }
            Kind::Pause | Kind::Deschedule => {
                let process = self.member.process;
                let stall = if kind == Kind::Pause {
                    Stall::Process
                } else {
                    Stall::Thread
                };
                process.set_trap(sim::pick(one_of(&[10, 300])) as u64, stall(length));
                thread::sleep(self.plan.timeout() / 16);
                process.clear_trap();
                thread::sleep(length);
                return (Fault::Pause, detail);
            }
            Kind::Hiccups => {
                let (process, end) = (self.member.process, sim::true_time() + length);
                while sim::true_time() < end {
                    let stall = less_than(self.plan.timeout() / 25);
                    process.set_trap(sim::pick(300) as u64, Stall::Thread(stall));
                    thread::sleep(less_than(self.plan.timeout() / 50));
                }
                process.clear_trap();
                thread::sleep(self.plan.timeout() / 25);
                return (Fault::Pause, detail);
            }
            Kind::Crash => {
                self.fleet.crash(&self.member);
                return (Fault::Crash, detail);
            }
            _ => unreachable!("{kind:?} is no fault of a client"),
        }
        (Fault::Outage, detail)
    }

    fn strike_a_server(&self, kind: Kind) -> (Fault, String) {
        let size = self.plan.ensemble.servers;
        let leader = Cluster::ensemble(|it| it.leader());
        let members = self.member.route.peer().map(|(_, server)| server);
        let server = one_of(&[leader, members, None]).unwrap_or(sim::pick(size));
        let mut detail = format!("of server {server}, leader {leader:?}");
        let lasting = |set: &dyn Fn(bool)| {
            set(true);
            thread::sleep(self.length);
            set(false);
        };
        let delay = less_than(self.plan.timeout() / one_of(&[2, 10, 40]));
        match kind {
            Kind::PeerSilence => {
                let others = (0..size).filter(|&it| it != server && !once_in(4));
                let (is_unheard, is_deaf) = one_of(&[(true, true), (true, false), (false, true)]);
                let mut pairs = Vec::new();
                for other in others {
                    pairs.extend(is_unheard.then_some((server, other)));
                    pairs.extend(is_deaf.then_some((other, server)));
                }
                detail = format!("{pairs:?} {detail}");
                lasting(&|on| {
                    for &(from, to) in &pairs {
                        Cluster::ensemble(|it| it.set_silence(from, to, on));
                    }
                });
            }
            Kind::Partition => {
                let server = members.unwrap_or(server);
                let (route, own) = (self.member.route, self.member.route.peer());
                let addresses = (0..size)
                    .map(address_of)
                    .filter(|&it| Some(it) != own.map(|it| it.0));
                let addresses: Vec<_> = addresses.collect();
                addresses
                    .iter()
                    .for_each(|&it| route.set(it, Condition::Silent));
                let brief = less_than(self.plan.timeout() / 3);
                for length in [brief, 2 * self.length] {
                    let (is_unheard, is_deaf) =
                        one_of(&[(true, true), (true, false), (false, true)]);
                    isolate(server, is_unheard, is_deaf);
                    thread::sleep(length);
                }
                isolate(server, false, false);
                addresses
                    .iter()
                    .for_each(|&it| route.set(it, Condition::Working));
                detail = format!(
                    "of p{} and server {server}, leader {leader:?}",
                    self.member.number()
                );
            }
            Kind::Deposal => {
                let leader = leader.unwrap_or(server);
                isolate(leader, true, true);
                for other in (0..size).filter(|&it| it != leader) {
                    Cluster::ensemble(|it| (it.stop(other), it.start(other)));
                }
                thread::sleep(2 * self.length);
                isolate(leader, false, false);
            }
            Kind::PeerReset => Cluster::ensemble(|it| it.reset_peers(server)),
            Kind::Freeze | Kind::Absence => Cluster::ensemble(|it| it.freeze(server, self.length)),
            Kind::Restart => {
                Cluster::ensemble(|it| it.stop(server));
                thread::sleep(self.length);
                Cluster::ensemble(|it| it.start(server));
            }
            Kind::Lag | Kind::Queueing | Kind::Throttling => {
                let percent = one_of(&[5, 30, 90]);
                lasting(&|on| {
                    Cluster::ensemble(|it| match kind {
                        Kind::Lag => it.set_lag(server, delay * u32::from(on)),
                        Kind::Queueing => it.set_queueing(server, delay * u32::from(on)),
                        _ => it.set_throttling(server, percent * usize::from(on)),
                    });
                });
                thread::sleep(delay);
                return (
                    Fault::Slowness,
                    format!("{delay:.1?} or {percent}% {detail}"),
                );
            }
            _ => unreachable!("{kind:?} is no fault of a server"),
        }
        (Fault::Outage, detail)
    }

    /// Returns the path of the node's primitive, and its owner.
    fn delete_a_node(&self) -> Option<(String, checker::Process)> {
        let nodes = Cluster::ensemble(|it| it.nodes());
        let (node, identity) = nodes.get(sim::pick(nodes.len().max(1)))?;
        let owner = str::from_utf8(identity).ok()?.parse().ok()?;
        Cluster::ensemble(|it| it.delete(node.clone()));
        // It is over once the servers have had time to apply it.
        thread::sleep(self.plan.conditions().promptly);
        let (directory, _) = node.rsplit_once('/')?;
        let path = directory
            .trim_end_matches("/leases")
            .trim_end_matches("/locks");
        Some((path.into(), owner))
    }
}
