//! Workers, each a process of its own, share out eight shards with no coordinator. They join, leave
//! and are killed, and soon after each change every shard has one owner again.
//!
//! A worker is a member for as long as it holds a read lock. Each one watches the members and works
//! out which shards are its own. Two can disagree for a moment, so each shard also has a mutex.

mod support;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::select;
use support::{Demo, Result};
use zklock::{Cancel, Client, ErrorKind, Lease, Wait, ZkMutex, ZkRwLock};

const MEMBERS: &str = "/workers";
const SHARDS: u32 = 8;

fn shard_path(shard: u32) -> String {
    format!("/shards/{shard}")
}

/// Rendezvous hashing, which moves only the shards of the member that came or went. Workers that are
/// built apart need a hash that is the same in every build, which std's is not.
fn owner<'a>(shard: u32, members: &[&'a str]) -> Option<&'a str> {
    members.iter().copied().max_by_key(|member| {
        let mut hasher = DefaultHasher::new();
        Hash::hash(&(shard, member), &mut hasher);
        hasher.finish()
    })
}

/// Is a member until the shutdown. If it loses its membership, as in a long outage, it joins again.
fn work(name: &str, client: &Client, shutdown: &Cancel) -> Result {
    let group = ZkRwLock::new(client, MEMBERS, ())?.identified_as(name);
    while !shutdown.is_cancelled() {
        let membership = group.read()?;
        match follow_members(name, client, &membership.lease(), shutdown) {
            Err(error) if error.kind() == ErrorKind::Lost => {}
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Keeps a thread for each shard that is this worker's, until the shutdown or the membership's end.
fn follow_members(
    name: &str,
    client: &Client,
    membership: &Lease,
    shutdown: &Cancel,
) -> zklock::Result<()> {
    let mut watcher = client.watch_contenders(MEMBERS)?;
    let (ready, ended, leaving) = (watcher.ready(), membership.ended(), shutdown.cancelled());
    thread::scope(|scope| {
        let mut mine = BTreeMap::new();
        loop {
            select! {
                recv(ready) -> _ => {}
                recv(ended) -> _ => return Ok(()),
                recv(leaving) -> _ => return Ok(()),
            }
            let members = watcher.current(Wait::forever().while_held(membership))?;
            let names = Vec::from_iter(members.iter().map(|member| member.identity.as_str()));
            for shard in 0..SHARDS {
                if owner(shard, &names) != Some(name) {
                    mine.remove(&shard);
                    continue;
                }
                mine.entry(shard).or_insert_with(|| {
                    let stop = Cancel::new();
                    let assignment = Assignment(stop.clone());
                    scope.spawn(move || {
                        if let Err(error) = serve(shard, name, client, membership, &stop) {
                            // The others take its shards only if this worker leaves.
                            eprintln!("{name} cannot serve shard {shard}: {error}");
                            shutdown.cancel();
                        }
                    });
                    assignment
                });
            }
        }
    })
}

/// Dropping it tells a shard's thread to stop.
struct Assignment(Cancel);

impl Drop for Assignment {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Waits for the shard's last owner to let go, and owns it until `stop`.
fn serve(
    shard: u32,
    name: &str,
    client: &Client,
    membership: &Lease,
    stop: &Cancel,
) -> zklock::Result<()> {
    let lock = ZkMutex::new(client, &shard_path(shard), ())?.identified_as(name);
    let stopped = stop.cancelled();
    loop {
        let guard = match lock.lock_with(Wait::forever().cancel_on(stop).while_held(membership)) {
            Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Lost) => {
                return Ok(());
            }
            locked => locked?,
        };
        let lost = guard.lease().ended();
        // The shard's work goes here, and passes the lease's token to whatever it writes to.
        select! {
            recv(stopped) -> _ => return Ok(()),
            recv(lost) -> _ => {}
        }
    }
}

/// Waits until every shard is held by the one of `members` that should have it, and nobody else wants it.
fn await_balance(client: &Client, event: &str, members: &[&str]) -> Result {
    let started = Instant::now();
    let wait = Wait::until(started + Duration::from_secs(60));
    let mut owners = Vec::new();
    for shard in 0..SHARDS {
        let expected = owner(shard, members).ok_or("there are no members")?;
        let mut watcher = client.watch_contenders(&shard_path(shard))?;
        loop {
            if let [only] = &watcher.changed(wait.clone())?[..]
                && only.is_holder
                && only.identity == expected
            {
                break;
            }
        }
        owners.push(expected);
    }
    let (owners, time) = (owners.join(" "), started.elapsed());
    println!("{event:<17} {owners}  after {time:.1?}");
    Ok(())
}

fn main() -> Result {
    if let Some((name, client)) = support::mortal_worker()? {
        // The end of its input asks a worker to leave.
        let shutdown = Cancel::new();
        let on_end = shutdown.clone();
        thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            on_end.cancel();
        });
        return work(&name, &client, &shutdown);
    }
    let demo = Demo::start()?;
    let client = demo.connect()?;

    let (mut ada, bob) = (demo.start_worker("ada")?, demo.start_worker("bob")?);
    await_balance(&client, "ada and bob join", &["ada", "bob"])?;
    let mut cyd = demo.start_worker("cyd")?;
    await_balance(&client, "cyd joins", &["ada", "bob", "cyd"])?;
    ada.finish()?;
    await_balance(&client, "ada leaves", &["bob", "cyd"])?;
    drop(bob);
    await_balance(&client, "bob is killed", &["cyd"])?;
    let mut dan = demo.start_worker("dan")?;
    await_balance(&client, "dan joins", &["cyd", "dan"])?;

    cyd.finish()?;
    dan.finish()?;
    assert_eq!(client.locks("/")?, []);
    Ok(())
}
