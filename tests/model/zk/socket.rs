//! The near end of the simulated network: what a client's driver runs on.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cluster::{Cluster, Pipe, frames, with_length};
use super::hosts::Host;
use super::network::{Answer, Network, Opened, Socket, Waker};
use super::route::Condition;
use crate::clock;
use crate::parker::Parker;

const EACCES: i32 = 13;

pub(crate) struct SimulatedNetwork {
    route: usize,
    parker: Arc<Parker>,
    /// Each with the time of its answer.
    lookups: VecDeque<(usize, Instant)>,
}

impl SimulatedNetwork {
    pub(super) fn on(route: usize) -> SimulatedNetwork {
        Cluster::with(|cluster| {
            cluster.users += 1;
            SimulatedNetwork {
                route,
                parker: cluster.routes[route].driver.clone(),
                lookups: VecDeque::new(),
            }
        })
    }
}

/// When the client can read the next frame, or the end. A reset gets through any silence.
fn next_arrival(cluster: &Cluster, pipe: &Pipe) -> Option<Instant> {
    let (time, frame) = pipe.replies.front()?;
    (frame.is_none() || cluster.carries(pipe)).then_some(*time)
}

impl Network for SimulatedNetwork {
    fn waker(&self) -> Waker {
        let parker = self.parker.clone();
        Arc::new(move || parker.unpark())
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
        Cluster::with(|cluster| {
            let route = &mut cluster.routes[self.route];
            route.dialled.push(address);
            match route.condition(address) {
                Condition::Refusing => return Err(ErrorKind::ConnectionRefused.into()),
                Condition::Firewalled => return Err(io::Error::from_raw_os_error(EACCES)),
                _ => {}
            }
            let socket = Box::new(SimulatedSocket(cluster.open(self.route, address)));
            Ok(Some(Opened { socket, sasl: None }))
        })
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        let arrival = Cluster::with(|cluster| {
            let ours = (cluster.pipes.values()).filter(|pipe| pipe.route == self.route);
            ours.filter_map(|pipe| next_arrival(cluster, pipe)).min()
        });
        let now = Instant::now();
        let answer = self
            .lookups
            .front()
            .map(|(_, due)| *due)
            .filter(|due| *due > now);
        let alarm = [arrival, answer, now.checked_add(timeout)]
            .into_iter()
            .flatten()
            .min();
        if alarm.is_none_or(|alarm| alarm > now) {
            self.parker.park(alarm);
        }
        Ok(true)
    }

    fn stop(&mut self) {
        Cluster::change(|cluster| cluster.users -= 1);
    }
}

/// The number of its pipe.
struct SimulatedSocket(usize);

impl Socket for SimulatedSocket {
    /// The seed decides how many of the frames that have arrived come in one read.
    fn read(&mut self, inbox: &mut Vec<u8>) -> io::Result<bool> {
        Cluster::with(|cluster| {
            let has_arrived = |time| time <= Instant::now();
            while next_arrival(cluster, &cluster.pipes[&self.0]).is_some_and(has_arrived) {
                let replies = &mut cluster.pipes.get_mut(&self.0).unwrap().replies;
                let frame = replies[0].1.as_ref().ok_or(ErrorKind::ConnectionReset)?;
                inbox.extend(with_length(frame));
                replies.pop_front();
                if !replies.is_empty() && sim::pick(2) == 0 {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    fn write(&mut self, outbox: &mut Vec<u8>) -> io::Result<()> {
        if !outbox.is_empty() {
            Cluster::change(|cluster| {
                let pipe = cluster.pipes.get_mut(&self.0).unwrap();
                let arrival = Instant::now() + cluster.routes[pipe.route].latency;
                let frames = frames(std::mem::take(outbox)).into_iter();
                pipe.requests.extend(frames.map(|frame| (arrival, frame)));
            });
        }
        Ok(())
    }
}

impl Drop for SimulatedSocket {
    fn drop(&mut self) {
        Cluster::with(|cluster| {
            cluster.reset(self.0);
            cluster.pipes.remove(&self.0);
        });
    }
}
