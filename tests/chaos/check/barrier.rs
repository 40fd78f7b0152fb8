//! Whoever passed the barrier had a full set of parties at some moment of its wait.

use std::collections::HashMap;

use super::{Rule, Violation};
use crate::history::{Actor, Event, Record, Time, micros};
use crate::plan::{PARTIES, SESSION_TIMEOUT};

/// How long after its sender gave up or died a request may still reach a server.
const IN_FLIGHT: Time = 2 * micros(SESSION_TIMEOUT);

struct Party {
    actor: Actor,
    arrived: Time,
    left: Time,
    passed: bool,
}

fn parties(records: &[Record]) -> Vec<Party> {
    let mut parties = Vec::new();
    let mut waiting = HashMap::new();
    for &Record(at, actor, ref event) in records {
        match *event {
            Event::Arriving => {
                waiting.insert(actor, parties.len());
                parties.push(Party {
                    actor,
                    arrived: at,
                    left: Time::MAX,
                    passed: false,
                });
            }
            Event::Passed | Event::GaveUp => {
                let party = &mut parties[waiting.remove(&actor).expect("a wait to end")];
                (party.left, party.passed) = (at, matches!(event, Event::Passed));
            }
            Event::Killed(process) => {
                for (_, index) in waiting.extract_if(|actor, _| actor.process() == process) {
                    parties[index].left = at;
                }
            }
            _ => {}
        }
    }
    parties
}

/// The servers learn late that a party died or gave up, and elections leave no bound on how
/// late. Its node is surely gone once somebody who queued behind it has passed.
fn counts_until(party: &Party, parties: &[Party]) -> Time {
    if party.passed {
        return party.left;
    }
    let landed = party.left.saturating_add(IN_FLIGHT);
    let behind = &parties[parties.partition_point(|other| other.arrived <= landed)..];
    behind
        .iter()
        .find(|other| other.passed)
        .map_or(Time::MAX, |other| other.left)
}

pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let parties = parties(records);
    let mut present = Vec::new();
    let mut full_at = Vec::new();
    for party in &parties {
        present.retain(|&until| until >= party.arrived);
        present.push(counts_until(party, &parties));
        if present.len() >= PARTIES {
            full_at.push(party.arrived);
        }
    }
    let short = |party: &&Party| {
        let next = full_at.get(full_at.partition_point(|&at| at < party.arrived));
        party.passed && next.is_none_or(|&at| at > party.left)
    };
    let violation = |Party {
                         actor,
                         arrived,
                         left,
                         ..
                     }: &Party| {
        Rule::FullBarrier.broken(format!(
            "{actor} passed with too few parties in {arrived}..{left}"
        ))
    };
    parties.iter().filter(short).map(violation).collect()
}

mod tests {
    use super::super::made_up::{broken, by};
    use super::*;

    /// `count` parties, who arrive one by one from `start` and pass together.
    fn round(count: usize, start: Time) -> Vec<Record> {
        let party = |process| {
            [
                by(process, start + Time::from(process), Event::Arriving),
                by(process, start + 50, Event::Passed),
            ]
        };
        (1..=count as u32).flat_map(party).collect()
    }

    #[test]
    fn every_round_needs_all_its_parties() {
        assert_eq!(
            broken([round(PARTIES, 0), round(PARTIES, 100)].concat()),
            []
        );
        let second_is_short = [
            round(PARTIES, 0),
            round(PARTIES - 1, 100),
            round(PARTIES, 200),
        ];
        assert_eq!(broken(second_is_short.concat()), [Rule::FullBarrier]);
    }

    #[test]
    fn a_party_that_is_gone_counts_only_until_it_is_overtaken() {
        for end in [by(9, 2, Event::GaveUp), by(0, 2, Event::Killed(9))] {
            let gone = vec![by(9, 1, Event::Arriving), end];
            assert_eq!(broken([gone.clone(), round(PARTIES - 1, 100)].concat()), []);
            let overtaken = [
                gone,
                round(PARTIES, IN_FLIGHT + 100),
                round(PARTIES - 1, IN_FLIGHT + 200),
            ];
            assert_eq!(broken(overtaken.concat()), [Rule::FullBarrier]);
        }
    }
}
