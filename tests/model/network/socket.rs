//! The near end of the simulated network: what a client's driver runs on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sim::Signal;

use super::cluster::{Cluster, LENGTH, Pipe};
use super::route::Condition;
use crate::clock;
use crate::model::less_than;
use crate::zk::hosts::Host;
use crate::zk::network::{Answer, Network, Opened, Socket, Waker};

const EACCES: i32 = 13;

pub(crate) struct SimulatedNetwork {
    route: usize,
    signal: Arc<Signal>,
    /// Each with the time of its answer.
    lookups: VecDeque<(usize, Instant)>,
}

impl SimulatedNetwork {
    pub(super) fn on(route: usize) -> SimulatedNetwork {
        Cluster::with(|cluster| {
            cluster.users += 1;
            SimulatedNetwork {
                route,
                signal: cluster.routes[route].driver.clone(),
                lookups: VecDeque::new(),
            }
        })
    }
}

/// When the client can read the next frame, or the end. A reset gets through any silence.
fn next_arrival(cluster: &Cluster, pipe: &Pipe) -> Option<Duration> {
    let &(time, _) = pipe.replies.front()?;
    (time.is_zero() || cluster.condition(pipe).carries_replies()).then_some(time)
}

impl Network for SimulatedNetwork {
    fn waker(&self) -> Waker {
        let signal = self.signal.clone();
        Arc::new(move || signal.raise())
    }

    fn seed(&self) -> u64 {
        sim::pick(usize::MAX) as u64
    }

    fn look_up(&mut self, index: usize, _: &Host) {
        let delay = Cluster::with(|cluster| cluster.routes[self.route].dns_delay);
        self.lookups.push_back((index, Instant::now() + delay));
    }

    fn next_answer(&mut self) -> Option<Answer> {
        self.lookups
            .front()
            .filter(|(_, due)| *due <= Instant::now())?;
        let (index, due) = self.lookups.pop_front()?;
        let found = Cluster::with(|cluster| cluster.routes[self.route].dns.clone());
        let found = Some(found).filter(|found| !found.is_empty());
        Some(Answer {
            index,
            found: found.ok_or(ErrorKind::NotFound.into()),
            came: clock::now() - due.elapsed(),
        })
    }

    fn connect(&mut self, _: &Host, address: SocketAddr) -> io::Result<Option<Opened>> {
        if let Some(pause) = Cluster::with(|it| it.routes[self.route].pause_at_connect.take()) {
            sim::Process::current().set_trap(0, sim::Stall::Process(pause));
        }
        Cluster::with(|cluster| {
            let route = &mut cluster.routes[self.route];
            route.dialled.push(address);
            match route.condition(address) {
                Condition::Refusing => return Err(ErrorKind::ConnectionRefused.into()),
                Condition::Firewalled => return Err(io::Error::from_raw_os_error(EACCES)),
                _ => {}
            }
            let pipe = cluster.open(self.route, address);
            let socket = Box::new(SimulatedSocket(pipe.ok_or(ErrorKind::ConnectionRefused)?));
            Ok(Some(Opened { socket, sasl: None }))
        })
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        let arrival = Cluster::with(|it| next_arrival(it, it.pipe_of(self.route)?.1));
        let now = Instant::now();
        let answer = self.lookups.front().map(|&(_, due)| due);
        let alarms = [answer.filter(|&due| due > now), now.checked_add(timeout)];
        let alarms = alarms.into_iter().flatten().map(Instant::in_true_time);
        let alarm = alarms.chain(arrival).min();
        if alarm.is_none_or(|alarm| alarm > sim::true_time()) {
            self.signal.wait(alarm);
        }
        Ok(true)
    }

    fn stop(&mut self) {
        Cluster::change(|cluster| cluster.users -= 1);
    }
}

/// The number of its pipe.
pub(super) struct SimulatedSocket(pub usize);

impl Socket for SimulatedSocket {
    /// The seed decides how many of the frames that have arrived come in one read.
    fn read(&mut self, inbox: &mut Vec<u8>) -> io::Result<bool> {
        Cluster::with(|cluster| {
            let has_arrived = |time| time <= sim::true_time();
            while next_arrival(cluster, &cluster.pipes[&self.0]).is_some_and(has_arrived) {
                let replies = &mut cluster.pipes.get_mut(&self.0).unwrap().replies;
                let frame = replies[0].1.as_ref().ok_or(ErrorKind::ConnectionReset)?;
                inbox.extend(frame);
                replies.pop_front();
                if !replies.is_empty() && sim::pick(2) == 0 {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    fn write(&mut self, outbox: &mut Vec<u8>) -> io::Result<()> {
        if outbox.is_empty() {
            return Ok(());
        }
        Cluster::change(|cluster| {
            let pipe = cluster.pipes.get_mut(&self.0).unwrap();
            let route = &cluster.routes[pipe.route];
            while let Some(&length) = outbox.first_chunk::<LENGTH>() {
                let frame = outbox.drain(..LENGTH + u32::from_be_bytes(length) as usize);
                let arrival = sim::true_time() + route.latency + less_than(route.jitter);
                pipe.requests.push_back((arrival, Some(frame.collect())));
            }
        });
        Ok(())
    }
}

impl Drop for SimulatedSocket {
    fn drop(&mut self) {
        Cluster::change(|cluster| cluster.abandon(self.0));
    }
}
