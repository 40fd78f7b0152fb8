//! An evicted holder that can be reached has lost its lease before its successor enters, so it is
//! held to the rules on leases and tokens like any other. One that does not answer is removed anyway,
//! and is excused from those two. The rules on counters bind both, since their writes are fenced.

use std::collections::HashMap;
use std::ops::Range;

use super::leases::Hold;
use crate::history::{Event, Record, Time, micros};
use crate::plan::SESSION_TIMEOUT;

pub struct Evictions<'a> {
    /// When each token was first named in an eviction.
    began: HashMap<u64, Time>,
    /// Each fault's target, and the time in which a client may still be finding its way back.
    troubles: Vec<(&'a str, Range<Time>)>,
}

impl<'a> Evictions<'a> {
    pub fn of(records: &'a [Record]) -> Self {
        let (mut began, mut troubles) = (HashMap::new(), Vec::new());
        for Record(at, _, event) in records {
            match event {
                Event::Evicting { token } => _ = began.entry(*token).or_insert(*at),
                Event::Injected { target, .. } => troubles.push((target.as_str(), *at..Time::MAX)),
                Event::Healed { target } => {
                    let last = troubles.iter_mut().rfind(|(struck, _)| struck == target);
                    last.expect("a fault to heal").1.end = at + micros(SESSION_TIMEOUT);
                }
                _ => {}
            }
        }
        Evictions { began, troubles }
    }

    pub fn named(&self, hold: &Hold) -> bool {
        self.began.contains_key(&hold.grant.token)
    }

    /// Whether the hold was evicted while its process, or any server, was in trouble.
    pub fn excuse(&self, hold: &Hold) -> bool {
        let Some(&began) = self.began.get(&hold.grant.token) else {
            return false;
        };
        let process = format!("process {}", hold.actor.process());
        self.troubles.iter().any(|(target, time)| {
            (*target == process || target.starts_with("server"))
                && time.start <= hold.until
                && began <= time.end
        })
    }
}

#[test]
fn an_evicted_holder_may_overlap_only_if_it_could_not_be_reached() {
    use super::Rule;
    use super::made_up::{broken, by, held};
    use crate::history::Mode::Exclusive;
    use crate::plan::Fault;

    const LATE: Time = 2 * micros(SESSION_TIMEOUT);
    let overlap = |token, target: &str, [injected, healed]: [Time; 2]| {
        let (fault, target) = (Fault::Silence, || target.to_owned());
        broken([
            held(1, Exclusive, 1, [LATE, LATE + 30]),
            by(3, LATE + 10, Event::Evicting { token }),
            held(2, Exclusive, 2, [LATE + 20, LATE + 40]),
            by(
                0,
                injected,
                Event::Injected {
                    fault,
                    target: target(),
                },
            ),
            by(0, healed, Event::Healed { target: target() }),
        ])
    };
    let meanwhile = [LATE, LATE + 25];
    assert_eq!(overlap(1, "process 1", meanwhile), []);
    assert_eq!(overlap(1, "server 0, a leader", meanwhile), []);
    assert_eq!(overlap(1, "process 2", meanwhile), [Rule::Exclusion]);
    assert_eq!(overlap(1, "process 1", [0, 5]), [Rule::Exclusion]);
    assert_eq!(
        overlap(1, "process 1", [LATE + 50, LATE + 60]),
        [Rule::Exclusion]
    );
    assert_eq!(overlap(7, "process 1", meanwhile), [Rule::Exclusion]);
}
