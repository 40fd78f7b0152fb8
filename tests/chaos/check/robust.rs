//! A holder of the robust lock that dies or panics poisons it for the next.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Rule, Violation};
use crate::history::{Event, Record};

/// Only a holder that has recorded its entry clears poison, so a holder that is missing from
/// the history cannot have wiped the mark between two that are in it.
pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let mut entries = BTreeMap::new();
    let mut inside = HashMap::new();
    let mut orderly = HashSet::new();
    for Record(_, actor, event) in records {
        match *event {
            Event::Entered { token, poisoned } => {
                entries.insert(token, poisoned);
                inside.insert(actor, token);
            }
            Event::Leaving => orderly.extend(inside.remove(actor)),
            _ => {}
        }
    }
    let pairs = entries.keys().zip(entries.iter().skip(1));
    pairs
        .filter(|(earlier, (_, poisoned))| !orderly.contains(earlier) && !**poisoned)
        .map(|(earlier, (next, _))| {
            Rule::Poison.broken(format!(
                "token {earlier} never left, yet {next} found no poison"
            ))
        })
        .collect()
}

#[test]
fn a_holder_that_never_left_leaves_poison() {
    use super::made_up::{broken, by};
    let first = by(
        1,
        10,
        Event::Entered {
            token: 1,
            poisoned: false,
        },
    );
    let next = |poisoned| by(2, 30, Event::Entered { token: 2, poisoned });
    assert_eq!(
        broken([first.clone(), by(1, 20, Event::Leaving), next(false)]),
        []
    );
    assert_eq!(broken([first.clone(), next(true)]), []);
    assert_eq!(broken([first, next(false)]), [Rule::Poison]);
}
