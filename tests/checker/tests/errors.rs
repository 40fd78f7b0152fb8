//! The causes of errors and warnings, and deadlines.

use super::*;

const NO_REASON: &str = "for no reason";

#[test]
fn every_call_ends_unless_its_process_does() {
    judge("never ended", [2, 1], |story, crashed| {
        story.hold(1, PLAIN, 1, [10, 20]);
        story.fault(Fault::Crash, Some(crashed), [30, 30]);
    });
}

#[test]
fn an_error_needs_a_fault_of_its_own_process() {
    for failure in [Failure::Lost, Failure::UnknownOutcome, Failure::Unavailable] {
        judge(NO_REASON, [2, 1], |story, victim| {
            story.strike(victim, [10, 15]);
            story.hold(1, PLAIN, 1, [10, 20]).fail(failure.clone());
        });
    }
}

#[test]
fn a_deletion_explains_a_loss_but_no_doubt() {
    judge(
        NO_REASON,
        [Failure::UnknownOutcome, Failure::Lost],
        |story, failure| {
            story.fault(Fault::Deletion("/lock".into()), Some(1), [12, 15]);
            story.hold(1, PLAIN, 1, [10, 20]).fail(failure);
        },
    );
}

#[test]
fn a_deletion_explains_nothing_on_another_path() {
    judge(NO_REASON, ["/other", "/lock"], |story, path| {
        story.fault(Fault::Deletion(path.into()), Some(1), [12, 15]);
        story
            .hold(1, PLAIN, 1, [10, 20])
            .lapsed(21)
            .fail(Failure::Lost);
    });
}

#[test]
fn no_fault_explains_an_error_outside_the_contract() {
    for refused in [
        Failure::Other("Closed".into()),
        Failure::PermissionDenied,
        Failure::TimedOut,
    ] {
        judge(
            NO_REASON,
            [refused, Failure::Unavailable],
            |story, failure| {
                story.strike(1, [0, 30]);
                story
                    .begin(1, 10, PLAIN, Limit::Forever)
                    .at(20)
                    .fail(failure);
            },
        );
    }
}

#[test]
fn a_guard_that_has_lost_its_lease_says_so() {
    judge(
        "was not told of its loss",
        [Ok(false), Err(Failure::Lost)],
        |story, outcome| {
            story.strike(1, [10, 30]);
            story.hold(1, SHARED, 1, [10, 15]).lapsed(20).end(outcome);
        },
    );
}

#[test]
fn a_forbidden_lock_is_refused() {
    judge(
        "was not refused",
        [Ok(false), Err(Failure::PermissionDenied)],
        |story, outcome| {
            story
                .begin(1, 10, Want::Forbidden, Limit::Forever)
                .end(outcome);
        },
    );
}

#[test]
fn a_call_gives_up_only_if_someone_is_in_its_way() {
    let tries = [
        (Limit::NoWait, Failure::WouldBlock),
        (Limit::Timeout(ms(200)), Failure::TimedOut),
    ];
    for (limit, failure) in tries {
        // It had left before, or it is a reader too.
        for refused in [(PLAIN, 90), (SHARED, 400)] {
            judge(
                NO_REASON,
                [refused, (PLAIN, 400)],
                |story, (want, until)| {
                    story.hold(1, want, 1, [10, until]).ok();
                    story
                        .begin(2, 100, SHARED, limit)
                        .at(300)
                        .fail(failure.clone());
                },
            );
        }
    }
}

fn give_up(story: &mut Story, limit: Limit, at: u64, failure: Failure) {
    story.hold(1, PLAIN, 1, [0, 2000]).ok();
    story.begin(2, 0, PLAIN, limit).at(at).fail(failure);
}

#[test]
fn a_wait_ends_neither_early_nor_late() {
    let waits = [
        (Limit::Timeout(ms(1000)), Failure::TimedOut),
        (Limit::Cancel(ms(1000)), Failure::Cancelled),
    ];
    for (limit, failure) in waits {
        let wait = |story: &mut Story, at| give_up(story, limit, at, failure.clone());
        judge(NO_REASON, [949, 951], wait);
        judge("has overrun its deadline", [1251, 1249], wait);
    }
}

#[test]
fn a_single_try_does_not_wait() {
    judge("has overrun its deadline", [601, 599], |story, at| {
        give_up(story, Limit::NoWait, at, Failure::WouldBlock)
    });
}

#[test]
fn a_pause_excuses_a_late_return_and_an_outage_does_not() {
    judge(
        "has overrun its deadline",
        [Fault::Outage, Fault::Pause],
        |story, fault| {
            story.fault(fault, Some(2), [900, 1500]);
            give_up(story, Limit::Timeout(ms(1000)), 1500, Failure::TimedOut);
        },
    );
}

#[test]
fn a_short_outage_explains_only_a_warning_about_the_connection() {
    let warn = |story: &mut Story, (victim, text): (Process, &str)| {
        story.fault(Fault::Outage, Some(victim), [10, 20]);
        story.add(1, 15, What::Warned(text.into()));
    };
    let expected = (1, "lost the connection to a");
    judge(NO_REASON, [(1, "the session has expired"), expected], warn);
    judge(NO_REASON, [(2, expected.1), expected], warn);
}

#[test]
fn a_call_may_log_its_own_refusal() {
    judge(NO_REASON, [("/other", 20), ("/lock", 20)], refusal);
    judge(NO_REASON, [("/lock", 121), ("/lock", 119)], refusal);
}

fn refusal(story: &mut Story, (path, at): (&str, u64)) {
    story
        .begin(1, 10, Want::Forbidden, Limit::Forever)
        .at(20)
        .fail(Failure::PermissionDenied);
    story.add(1, at, What::Warned(format!("{path}: refused")));
}

#[test]
fn no_fault_excuses_a_leftover_or_a_surprise() {
    for what in [
        What::Leftover("a thing".into()),
        What::Surprise("a thing".into()),
    ] {
        judge(
            "a thing",
            [what, What::Warned("a thing".into())],
            |story, what| {
                story.strike(1, [10, 30]);
                story.add(1, 20, what);
            },
        );
    }
}

#[test]
fn a_waiter_that_loses_its_node_queues_again() {
    judge(NO_REASON, [false, true], |story, has_held| {
        story.strike(1, [10, 30]);
        let mut call = story.begin(1, 10, PLAIN, Limit::Forever);
        if has_held {
            call = call.granted(15, 1);
        }
        call.at(20).fail(Failure::Lost);
    });
}

#[test]
fn a_reader_has_no_write_to_be_in_doubt_of() {
    judge(NO_REASON, [SHARED, PLAIN], |story, want| {
        story.strike(1, [10, 30]);
        story
            .hold(1, want, 1, [10, 20])
            .fail(Failure::UnknownOutcome);
    });
}

#[test]
fn a_timed_call_does_not_sleep_through_a_release() {
    judge(NO_REASON, [3800, 4000], |story, released| {
        story.hold(1, PLAIN, 1, [0, released]).ok();
        let call = story.begin(2, 10, PLAIN, Limit::Timeout(ms(5000)));
        call.at(5010).fail(Failure::TimedOut);
    });
}

#[test]
fn nothing_is_in_the_way_of_a_peek() {
    judge(NO_REASON, [2, 1], |story, victim| {
        story.fault(Fault::Outage, Some(victim), [10, 500]);
        let call = story.begin(1, 10, Want::Look, Limit::Timeout(ms(200)));
        call.at(210).fail(Failure::TimedOut);
    });
}

#[test]
fn a_multi_lock_gives_up_only_on_its_own_terms() {
    judge(
        NO_REASON,
        [Limit::Forever, Limit::Cancel(ms(100))],
        |story, limit| {
            let member = story.begin(1, 10, PLAIN, Limit::Part);
            let member = member.add(|call| What::Bounded { call, limit });
            member.at(110).fail(Failure::Cancelled);
        },
    );
}

#[test]
fn a_deletion_explains_only_a_warning_about_its_lock() {
    judge(
        NO_REASON,
        ["the session has expired", "/lock: lost"],
        |story, text| {
            story.fault(Fault::Deletion("/lock".into()), Some(1), [12, 15]);
            story.add(1, 20, What::Warned(text.into()));
        },
    );
}
