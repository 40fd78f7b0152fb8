//! Whom a contender waits for, and what it may conclude when they go. Pure functions.
//!
//! The textbook waiter lists the queue again when its predecessor goes, because that one may only
//! have given up. That puts a read into every hand-over. A mutex's waiter avoids it by watching
//! the contender before its predecessor too, and listing when that one goes: it then knows its
//! predecessor to be the last in its way.

use std::sync::Arc;

use super::name::{self, Entry, Role};

/// The earlier contenders that conflict with `me`, nearest first.
pub(in crate::recipe) fn blockers<'a>(
    queue: &'a [Entry],
    me: &'a Entry,
) -> impl Iterator<Item = &'a Entry> {
    let blocks = |other: &&Entry| other.rank < me.rank && me.role.conflicts_with(other.role);
    queue.iter().rev().filter(blocks)
}

/// What to watch until the next look at the queue.
#[derive(Debug)]
pub(in crate::recipe) struct Plan {
    /// One or two blockers, nearest first.
    pub watch: Vec<Arc<str>>,
    /// No other contender is in the way, or can come to be, as a writer does that downgrades.
    pub complete: bool,
    /// The lock may be granted without another look at the queue.
    pub needs_no_listing: bool,
}

/// What a contender is to a waiter's client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::recipe) enum Standing {
    Stranger,
    /// It is the client's own, and waits or shares the lock.
    Sibling,
    /// It holds the lock alone, so nothing before it is in anyone's way.
    Leading,
    /// It did so to the end, and is being removed.
    HasLed,
    /// The same, and it is in nobody's way either.
    Vacated,
    /// It is being removed, and is not the latest to have led.
    Leaving,
    /// It was the client's own, and has gone as far as that knows.
    Forgotten,
}

impl Standing {
    /// Whether it may stay for as long as it likes.
    pub(in crate::recipe) fn is_rival(self) -> bool {
        matches!(
            self,
            Standing::Stranger | Standing::Sibling | Standing::Leading
        )
    }
}

/// All that a waiter knows, at one moment.
pub(in crate::recipe) struct Snapshot {
    /// Its own node has been deleted, or has expired.
    pub has_lost_node: bool,
    /// For each of the plan's contenders.
    pub have_gone: [bool; 2],
    pub nearest: Standing,
    /// The server will tell of their deletion, and of the waiter's own if the plan needs no listing.
    pub is_armed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::recipe) enum Decision {
    Sleep,
    Arm,
    Look,
    Enter,
}

/// `None` if nobody is in the way.
pub(in crate::recipe) fn plan(
    queue: &[Entry],
    me: &Entry,
    standing: impl Fn(&str) -> Standing,
) -> Option<Plan> {
    let mut blockers = blockers(queue, me).peekable();
    let nearest = blockers.next()?;
    let among_mutexes = me.role == Role::Lock && nearest.role == Role::Lock;
    // Of a sibling, the client will learn without asking whether it has led.
    let follows_ours = nearest.role != Role::Read
        && !matches!(
            standing(&nearest.name),
            Standing::Stranger | Standing::Forgotten
        );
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
    pub(in crate::recipe) fn decide(&self, now: &Snapshot) -> Decision {
        let has_led = matches!(
            now.nearest,
            Standing::Leading | Standing::HasLed | Standing::Vacated
        );
        let have_left = [
            now.have_gone[0] || now.nearest == Standing::Vacated,
            now.have_gone[1],
        ];
        let departed = have_left
            .iter()
            .take(self.watch.len())
            .filter(|&&it| it)
            .count();
        let may_enter = self.needs_no_listing
            && (self.complete || has_led)
            // What was heard of a name that can be used again may have been about another node.
            && self.watch.iter().all(|it| name::is_unique(it));
        if now.has_lost_node || (departed > 0 && !may_enter) {
            Decision::Look
        } else if !now.is_armed {
            Decision::Arm
        } else if departed == self.watch.len() {
            Decision::Enter
        } else {
            Decision::Sleep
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
            let standing = |name: &str| {
                let is_it = |c: &Contender| *c.entry.name == *name && c.client == me.client;
                if self.led.contains(&(name.into(), me.client)) {
                    Standing::HasLed
                } else if self.live.iter().any(is_it) {
                    Standing::Sibling
                } else {
                    Standing::Stranger
                }
            };
            let has_gone = |name: &Arc<str>| queue.iter().all(|entry| entry.name != *name);
            let decision = match &me.plan {
                _ if me.holds => return,
                None => Decision::Look,
                Some(plan) => plan.decide(&Snapshot {
                    has_lost_node: false,
                    have_gone: [0, 1].map(|at| plan.watch.get(at).is_some_and(has_gone)),
                    nearest: standing(&plan.watch[0]),
                    is_armed: true,
                }),
            };
            let next = match decision {
                Decision::Arm => unreachable!("it is armed"),
                Decision::Sleep => {
                    return assert!(self.is_blocked(at), "sleeps with nobody in its way");
                }
                Decision::Look => plan(&queue, &me.entry, standing),
                Decision::Enter => {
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

    /// For one behind two others with its role: how many it watches, and whether it needs no listing.
    fn shape(role: Role, nearest: Standing) -> (usize, bool) {
        let queue = [0, 1, 2].map(|rank| Entry {
            name: rank.to_string().into(),
            role,
            rank,
        });
        let plan = plan(&queue[..2], &queue[2], |_| nearest).unwrap();
        (plan.watch.len(), plan.needs_no_listing)
    }

    #[test]
    fn a_second_watch_or_a_sibling_in_front_saves_the_listing() {
        assert_eq!(shape(Role::Lock, Standing::Stranger), (2, true));
        assert_eq!(shape(Role::Lock, Standing::Sibling), (1, true));
        assert_eq!(shape(Role::Write, Standing::Stranger), (1, false));
        assert_eq!(shape(Role::Write, Standing::Sibling), (1, true));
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
                            (format!("_c_{rank}").into(), roles[rng.usize(..roles.len())]);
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
