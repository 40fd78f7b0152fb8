//! Whom a contender waits for, and what it may conclude when they go. Pure functions.
//!
//! The textbook waiter lists the queue again when its predecessor goes, because that one may only
//! have given up. That puts a read into every hand-over. A mutex's waiter avoids it by watching
//! the contender before its predecessor too, and listing when that one goes: it then knows its
//! predecessor to be the last in its way.

use std::sync::Arc;

use super::name::{Entry, Role};

/// The earlier contenders that conflict with `me`, nearest first.
pub(super) fn blockers<'a>(queue: &'a [Entry], me: &'a Entry) -> impl Iterator<Item = &'a Entry> {
    let blocks = |other: &&Entry| other.rank < me.rank && me.role.conflicts_with(other.role);
    queue.iter().rev().filter(blocks)
}

/// What to watch until the next look at the queue.
#[derive(Debug)]
pub(super) struct Plan {
    /// One or two blockers, nearest first.
    pub watch: Vec<Arc<str>>,
    /// No other contender is in the way, or can come to be, as a writer does that downgrades.
    pub complete: bool,
    /// The lock may be granted without another look at the queue.
    pub needs_no_listing: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Enter,
    LookAgain,
}

/// `None` if nobody is in the way. `is_ours` guesses at the contenders of this client, for which it
/// will learn without asking whether they held the lock.
pub(super) fn plan(queue: &[Entry], me: &Entry, is_ours: impl Fn(&str) -> bool) -> Option<Plan> {
    let mut blockers = blockers(queue, me).peekable();
    let nearest = blockers.next()?;
    let among_mutexes = me.role == Role::Lock && nearest.role == Role::Lock;
    let follows_ours = nearest.role != Role::Read && is_ours(&nearest.name);
    let second =
        blockers.next_if(|second| among_mutexes && second.role == Role::Lock && !follows_ours);
    Some(Plan {
        watch: [Some(nearest), second]
            .into_iter()
            .flatten()
            .map(|entry| entry.name.clone())
            .collect(),
        complete: among_mutexes && blockers.next().is_none(),
        needs_no_listing: among_mutexes || follows_ours,
    })
}

impl Plan {
    /// `gone(i)` is whether `watch[i]` has left, and `nearest_led` whether `watch[0]` is known to
    /// have held the lock alone to the end. `None` means sleep on.
    pub(super) fn verdict(
        &self,
        gone: impl Fn(usize) -> bool,
        nearest_led: bool,
    ) -> Option<Verdict> {
        let departed = (0..self.watch.len()).filter(|&index| gone(index)).count();
        let nobody_else = self.complete || nearest_led;
        match departed {
            0 => None,
            _ if !self.needs_no_listing || !nobody_else => Some(Verdict::LookAgain),
            _ => (departed == self.watch.len()).then_some(Verdict::Enter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Contender {
        entry: Entry,
        client: u8,
        holds: bool,
        plan: Option<Plan>,
    }

    /// Contenders arrive, step, downgrade and leave at random. Each acts only on what the rule says.
    #[derive(Default)]
    struct World {
        live: Vec<Contender>,
        led: Vec<(Arc<str>, u8)>,
        direct_grants: usize,
    }

    impl World {
        fn queue(&self) -> Vec<Entry> {
            self.live.iter().map(|c| c.entry.clone()).collect()
        }

        fn is_blocked(&self, at: usize) -> bool {
            let writes = |c: &Contender| c.entry.role != Role::Read;
            self.live[..at]
                .iter()
                .any(|earlier| writes(earlier) || writes(&self.live[at]))
        }

        fn step(&mut self, at: usize) {
            let (queue, me) = (self.queue(), &self.live[at]);
            let verdict = match &me.plan {
                _ if me.holds => return,
                None => Some(Verdict::LookAgain),
                Some(plan) => plan.verdict(
                    |i| queue.iter().all(|entry| entry.name != plan.watch[i]),
                    self.led.contains(&(plan.watch[0].clone(), me.client)),
                ),
            };
            let is_ours = |name: &str| {
                self.live
                    .iter()
                    .any(|c| *c.entry.name == *name && c.client == me.client)
            };
            let next = match verdict {
                None => return assert!(self.is_blocked(at), "sleeps with nobody in its way"),
                Some(Verdict::LookAgain) => plan(&queue, &me.entry, is_ours),
                Some(Verdict::Enter) => {
                    self.direct_grants += 1;
                    None
                }
            };
            assert_eq!(next.is_some(), self.is_blocked(at), "{queue:?} at {at}");
            let me = &mut self.live[at];
            (me.holds, me.plan) = (next.is_none(), next);
            if me.holds && me.entry.role != Role::Read {
                self.led.push((me.entry.name.clone(), me.client));
            }
        }
    }

    #[test]
    fn a_contender_enters_exactly_when_no_earlier_one_conflicts() {
        let mut direct_grants = 0;
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let roles = &[Role::Lock, Role::Read, Role::Write][..rng.usize(1..=3)];
            let mut world = World::default();
            for rank in 0..400 {
                let at = rng.usize(..world.live.len().max(1));
                match rng.u8(..10) {
                    action if action < 2 && world.live.len() < 7 || world.live.is_empty() => {
                        let (name, role) =
                            (rank.to_string().into(), roles[rng.usize(..roles.len())]);
                        let entry = Entry { name, role, rank };
                        world.live.push(Contender {
                            entry,
                            client: rng.u8(..3),
                            holds: false,
                            plan: None,
                        });
                    }
                    2 => drop(world.live.remove(at)),
                    3 if world.live[0].holds => match &mut world.live[0].entry {
                        entry if entry.role == Role::Write && rng.bool() => {
                            world.led.retain(|(name, _)| *name != entry.name);
                            (entry.name, entry.role) =
                                (format!("{}r", entry.name).into(), Role::Read);
                        }
                        _ => drop(world.live.remove(0)),
                    },
                    _ => world.step(at),
                }
            }
            direct_grants += world.direct_grants;
        }
        assert!(direct_grants > 1000, "{direct_grants}");
    }
}
