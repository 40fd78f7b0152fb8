//! One process leads, the others stand by, and all of them know who leads. The leader hands over
//! when it is asked to, when it gets SIGTERM, and when it loses its lease.
//!
//! With no argument, this starts three candidates and does each of those things to their leader.
//! With a name, it is one candidate on the servers in `ZK_CONNECT`: run it in a few terminals, and
//! try Ctrl-C and `zklock release /billing/leader`.

mod support;

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, thread};

use crossbeam_channel::{Receiver, select, tick, unbounded};
use support::{Demo, Result};
use zklock::testing::FaultProxy;
use zklock::{Cancel, Client, ErrorKind, Lease, Retry, Wait, ZkMutex};

const PATH: &str = "/billing/leader";

fn main() -> Result {
    match env::args().nth(1) {
        Some(name) => be_a_candidate(&name),
        None => demonstrate(),
    }
}

fn be_a_candidate(name: &str) -> Result {
    let client = Client::builder(&env::var("ZK_CONNECT").map_err(|_| "set ZK_CONNECT")?)
        .identity(name)
        .session_timeout(Duration::from_secs(4))
        .retry(Retry::forever())
        .connect()?;
    let shutdown = Cancel::new();
    let on_signal = shutdown.clone();
    ctrlc::set_handler(move || on_signal.cancel())?;

    // Each loop ends with an error, which is `Cancelled` if all is well, and stops the other.
    let finish = |outcome: zklock::Result<()>| {
        shutdown.cancel();
        match outcome {
            Err(error) if error.kind() != ErrorKind::Cancelled => Err(error),
            _ => Ok(()),
        }
    };
    thread::scope(|scope| {
        let follower = scope.spawn(|| finish(follow(&client, &shutdown)));
        finish(campaign(&client, &shutdown))?;
        Ok(follower.join().expect("the follower panicked")?)
    })
}

/// Leads whenever its turn comes. After a hand-over it stands at the back of the queue.
fn campaign(client: &Client, shutdown: &Cancel) -> zklock::Result<()> {
    let (name, office) = (client.identity(), ZkMutex::new(client, PATH, ())?);
    loop {
        let term = office.lock_with(Wait::forever().cancel_on(shutdown))?;
        let lease = term.lease();
        println!("{name} leads with token {}", lease.token()?);
        println!("{name} stops: {}", lead(&lease, shutdown));
        // The next leader starts only now that the work has stopped.
        drop(term);
    }
}

/// Does the leader's work, and says why it stopped.
fn lead(lease: &Lease, shutdown: &Cancel) -> &'static str {
    let (ended, asked) = (lease.ended(), lease.release_requested());
    let (terminated, work) = (shutdown.cancelled(), tick(Duration::from_millis(100)));
    loop {
        select! {
            recv(ended) -> _ => return "its lease ended",
            recv(asked) -> _ => return "it was asked to",
            recv(terminated) -> _ => return "it is shutting down",
            // A step of work goes here. A pause can strike at any point in it, so pass the token
            // to storage that refuses an older one.
            recv(work) -> _ => {
                if !lease.is_held() {
                    return "its lease ended";
                }
            }
        }
    }
}

/// Learns of each new leader, without polling.
fn follow(client: &Client, shutdown: &Cancel) -> zklock::Result<()> {
    let mut leaders = client.watch_holder(PATH)?;
    loop {
        if let Some(leader) = leaders.changed(Wait::forever().cancel_on(shutdown))? {
            println!("{} follows {}", client.identity(), leader.identity);
        }
    }
}

fn demonstrate() -> Result {
    let demo = Demo::start()?;
    let operator = demo.connect()?;
    let mut fleet = Fleet::start(&demo, ["ada", "bob", "cyd"])?;
    let first = fleet.await_leader_other_than("")?;

    println!("-- an operator asks {first} to hand over");
    let contenders = operator.contenders(PATH)?;
    assert!(operator.request_release(PATH, &contenders[0])?);
    let second = fleet.await_leader_other_than(&first)?;

    println!("-- {second} gets SIGTERM");
    let mut leaving = fleet
        .candidates
        .remove(&second)
        .ok_or("no such candidate")?;
    let kill = format!("kill -TERM {}", leaving.process.id());
    assert!(Command::new("sh").args(["-c", &kill]).status()?.success());
    assert!(leaving.process.wait()?.success());
    let third = fleet.await_leader_other_than(&second)?;

    println!("-- {third}'s network goes silent");
    let cut_off = fleet.candidates.remove(&third).ok_or("no such candidate")?;
    cut_off.network.silence();
    fleet.await_leader_other_than(&third)?;

    println!("each leader stopped before the next one started, and the others knew who led");
    Ok(())
}

/// The candidates as processes, and what they have said so far.
struct Fleet {
    candidates: HashMap<String, Candidate>,
    lines: Receiver<String>,
    leader: Option<String>,
    last_token: u64,
    leader_known_to: HashMap<String, String>,
}

/// Killed on drop, so that a failed run leaves no process behind.
struct Candidate {
    process: Child,
    network: FaultProxy,
}

impl Fleet {
    fn start(demo: &Demo, names: [&str; 3]) -> Result<Self> {
        // All write to one pipe, so their lines arrive in the order in which things happened.
        let (output, input) = io::pipe()?;
        let mut candidates = HashMap::new();
        for name in names {
            let network = FaultProxy::start(demo.first_host())?;
            let process = Command::new(env::current_exe()?)
                .arg(name)
                .env("ZK_CONNECT", demo.servers_through(network.address()))
                .stdout(input.try_clone()?)
                .spawn()?;
            candidates.insert(name.to_owned(), Candidate { process, network });
        }
        let (sender, lines) = unbounded();
        let mut output = BufReader::new(output).lines().map_while(io::Result::ok);
        thread::spawn(move || output.all(|line| sender.send(line).is_ok()));
        Ok(Self {
            candidates,
            lines,
            leader: None,
            last_token: 0,
            leader_known_to: HashMap::new(),
        })
    }

    /// Listens until there is a new leader, and every candidate follows it.
    fn await_leader_other_than(&mut self, previous: &str) -> Result<String> {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(60))?;
            println!("{line}");
            match line.split(' ').collect::<Vec<_>>()[..] {
                [name, "leads", .., token] => {
                    assert_eq!(self.leader.replace(name.into()), None, "two leaders");
                    assert!(token.parse::<u64>()? > self.last_token);
                    self.last_token = token.parse()?;
                }
                [_, "stops:", ..] => self.leader = None,
                [name, "follows", leader] => {
                    drop(self.leader_known_to.insert(name.into(), leader.into()))
                }
                _ => return Err(format!("a candidate said {line:?}").into()),
            }
            let agrees = |name| self.leader_known_to.get(name) == self.leader.as_ref();
            if let Some(leader) = &self.leader
                && leader != previous
                && self.candidates.keys().all(agrees)
            {
                return Ok(leader.clone());
            }
        }
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
