//! An acknowledged increment happened exactly once, a refused one never, and readers see both so.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Rule, Violation};
use crate::history::{Event, Outcome, Record, Time};

pub struct Increment {
    read: u64,
    began: Time,
    ended: Time,
    pub outcome: Outcome,
}

/// The increments of each counter, in the order in which they began.
pub fn increments(records: &[Record]) -> BTreeMap<&str, Vec<Increment>> {
    let mut counters = BTreeMap::<_, Vec<_>>::new();
    let mut unsettled = HashMap::new();
    for &Record(at, actor, ref event) in records {
        match event {
            Event::Adding { counter, read } => {
                let list = counters.entry(counter.as_str()).or_default();
                unsettled.insert(actor, (counter.as_str(), list.len()));
                list.push(Increment {
                    read: *read,
                    began: at,
                    ended: at,
                    outcome: Outcome::Unknown,
                });
            }
            Event::Added(outcome) => {
                let (counter, index) = unsettled.remove(&actor).expect("an increment to settle");
                let increment = &mut counters.get_mut(counter).unwrap()[index];
                (increment.outcome, increment.ended) = (*outcome, at);
            }
            _ => {}
        }
    }
    counters
}

pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let mut counters = increments(records);
    let mut violations = Vec::new();
    for Record(_, _, event) in records {
        if let Event::Total { counter, value } = event {
            let increments = counters.entry(counter).or_default();
            violations.extend(bounds(counter, increments, *value));
            violations.extend(steps(counter, increments, *value));
        }
    }
    for (counter, increments) in &counters {
        violations.extend(freshness(counter, increments, records));
    }
    violations
}

fn with(outcome: Outcome, increments: &[Increment]) -> Vec<&Increment> {
    increments
        .iter()
        .filter(|increment| increment.outcome == outcome)
        .collect()
}

fn bounds(counter: &str, increments: &[Increment], total: u64) -> Option<Violation> {
    let least = with(Outcome::Acknowledged, increments).len() as u64;
    let most = least + with(Outcome::Unknown, increments).len() as u64;
    let detail = format!("{counter} ended at {total}, outside {least}..={most}");
    (!(least..=most).contains(&total)).then(|| Rule::CounterBounds.broken(detail))
}

/// Every unknown outcome loosens the bounds, so account for each single step as well.
fn steps(counter: &str, increments: &[Increment], total: u64) -> Vec<Violation> {
    let mut details = Vec::new();
    let mut floor = 0;
    for Increment { read, began, .. } in with(Outcome::Acknowledged, increments) {
        if !(floor..total).contains(read) {
            details.push(format!(
                "{counter}: the increment at {began} read {read}, outside {floor}..{total}"
            ));
        }
        floor = read + 1;
    }
    let possible = increments
        .iter()
        .filter(|increment| increment.outcome != Outcome::Refused);
    let possible = BTreeSet::from_iter(possible.map(|increment| increment.read));
    if let Some(value) = (0..total).find(|value| !possible.contains(value)) {
        details.push(format!(
            "{counter}: no increment that may have been written read {value}"
        ));
    }
    details
        .into_iter()
        .map(|detail| Rule::CounterSteps.broken(detail))
        .collect()
}

fn freshness(name: &str, increments: &[Increment], records: &[Record]) -> Vec<Violation> {
    let mut written = with(Outcome::Acknowledged, increments);
    written.sort_by_key(|increment| increment.ended);
    let stale = |Record(_, actor, event): &Record| {
        let Event::Saw {
            counter,
            value,
            asked,
        } = event
        else {
            return None;
        };
        let last = written[..written.partition_point(|write| write.ended < *asked)].last()?;
        (counter == name && *value <= last.read).then(|| {
            let newer = last.read + 1;
            Rule::Freshness.broken(format!(
                "{name}: at {asked} {actor} saw {value} after {newer}"
            ))
        })
    };
    records.iter().filter_map(stale).collect()
}

mod tests {
    use super::super::made_up::{broken, by};
    use super::*;
    use Outcome::{Acknowledged, Refused, Unknown};

    /// One process per increment, ten ticks apart. `None` was killed before it heard back.
    fn history(increments: &[(u64, Option<Outcome>)], total: u64) -> Vec<Record> {
        let mut records = vec![by(
            0,
            1000,
            Event::Total {
                counter: "n".into(),
                value: total,
            },
        )];
        for (process, &(read, outcome)) in (1..).zip(increments) {
            let at = Time::from(process) * 10;
            records.push(by(
                process,
                at,
                Event::Adding {
                    counter: "n".into(),
                    read,
                },
            ));
            records.extend(outcome.map(|outcome| by(process, at + 1, Event::Added(outcome))));
        }
        records
    }

    #[test]
    fn an_unknown_increment_may_count_or_not() {
        for doubt in [Some(Unknown), None] {
            let ending_at = |total| broken(history(&[(0, Some(Acknowledged)), (1, doubt)], total));
            assert_eq!(ending_at(1), []);
            assert_eq!(ending_at(2), []);
            assert!(ending_at(0).contains(&Rule::CounterBounds));
            assert!(ending_at(3).contains(&Rule::CounterBounds));
        }
    }

    #[test]
    fn a_lost_update_shows_even_within_the_bounds() {
        let increments = [(0, Some(Acknowledged)), (0, Some(Acknowledged)), (1, None)];
        assert_eq!(broken(history(&increments, 2)), [Rule::CounterSteps]);
    }

    #[test]
    fn a_refused_write_that_landed_shows_even_within_the_bounds() {
        let increments = [(0, None), (0, Some(Acknowledged)), (1, Some(Refused))];
        assert_eq!(broken(history(&increments, 1)), []);
        assert_eq!(broken(history(&increments, 2)), [Rule::CounterSteps]);
    }

    #[test]
    fn a_reader_sees_what_was_acknowledged_before_it_asked() {
        let seeing = |value, asked| {
            let mut records = history(&[(0, Some(Acknowledged))], 1);
            records.push(by(
                9,
                50,
                Event::Saw {
                    counter: "n".into(),
                    value,
                    asked,
                },
            ));
            broken(records)
        };
        assert_eq!(seeing(0, 5), []);
        assert_eq!(seeing(1, 20), []);
        assert_eq!(seeing(0, 20), [Rule::Freshness]);
    }
}
