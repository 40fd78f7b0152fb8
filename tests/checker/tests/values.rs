//! Stored values.

use super::*;

const INITIAL: Value = Value { count: 0, id: 0 };
const FIRST: Value = Value { count: 1, id: 1 };
const RIVAL: Value = Value { count: 1, id: 2 };

fn write(story: &mut Story, want: Want) -> Steps<'_> {
    story
        .hold(1, want, 1, [10, 20])
        .saw(INITIAL)
        .wrote(FIRST)
        .at(25)
}

fn peek(story: &mut Story, path: &str, at: u64, value: Value) {
    story
        .begin_on(path, 3, at, Want::Look, Limit::Forever)
        .at(at + 2)
        .saw(value)
        .ok();
}

#[test]
fn a_holder_sees_the_last_write() {
    judge("had landed", [INITIAL, FIRST], |story, value| {
        write(story, PLAIN).ok();
        story.hold(2, SHARED, 2, [30, 40]).saw(value).ok();
    });
}

#[test]
fn a_peek_is_stale_only_if_it_began_before_the_write_ended() {
    judge("had landed", [26, 24], |story, at| {
        write(story, PLAIN).ok();
        peek(story, "/lock", at, INITIAL);
    });
}

#[test]
fn a_write_in_doubt_stays_once_it_has_been_seen() {
    judge(
        "had landed",
        [[FIRST, INITIAL], [INITIAL, FIRST]],
        |story, [one, two]| {
            story.strike(1, [20, 30]);
            write(story, PLAIN).fail(Failure::UnknownOutcome);
            peek(story, "/lock", 30, one);
            peek(story, "/lock", 40, two);
        },
    );
}

#[test]
fn two_writes_do_not_replace_the_same_value() {
    judge("has landed too", [RIVAL, FIRST], |story, last| {
        story.fault(Fault::Slowness, None, [0, 50]);
        write(story, PLAIN).fail(Failure::UnknownOutcome);
        story
            .hold(2, PLAIN, 2, [30, 40])
            .saw(INITIAL)
            .wrote(RIVAL)
            .fail(Failure::UnknownOutcome);
        peek(story, "/lock", 50, FIRST);
        peek(story, "/lock", 60, last);
    });
}

#[test]
fn a_value_has_a_writer() {
    judge("which nobody wrote", [FIRST, INITIAL], |story, value| {
        peek(story, "/lock", 10, value)
    });
}

#[test]
fn only_an_unknown_outcome_may_have_landed() {
    judge(
        "was told Lost",
        [Failure::Lost, Failure::UnknownOutcome],
        |story, failure| {
            story.strike(1, [20, 30]);
            write(story, PLAIN).fail(failure);
            peek(story, "/lock", 30, FIRST);
        },
    );
}

#[test]
fn a_holder_that_has_lost_its_lease_never_writes() {
    judge(
        "has written after it lost",
        [FIRST, INITIAL],
        |story, value| {
            story.strike(1, [10, 30]);
            let holder = story.hold(1, PLAIN, 1, [10, 15]).saw(INITIAL).lapsed(20);
            holder.wrote(FIRST).fail(Failure::UnknownOutcome);
            peek(story, "/lock", 30, value);
        },
    );
}

#[test]
fn only_its_own_batch_sees_a_write_that_then_fails() {
    judge(
        "was told Lost",
        [Ok(false), Err(Failure::Lost)],
        |story, outcome| {
            story.strike(1, [20, 30]);
            write(story, BATCHED).at(40).fail(Failure::Lost);
            story
                .hold(1, BATCHED, 1, [26, 30])
                .saw(FIRST)
                .at(40)
                .end(outcome);
        },
    );
}

#[test]
fn a_transaction_lands_whole() {
    judge("only a part landed", [INITIAL, FIRST], |story, other| {
        story.strike(1, [20, 30]);
        for (path, last) in [("/lock", FIRST), ("/other", other)] {
            let member = story
                .begin_on(path, 1, 10, PLAIN, Limit::Part)
                .granted(10, 1);
            member
                .saw(INITIAL)
                .wrote(FIRST)
                .at(25)
                .fail(Failure::UnknownOutcome);
            peek(story, path, 30, last);
        }
    });
}

#[test]
fn a_once_lock_has_one_value() {
    judge(
        "returned a second value",
        [Some(Value { count: 2, id: 2 }), None],
        |story, second| {
            write(story, Want::Once { is_robust: false }).ok();
            let call = story
                .begin(2, 30, Want::Once { is_robust: false }, Limit::Forever)
                .saw(FIRST);
            second.into_iter().fold(call, Steps::wrote).ok();
        },
    );
}
