//! Conflicting leases never overlap.

use std::collections::BTreeMap;
use std::fmt;

use super::evictions::Evictions;
use super::{Rule, Violation};
use crate::history::{Actor, Event, Grant, Mode, Record, Time};
use crate::plan::PERMITS;

/// A lease that was held throughout `grant.from..=until`.
#[derive(Clone, Copy)]
pub struct Hold<'a> {
    pub actor: Actor,
    pub grant: &'a Grant,
    pub until: Time,
}

impl fmt::Display for Hold<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Grant {
            mode, token, from, ..
        } = self.grant;
        write!(
            f,
            "{} ({mode:?}, token {token}, {from}..{})",
            self.actor, self.until
        )
    }
}

/// The holds of each lock in order of grant, each as long as its last proof.
pub fn holds(records: &[Record]) -> BTreeMap<&str, Vec<Hold<'_>>> {
    let mut longest = BTreeMap::new();
    for &Record(until, actor, ref event) in records {
        if let Event::Held(grant) = event {
            let key = (
                grant.lock.as_str(),
                grant.from,
                actor,
                grant.mode == Mode::Shared,
            );
            longest.insert(
                key,
                Hold {
                    actor,
                    grant,
                    until,
                },
            );
        }
    }
    let mut locks = BTreeMap::<_, Vec<_>>::new();
    for ((lock, ..), hold) in longest {
        locks.entry(lock).or_default().push(hold);
    }
    locks
}

/// The [`holds`] that the rules apply to: all but those evicted while out of reach.
pub(super) fn accountable(records: &[Record]) -> BTreeMap<&str, Vec<Hold<'_>>> {
    let (mut locks, evictions) = (holds(records), Evictions::of(records));
    for holds in locks.values_mut() {
        holds.retain(|hold| !evictions.excuse(hold));
    }
    locks
}

pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (lock, holds) in accountable(records) {
        let mut together = Vec::<Hold>::new();
        for hold in holds {
            together.retain(|earlier| earlier.until > hold.grant.from);
            together.push(hold);
            if !compatible(&together) {
                let holders = Vec::from_iter(together.iter().map(Hold::to_string)).join(" and ");
                violations.push(Rule::Exclusion.broken(format!("{lock} was held by {holders}")));
            }
        }
    }
    violations
}

fn compatible(holds: &[Hold]) -> bool {
    let mut permits = 0;
    for hold in holds {
        match hold.grant.mode {
            Mode::Exclusive | Mode::Batched => return holds.len() == 1,
            Mode::Permits(count) => permits += count,
            Mode::Shared => {}
        }
    }
    permits <= PERMITS
}

mod tests {
    use super::super::made_up::{broken, held};
    use super::*;
    use Mode::{Batched, Exclusive, Permits, Shared};

    #[test]
    fn only_readers_may_overlap() {
        for first in [Exclusive, Batched, Shared] {
            for second in [Exclusive, Batched, Shared] {
                let pair = |span| broken([held(1, first, 1, [10, 20]), held(2, second, 2, span)]);
                let both_read = (first, second) == (Shared, Shared);
                let expected = if both_read {
                    vec![]
                } else {
                    vec![Rule::Exclusion]
                };
                assert_eq!(pair([19, 30]), expected);
                assert_eq!(pair([15, 15]), expected);
                assert_eq!(pair([20, 30]), []);
            }
        }
    }

    #[test]
    fn a_hold_lasts_until_its_last_proof() {
        let mut history = vec![
            held(1, Exclusive, 1, [10, 11]),
            held(1, Exclusive, 1, [10, 15]),
        ];
        history.push(held(2, Exclusive, 2, [20, 30]));
        assert_eq!(broken(history.clone()), []);
        history.push(held(1, Exclusive, 1, [10, 40]));
        assert_eq!(broken(history), [Rule::Exclusion]);
    }

    #[test]
    fn a_long_reader_is_not_hidden_by_a_short_one() {
        let readers = [held(1, Shared, 1, [10, 90]), held(2, Shared, 2, [20, 30])];
        let writer = held(3, Exclusive, 3, [40, 50]);
        assert_eq!(
            broken(readers.into_iter().chain([writer])),
            [Rule::Exclusion]
        );
    }

    #[test]
    fn a_downgrade_does_not_conflict_with_its_own_write() {
        assert_eq!(
            broken([
                held(1, Exclusive, 1, [10, 10]),
                held(1, Shared, 1, [10, 30])
            ]),
            []
        );
    }

    #[test]
    fn permits_are_added_up() {
        let beside_all_but_one = |count| {
            broken([
                held(1, Permits(PERMITS - 1), 1, [10, 30]),
                held(2, Permits(count), 2, [20, 40]),
            ])
        };
        assert_eq!(beside_all_but_one(1), []);
        assert_eq!(beside_all_but_one(2), [Rule::Exclusion]);
    }
}
