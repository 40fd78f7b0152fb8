//! Condvars and barriers.

use super::*;

const SLEPT: &str = "slept through";
const PAIR: Want = Want::Meet { parties: 2 };

fn count(count: u64) -> Value {
    Value { count, id: 0 }
}

fn sleep(story: &mut Story, process: Process, saw: u64) -> Steps<'_> {
    story
        .begin(process, 0, Want::Sleep, Limit::Timeout(ms(1000)))
        .saw(count(saw))
        .at(1000)
}

fn notify(story: &mut Story, at: u64, is_all: bool) {
    story
        .begin(3, at, Want::Notify { is_all }, Limit::Forever)
        .saw(count(1))
        .at(at + 1)
        .ok();
}

#[test]
fn a_sleeper_that_had_registered_is_woken() {
    judge(SLEPT, [0, 1], |story, saw| {
        sleep(story, 1, saw).ok();
        notify(story, 100, false);
    });
}

#[test]
fn a_notification_may_come_too_late() {
    judge(SLEPT, [840, 860], |story, at| {
        sleep(story, 1, 0).ok();
        notify(story, at, true);
    });
}

#[test]
fn only_notify_one_may_go_to_another_sleeper() {
    judge(SLEPT, [true, false], |story, is_all| {
        sleep(story, 1, 0).ok();
        sleep(story, 2, 0).at(110).end(Ok(true));
        notify(story, 100, is_all);
    });
}

fn arrive(story: &mut Story, process: Process, at: u64) -> Steps<'_> {
    story.begin(process, at, PAIR, Limit::Timeout(ms(1000)))
}

#[test]
fn nobody_passes_before_the_group_is_full() {
    judge("without a full group", [19, 21], |story, passed| {
        arrive(story, 1, 10).at(passed).ok();
        arrive(story, 2, 20).at(30).end(Ok(true));
    });
}

#[test]
fn a_party_that_gave_up_counts_only_if_it_was_cut_off() {
    judge("pass", [2, 1], |story, victim| {
        story.strike(victim, [500, 1500]);
        arrive(story, 1, 0).at(1000).fail(Failure::TimedOut);
        arrive(story, 2, 1100).at(1110).end(Ok(true));
    });
}

#[test]
fn a_group_has_one_leader() {
    for refused in [[true, true], [false, false]] {
        judge(
            "leaders",
            [refused, [true, false]],
            |story, [first, second]| {
                arrive(story, 1, 10).at(30).end(Ok(first));
                arrive(story, 2, 20).at(30).end(Ok(second));
            },
        );
    }
}

#[test]
fn a_full_group_passes() {
    judge("which did not pass", [799, 801], |story, second| {
        arrive(story, 1, 0).at(1000).fail(Failure::TimedOut);
        arrive(story, 2, second)
            .at(second + 1000)
            .fail(Failure::TimedOut);
    });
}

#[test]
fn notify_one_wakes_one_of_two_sleepers() {
    judge(SLEPT, [false, true], |story, is_woken| {
        sleep(story, 1, 0).ok();
        sleep(story, 2, 0).end(Ok(is_woken));
        notify(story, 100, false);
    });
}
