//! Poison that has no cause, and poison that is missed.

use super::*;

const NO_REASON: &str = "got Poisoned for no reason";
const MISSED: &str = "found no poison";

fn find_poison(story: &mut Story, process: Process, want: Want) {
    story
        .begin(process, 1000, want, Limit::Forever)
        .at(1001)
        .fail(Failure::Poisoned);
}

fn clear(story: &mut Story, at: u64) {
    story
        .begin(3, at, Want::ClearPoison, Limit::Forever)
        .at(at + 1)
        .ok();
}

#[test]
fn a_fault_poisons_only_through_a_robust_writer() {
    for refused in [
        (1, PLAIN),
        (1, Want::Shared { is_robust: true }),
        (3, ROBUST),
    ] {
        judge(
            NO_REASON,
            [refused, (1, ROBUST)],
            |story, (victim, want)| {
                story.strike(victim, [15, 20]);
                story.hold(1, want, 1, [10, 20]).ok();
                find_poison(story, 2, ROBUST);
            },
        );
    }
}

#[test]
fn poison_stays_cleared() {
    judge(NO_REASON, [500, 5], |story, cleared| {
        story.hold(1, ROBUST, 1, [10, 20]).abandoned().ok();
        clear(story, cleared);
        find_poison(story, 2, ROBUST);
    });
}

#[test]
fn without_robust_a_panic_poisons_only_its_own_process() {
    judge(NO_REASON, [2, 1], |story, process| {
        story.hold(1, PLAIN, 1, [10, 20]).abandoned().ok();
        find_poison(story, process, PLAIN);
    });
}

#[test]
fn a_holder_that_dies_in_its_section_leaves_poison() {
    judge(MISSED, [5, 500], |story, cleared| {
        story.hold(1, ROBUST, 1, [10, 20]).abandoned();
        story.fault(Fault::Crash, Some(1), [30, 30]);
        clear(story, cleared);
        story.hold(2, ROBUST, 2, [1000, 1010]).ok();
    });
}

#[test]
fn so_does_one_that_loses_its_lease() {
    judge(MISSED, [ROBUST, PLAIN], |story, next| {
        story.strike(1, [15, 30]);
        story
            .hold(1, ROBUST, 1, [10, 20])
            .lapsed(30)
            .fail(Failure::Lost);
        story.hold(2, next, 2, [1000, 1010]).ok();
    });
}

const ROBUST_ONCE: Want = Want::Once { is_robust: true };

/// A second `init`, which fails.
fn run_again(story: &mut Story, accepts_poison: bool) {
    let mut steps = story.begin(2, 1000, ROBUST_ONCE, Limit::Forever);
    if accepts_poison {
        steps = steps.add(|call| What::Accepting { call });
    }
    steps
        .granted(1000, 2)
        .saw(Value::default())
        .abandoned()
        .ok();
}

#[test]
fn no_init_follows_a_failed_one_unless_it_accepts_the_poison() {
    judge(MISSED, [false, true], |story, accepts_poison| {
        story.hold(1, ROBUST_ONCE, 1, [10, 20]).abandoned().ok();
        run_again(story, accepts_poison);
    });
}

#[test]
fn no_init_follows_one_that_has_died_until_the_poison_is_cleared() {
    judge(MISSED, [5, 500], |story, cleared| {
        story.hold(1, ROBUST_ONCE, 1, [10, 20]);
        story.fault(Fault::Crash, Some(1), [30, 30]);
        clear(story, cleared);
        run_again(story, false);
    });
}

#[test]
fn a_crash_must_poison_unless_the_release_may_have_begun() {
    judge(MISSED, [31, 29], |story, until| {
        let until = ms(until);
        story
            .hold(1, ROBUST, 1, [10, 20])
            .add(|call| What::Staying { call, until });
        story.fault(Fault::Crash, Some(1), [30, 30]);
        story.hold(2, ROBUST, 2, [1000, 1010]).ok();
    });
}

#[test]
fn a_failed_init_poisons_only_a_robust_once_lock() {
    judge(NO_REASON, [false, true], |story, is_robust| {
        story
            .hold(1, Want::Once { is_robust }, 1, [10, 20])
            .abandoned()
            .ok();
        find_poison(story, 1, Want::Once { is_robust });
    });
}
