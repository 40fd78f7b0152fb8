//! Proofs from a history. Each rule is a pure function of the records, which come in order of
//! time, and accuses only where no kill, pause or lost reply could explain what it sees.

mod barrier;
pub mod counters;
pub mod evictions;
pub mod leases;
mod once;
pub mod progress;
mod robust;
mod tokens;
mod transfers;

use crate::history::{Event, Record};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Rule {
    Exclusion,
    Tokens,
    CounterBounds,
    CounterSteps,
    Freshness,
    Conservation,
    OneValue,
    FullBarrier,
    Poison,
    Progress,
    NothingLeft,
    NoSurprise,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl Rule {
    fn broken(self, detail: String) -> Violation {
        Violation { rule: self, detail }
    }
}

/// What must never happen, in a history of any length.
pub fn safety(records: &[Record]) -> Vec<Violation> {
    let rules = [
        leases::check,
        tokens::check,
        counters::check,
        transfers::check,
        once::check,
        barrier::check,
        robust::check,
        reported,
    ];
    rules.iter().flat_map(|rule| rule(records)).collect()
}

fn reported(records: &[Record]) -> Vec<Violation> {
    let violation = |Record(at, actor, event): &Record| match event {
        Event::Leftover(what) => Some(Rule::NothingLeft.broken(what.clone())),
        Event::Surprise(what) => Some(Rule::NoSurprise.broken(format!("{actor} at {at}: {what}"))),
        _ => None,
    };
    records.iter().filter_map(violation).collect()
}

/// Builds the histories on which each rule is tested.
mod made_up {
    use super::{Rule, safety};
    use crate::history::{Actor, Event, Grant, Mode, Record, Time};

    pub fn by(process: u32, at: Time, event: Event) -> Record {
        Record(at, Actor(process, 1), event)
    }

    pub fn held(process: u32, mode: Mode, token: u64, [from, until]: [Time; 2]) -> Record {
        let grant = Grant {
            lock: "lock".into(),
            mode,
            token,
            asked: from,
            from,
        };
        by(process, until, Event::Held(grant))
    }

    /// The safety rules that these records break.
    pub fn broken(records: impl IntoIterator<Item = Record>) -> Vec<Rule> {
        let mut records = Vec::from_iter(records);
        records.sort_by_key(|record| record.0);
        let mut rules = Vec::from_iter(safety(&records).iter().map(|violation| violation.rule));
        rules.dedup();
        rules
    }
}

#[test]
fn leftovers_and_surprises_are_violations() {
    use made_up::{broken, by};
    let history = [
        by(1, 1, Event::Surprise("a panic".into())),
        by(0, 2, Event::Leftover("/a".into())),
    ];
    assert_eq!(broken(history), [Rule::NoSurprise, Rule::NothingLeft]);
}
