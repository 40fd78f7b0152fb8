//! A once-lock has one value, and some closure returned it.

use std::collections::{HashMap, HashSet};

use super::{Rule, Violation};
use crate::history::{Event, Record};

pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let mut proposed = HashSet::new();
    let mut settled = HashMap::new();
    let mut violations = Vec::new();
    for Record(_, actor, event) in records {
        match event {
            Event::Proposed { cell, value } => _ = proposed.insert((cell, value)),
            Event::Got { cell, value } => {
                let first = *settled.entry(cell).or_insert(value);
                if value != first || !proposed.contains(&(cell, value)) {
                    let detail =
                        format!("{cell} gave {value:?} to {actor}; it first gave {first:?}");
                    violations.push(Rule::OneValue.broken(detail));
                }
            }
            _ => {}
        }
    }
    violations
}

#[test]
fn everyone_gets_the_same_proposed_value() {
    use super::made_up::{broken, by};
    let getting = |values: [&str; 2]| {
        let proposals = ["a", "b"].map(|value| Event::Proposed {
            cell: "c".into(),
            value: value.into(),
        });
        let results = values.map(|value| Event::Got {
            cell: "c".into(),
            value: value.into(),
        });
        broken(
            proposals
                .into_iter()
                .chain(results)
                .map(|event| by(1, 1, event)),
        )
    };
    assert_eq!(getting(["b", "b"]), []);
    assert_eq!(getting(["a", "b"]), [Rule::OneValue]);
    assert_eq!(getting(["z", "z"]), [Rule::OneValue]);
}
