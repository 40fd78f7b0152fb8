//! Stored values that return to the initial one.

use super::*;

const INITIAL: Value = Value { count: 0, id: 0 };
const FIRST: Value = Value { count: 1, id: 1 };
const RESET: Value = Value { count: 0, id: 2 };
const SECOND: Value = Value { count: 1, id: 3 };
const STALE: &str = "which no write has left";

/// Writes `FIRST`, and begins to write the initial value over it.
fn reset(story: &mut Story) -> Steps<'_> {
    story
        .hold(1, PLAIN, 1, [10, 20])
        .saw(INITIAL)
        .wrote(FIRST)
        .ok();
    story
        .hold(2, PLAIN, 2, [30, 40])
        .saw(FIRST)
        .wrote(RESET)
        .at(45)
}

fn look(story: &mut Story, at: u64, want: Want, value: Value) -> Steps<'_> {
    story
        .begin(3, at, want, Limit::Forever)
        .at(at + 2)
        .saw(value)
}

#[test]
fn a_deleted_value_stays_deleted() {
    judge(STALE, [FIRST, INITIAL], |story, value| {
        reset(story).ok();
        look(story, 50, Want::Look, value).ok();
    });
}

#[test]
fn the_initial_value_is_not_seen_between_or_after_its_times() {
    for refused in [22, 80] {
        judge(STALE, [refused, 50], |story, at| {
            reset(story).ok();
            story
                .hold(1, PLAIN, 3, [60, 70])
                .saw(INITIAL)
                .wrote(SECOND)
                .ok();
            look(story, at, Want::Look, INITIAL).ok();
        });
    }
}

#[test]
fn a_deletion_that_is_told_of_its_failure_has_not_landed() {
    judge(
        STALE,
        [Failure::Lost, Failure::UnknownOutcome],
        |story, failure| {
            story.strike(2, [40, 45]);
            reset(story).fail(failure);
            look(story, 50, Want::Look, INITIAL).ok();
        },
    );
}

#[test]
fn a_deletion_in_doubt_is_settled_by_the_first_to_see_it() {
    judge(
        STALE,
        [[INITIAL, FIRST], [FIRST, INITIAL]],
        |story, values| {
            story.strike(2, [40, 45]);
            reset(story).fail(Failure::UnknownOutcome);
            look(story, 50, Want::Look, values[0]).ok();
            look(story, 60, Want::Look, values[1]).ok();
        },
    );
}

#[test]
fn no_write_replaces_a_deletion_that_it_has_not_seen() {
    judge("unseen", [FIRST, INITIAL], |story, value| {
        story.strike(2, [40, 45]);
        reset(story).fail(Failure::UnknownOutcome);
        story
            .hold(1, PLAIN, 3, [60, 70])
            .saw(value)
            .wrote(SECOND)
            .at(90)
            .ok();
        look(story, 75, Want::Look, INITIAL).ok();
    });
}

#[test]
fn a_deletion_needs_its_lease() {
    judge(
        "after it lost its lease",
        [true, false],
        |story, has_lapsed| {
            story.strike(2, [40, 45]);
            let mut steps = reset(story).abandoned();
            if has_lapsed {
                steps = steps.lapsed(45);
            }
            steps.ok();
        },
    );
}

#[test]
fn a_deletion_shares_the_fate_of_its_transaction() {
    judge("unseen", [FIRST, INITIAL], |story, value| {
        let partner = Value { count: 1, ..RESET };
        story.strike(2, [40, 45]);
        reset(story).fail(Failure::UnknownOutcome);
        let other = story
            .begin_on("/other", 2, 30, PLAIN, Limit::Part)
            .granted(30, 3);
        other
            .saw(INITIAL)
            .wrote(partner)
            .at(45)
            .fail(Failure::UnknownOutcome);
        story
            .begin_on("/other", 3, 50, Want::Look, Limit::Forever)
            .saw(partner)
            .ok();
        story
            .hold(1, PLAIN, 4, [60, 70])
            .saw(value)
            .wrote(SECOND)
            .ok();
    });
}

#[test]
fn the_initial_value_is_stored_only_after_a_fault_of_its_writer() {
    judge("initial value stored", [1, 2], |story, victim| {
        story.strike(victim, [40, 45]);
        reset(story).ok();
        look(story, 50, Want::Look, INITIAL)
            .add(|call| What::FoundStored { call })
            .ok();
    });
}

#[test]
fn a_watcher_does_not_go_back_to_a_deleted_value() {
    judge(STALE, [FIRST, INITIAL], |story, value| {
        reset(story).ok();
        let after = look(story, 50, Want::Look, INITIAL).ok();
        look(
            story,
            60,
            Want::Follow {
                after,
                is_cached: true,
            },
            value,
        )
        .ok();
    });
}

#[test]
fn a_read_that_a_later_deletion_explains_proves_no_earlier_one() {
    judge(
        "unseen",
        [SECOND, Value { count: 0, id: 3 }],
        |story, next| {
            story.strike(2, [40, 45]);
            reset(story).fail(Failure::UnknownOutcome);
            story
                .hold(1, PLAIN, 3, [60, 70])
                .saw(FIRST)
                .wrote(next)
                .at(90)
                .ok();
            look(story, 75, Want::Look, INITIAL).ok();
        },
    );
}
