//! `max_hold`, `extend` and `while_held`.

use super::*;

/// Gets the lock at 0 for at most a second.
fn limited(story: &mut Story) -> Steps<'_> {
    let span = ms(1000);
    story
        .begin(1, 0, PLAIN, Limit::Forever)
        .add(|call| What::Limited { call, span })
        .granted(0, 1)
}

fn extend(steps: Steps<'_>, at: u64) -> Steps<'_> {
    steps.at(at).add(|call| What::Extended { call })
}

#[test]
fn a_limit_explains_a_loss_once_it_has_passed() {
    judge("for no reason", [900, 1000], |story, at| {
        limited(story).lapsed(at).fail(Failure::Lost);
    });
}

#[test]
fn extend_starts_the_limit_again() {
    judge("for no reason", [1400, 1500], |story, at| {
        extend(limited(story), 500).lapsed(at).fail(Failure::Lost);
    });
}

#[test]
fn a_lease_neither_lasts_nor_is_extended_past_its_limit() {
    judge("past its limit", [1100, 990], |story, at| {
        limited(story).held(at).ok();
    });
    judge("past its limit", [1100, 990], |story, at| {
        extend(limited(story), at).held(1500).ok();
    });
}

#[test]
fn the_next_holder_comes_after_the_notice_and_no_later() {
    for (reason, refused) in [
        ("before the notice", 1100),
        ("waited for a free lock", 2500),
    ] {
        judge(reason, [refused, 1300], |story, at| {
            limited(story).lapsed(1000).lapsed(5000).fail(Failure::Lost);
            story
                .begin(2, 10, PLAIN, Limit::Forever)
                .granted(at, 2)
                .ok();
        });
    }
}

#[test]
fn a_tied_wait_ends_with_its_lease() {
    for (reason, refused) in [("got Lost for no reason", 500), ("was tied to", 1500)] {
        judge(reason, [refused, 1000], |story, at| {
            let to = limited(story).lapsed(2000).fail(Failure::Lost);
            story
                .begin_on("/inner", 2, 0, PLAIN, Limit::Forever)
                .granted(0, 2)
                .held(3000)
                .ok();
            let waiter = story.begin_on("/inner", 1, 10, PLAIN, Limit::Forever);
            waiter
                .add(|call| What::Tied { call, to })
                .at(at)
                .fail(Failure::Lost);
        });
    }
}

#[test]
fn a_loss_explains_a_warning_about_its_own_lock() {
    judge(
        "warned for no reason",
        ["/other", "/lock"],
        |story, path| {
            limited(story).lapsed(2000).fail(Failure::Lost);
            story.add(1, 1300, What::Warned(format!("{path}: giving up the lock")));
        },
    );
}

#[test]
fn a_wait_is_warned_of_only_after_half_a_minute() {
    judge("warned for no reason", [20_000, 30_010], |story, at| {
        story.hold(2, PLAIN, 1, [0, 40_000]).ok();
        story
            .begin(1, 10, PLAIN, Limit::Forever)
            .granted(40_001, 2)
            .ok();
        story.add(
            1,
            at,
            What::Warned("/lock: has waited while it holds /outer".into()),
        );
    });
}

#[test]
fn a_limit_that_passes_during_the_unlock_explains_a_warning() {
    judge("warned for no reason", [500, 1000], |story, at| {
        limited(story).at(at).ok();
        story.add(1, at, What::Warned("/lock: the lock was lost".into()));
    });
}
