//! The condition variable: a node for each sleeper, and a signal node for each `notify_one`.
//!
//! A notifier cannot tell a sleeper from one that has just crashed, so a signal is a persistent
//! node that outlives the sleeper it was meant for. Each sleeper watches the one before it, and
//! takes over a signal that was left behind.

use super::name::Role;
use super::node::{Extra, Node};
use super::order::{self, Entry};
use super::removal::Epilogue;
use crate::error::Result;
use crate::path::{LockPath, SIGNAL};
use crate::session::{Attempt, Watch};
use crate::wire::{Fault, Lifetime, Line, Reply, Rider, WatchKind};

/// A thread's registration. Dropping it withdraws in the background.
pub(crate) struct Sleeper {
    node: Node,
    role: Role,
    /// The sleeper whose signal woke this one: itself, or one that has gone.
    woken_for: Option<String>,
}

/// A condition variable's directory at one moment.
struct Room {
    /// Sleepers of both roles, earliest first.
    sleepers: Vec<Entry>,
    /// The names of the sleepers, present or not, that have a signal.
    signalled: Vec<String>,
}

impl Room {
    fn survey(line: &Line<'_>, directory: &LockPath) -> Reply<Room> {
        let (signals, others): (Vec<_>, _) = line
            .children(directory.full(), false)?
            .into_iter()
            .partition(|name| name.starts_with(SIGNAL));
        let mut sleepers = order::in_order(line, directory.full(), others)?;
        sleepers.retain(|entry| matches!(entry.role, Role::Sleeper | Role::LocalSleeper));
        let signalled = signals
            .iter()
            .filter_map(|name| name.strip_prefix(SIGNAL)?.strip_suffix('_'));
        Ok(Room {
            sleepers,
            signalled: signalled.map(String::from).collect(),
        })
    }

    fn with_role(&self, role: Role) -> impl DoubleEndedIterator<Item = &Entry> {
        self.sleepers.iter().filter(move |entry| entry.role == role)
    }

    fn orphans(&self) -> impl Iterator<Item = &String> {
        self.signalled
            .iter()
            .filter(|name| self.sleepers.iter().all(|entry| entry.name != **name))
    }
}

/// The closing '_' keeps a signal's name from ending as a contender's does.
fn signal_name(sleeper: &str) -> String {
    format!("{SIGNAL}{sleeper}_")
}

fn signal_path(directory: &LockPath, sleeper: &str) -> String {
    directory.child(&signal_name(sleeper))
}

impl Sleeper {
    pub(crate) fn register(attempt: &Attempt<'_>, local: bool) -> Result<Sleeper> {
        let role = if local {
            Role::LocalSleeper
        } else {
            Role::Sleeper
        };
        let epilogue: Epilogue = Box::new(|line, directory, _| discard_orphans(line, directory));
        let node = Node::create(attempt, attempt.path, role, Extra::Epilogue(epilogue))?.node;
        Ok(Sleeper {
            node,
            role,
            woken_for: None,
        })
    }

    /// Uses up the signal that woke this sleeper. If it is dropped or dies first, that passes on.
    pub(crate) fn acknowledge(self) {
        self.node
            .set_companion(self.woken_for.as_deref().map(signal_name));
    }

    /// Returns on a notification, and whenever one could have been missed.
    pub(crate) fn sleep(mut self, attempt: &Attempt<'_>) -> Result<Sleeper> {
        let own = attempt.watch(&self.node.path, WatchKind::Node);
        let signal = attempt.watch(&signal_path(attempt.path, &self.node.name), WatchKind::Node);
        let mut watches: Vec<Watch> = Vec::new();
        loop {
            let (node, directory, reader) =
                (self.node.clone(), attempt.path.clone(), signal.clone());
            let is_local = self.role == Role::LocalSleeper;
            let (next, seen) = attempt.request(move |line| {
                reader.read(line, |path| match line.link.session == node.session {
                    false => Ok(Next::Wake(None)),
                    true if is_local => Ok(Next::Sleep(None)),
                    true if line.watch_for(path)? => Ok(Next::Wake(Some(node.name.to_string()))),
                    true => look_around(line, &directory, &node),
                })
            })?;
            let before = match next {
                Next::Sleep(before) => before,
                Next::Wake(signalled) => {
                    self.woken_for = signalled;
                    return Ok(self);
                }
            };
            let before =
                before.map(|name| attempt.watch(&attempt.path.child(&name), WatchKind::Node));
            drop(std::mem::replace(
                &mut watches,
                before.into_iter().chain([own.clone()]).collect(),
            ));
            let armed = watches.clone();
            let connection = attempt
                .request(move |line| Watch::arm(&armed, line).map(|()| line.link.connection))?;
            let stirred = |watch: &Watch| watch.has_stirred(connection);
            attempt.await_rival(|| {
                (signal.has_changed(seen) || watches.iter().any(stirred)).then_some(())
            })?;
            if own.is_gone() {
                return Ok(self);
            }
        }
    }
}

enum Next {
    /// With the sleeper whose signal this one takes, if any.
    Wake(Option<String>),
    /// With the sleeper before this one, if any.
    Sleep(Option<String>),
}

fn look_around(line: &Line<'_>, directory: &LockPath, node: &Node) -> Reply<Next> {
    let room = Room::survey(line, directory)?;
    let Some(me) = node.find_in(&room.sleepers) else {
        return Ok(Next::Wake(None));
    };
    let earlier = || {
        room.with_role(Role::Sleeper)
            .filter(|entry| entry.rank < me.rank)
    };
    // A signal is for someone who was waiting when it was sent, so it goes to the longest waiter.
    let is_next = earlier().all(|entry| room.signalled.contains(&entry.name));
    Ok(match room.orphans().next().filter(|_| is_next) {
        Some(orphan) => Next::Wake(Some(orphan.clone())),
        None => Next::Sleep(earlier().next_back().map(|entry| entry.name.clone())),
    })
}

/// Deletes the signals that nobody is left to take over.
fn discard_orphans(line: &Line<'_>, directory: &LockPath) -> Reply<()> {
    let room = Room::survey(line, directory)?;
    if room.with_role(Role::Sleeper).next().is_none() {
        for orphan in room.orphans() {
            line.delete(&signal_path(directory, orphan), &[])?;
        }
    }
    Ok(())
}

/// Wakes the first sleeper with a stored value that has no signal yet, and all the local ones.
/// A repeat after a lost reply wakes one too many, which a condition variable may.
pub(crate) fn notify_one(attempt: &Attempt<'_>) -> Result<()> {
    notify(attempt, |line, directory, room| {
        for sleeper in room.with_role(Role::LocalSleeper) {
            line.delete(&directory.child(&sleeper.name), &[])?;
        }
        for sleeper in room
            .with_role(Role::Sleeper)
            .filter(|entry| !room.signalled.contains(&entry.name))
        {
            let fence = [Rider::Exists(&directory.child(&sleeper.name))];
            match line.create(
                &signal_path(directory, &sleeper.name),
                &[],
                Lifetime::Persistent,
                &fence,
            ) {
                Err(Fault::RiderFailed | Fault::NodeExists) => {}
                reply => return reply,
            }
        }
        Ok(())
    })
}

pub(crate) fn notify_all(attempt: &Attempt<'_>) -> Result<()> {
    notify(attempt, |line, directory, room| {
        // Last first, so that no sleeper is sent to look for a new predecessor.
        for sleeper in room.sleepers.iter().rev() {
            line.delete(&directory.child(&sleeper.name), &[])?;
        }
        Ok(())
    })
}

fn notify(attempt: &Attempt<'_>, wake: fn(&Line<'_>, &LockPath, &Room) -> Reply<()>) -> Result<()> {
    let directory = attempt.path.clone();
    attempt.request(move |line| {
        // A lagging server might not show a sleeper that registered before this call.
        line.catch_up()?;
        let room = Room::survey(line, &directory)?;
        wake(line, &directory, &room)?;
        match room.signalled.is_empty() {
            true => Ok(()),
            false => discard_orphans(line, &directory),
        }
    })
}
