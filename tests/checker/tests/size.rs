//! A history as long as that of half an hour of chaos.

use super::*;

const ROUNDS: u64 = 30_000;

/// Each round has every kind of call for which a rule looks at other calls.
#[test]
fn the_one_violation_of_a_long_history_is_found() {
    judge("had landed", [ROUNDS - 1, ROUNDS], |story, last| {
        let value = |count| Value { count, id: count };
        for round in 0..ROUNDS {
            let (at, process) = (60 * round, 1 + (round / 300) as Process);
            let holder = story.hold(process, PLAIN, round + 1, [at, at + 30]);
            holder.saw(value(round)).wrote(value(round + 1)).ok();
            story
                .begin(process, at + 10, PLAIN, Limit::NoWait)
                .fail(Failure::WouldBlock);
            let sleep = story.begin(process, at, Want::Sleep, Limit::Timeout(ms(20)));
            sleep.saw(value(round)).at(at + 20).ok();
            if round % 20 == 0 {
                story.strike(process, [at, at + 1]);
                story.add(process, at, What::Warned("something".into()));
                let evict = Want::Evict {
                    victim: process,
                    token: round + 1,
                };
                story
                    .begin(process, at + 31, evict, Limit::Forever)
                    .end(Ok(true));
            }
        }
        story
            .begin(1, 60 * ROUNDS, Want::Look, Limit::Forever)
            .saw(value(last))
            .ok();
    });
}
