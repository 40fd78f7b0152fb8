//! Transfers move money, and never make or destroy any.

use super::{Rule, Violation};
use crate::history::{Event, Record};
use crate::plan::{ACCOUNTS, OPENING_BALANCE};

pub(super) fn check(records: &[Record]) -> Vec<Violation> {
    let expected = OPENING_BALANCE * ACCOUNTS as i64;
    let violation = |Record(at, actor, event): &Record| match event {
        Event::Audited(balances) if balances.iter().sum::<i64>() != expected => {
            let detail = format!("at {at} {actor} found {balances:?}, whose sum is not {expected}");
            Some(Rule::Conservation.broken(detail))
        }
        _ => None,
    };
    records.iter().filter_map(violation).collect()
}

#[test]
fn half_a_transfer_shows_even_if_another_half_makes_up_for_it() {
    use super::made_up::{broken, by};
    let audit = |at, changes: [i64; ACCOUNTS]| {
        let balances = changes.map(|change| OPENING_BALANCE + change);
        by(1, at, Event::Audited(balances.to_vec()))
    };
    assert_eq!(broken([audit(2, [-5, 0, 5])]), []);
    assert_eq!(
        broken([audit(1, [-5, 0, 0]), audit(2, [-5, 0, 5])]),
        [Rule::Conservation]
    );
}
