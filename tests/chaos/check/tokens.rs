//! Writers' tokens only grow, and repeat only within a batch.

use super::leases::{Hold, accountable};
use super::{Rule, Violation};
use crate::history::{Mode, Record, micros};
use crate::plan::SLICE;

pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let mut violations = Vec::new();
    for (lock, mut holds) in accountable(records) {
        holds.retain(|hold| matches!(hold.grant.mode, Mode::Exclusive | Mode::Batched));
        // The first hold with the highest token so far.
        let mut highest = None::<Hold>;
        for hold in holds {
            match highest {
                Some(first) if same_batch(first, hold) => {}
                Some(first) if hold.grant.token <= first.grant.token => {
                    violations
                        .push(Rule::Tokens.broken(format!("{lock}: {hold} followed {first}")));
                }
                _ => highest = Some(hold),
            }
        }
    }
    violations
}

/// The slice began before `first.from`, and `later` was admitted after it asked.
fn same_batch(first: Hold, later: Hold) -> bool {
    later.grant.mode == Mode::Batched
        && later.grant.token == first.grant.token
        && later.actor.process() == first.actor.process()
        && later.grant.asked <= first.grant.from + micros(SLICE)
}

mod tests {
    use super::super::made_up::{broken, held};
    use super::*;
    use Mode::{Batched, Exclusive, Shared};

    fn after_token_5(process: u32, mode: Mode, token: u64, from: u64) -> Vec<Rule> {
        broken([
            held(1, mode, 5, [0, 10]),
            held(process, mode, token, [from, from + 10]),
        ])
    }

    #[test]
    fn a_writer_needs_a_higher_token() {
        assert_eq!(after_token_5(2, Exclusive, 6, 20), []);
        assert_eq!(after_token_5(1, Exclusive, 5, 20), [Rule::Tokens]);
        assert_eq!(after_token_5(2, Exclusive, 4, 20), [Rule::Tokens]);
        assert_eq!(after_token_5(2, Shared, 4, 20), []);
    }

    #[test]
    fn a_token_repeats_only_in_one_process_and_one_slice() {
        assert_eq!(after_token_5(1, Batched, 5, 20), []);
        assert_eq!(after_token_5(1, Batched, 4, 20), [Rule::Tokens]);
        assert_eq!(after_token_5(2, Batched, 5, 20), [Rule::Tokens]);
        assert_eq!(
            after_token_5(1, Batched, 5, micros(SLICE) + 1),
            [Rule::Tokens]
        );
    }
}
