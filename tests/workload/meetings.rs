//! The activities in which threads wait for each other.

use checker::{Limit, Want};
use fastrand::Rng;
use zklock::{ZkBarrier, ZkCondvar};

use super::locks::PLAIN;
use super::{ITEMS, Workload, stored, wait_for};

const BARRIER: &str = "/barrier";
const PARTIES: usize = 2;

impl Workload {
    pub(super) fn signal(&self, rng: &mut Rng) {
        let items = stored(&self.client, ITEMS);
        let changed = ZkCondvar::new(&self.client, "/changed").unwrap();
        let call = self.begin(ITEMS, PLAIN, Limit::Forever);
        let Some(mut guard) = call.unless_failed(items.lock()) else {
            return;
        };
        call.granted(&guard.lease());
        call.saw(*guard);
        if rng.bool() {
            call.change(&mut guard);
            let (value, is_all) = (*guard, rng.bool());
            if call.unless_failed(guard.unlock()).is_none() {
                return;
            }
            call.end(&Ok(()));
            let call = self.begin(ITEMS, Want::Notify { is_all }, Limit::Forever);
            call.saw(value);
            return call.end(&if is_all {
                changed.notify_all()
            } else {
                changed.notify_one()
            });
        }

        let timeout = self.mix.session_timeout.mul_f64(rng.f64());
        let relock = self.begin(ITEMS, PLAIN, Limit::Part);
        relock.bounded_by(Limit::Forever);
        call.end(&Ok(()));
        let sleep = self.begin(ITEMS, Want::Sleep, Limit::Timeout(timeout));
        sleep.saw(*guard);
        let result = changed.wait_timeout(guard, timeout);
        sleep.end_with(result.as_ref().map(|(_, result)| !result.timed_out()));
        if let Some((guard, _)) = relock.unless_failed(result) {
            relock.granted(&guard.lease());
            relock.saw(*guard);
            relock.end(&guard.unlock());
        }
    }

    pub(super) fn meet(&self, rng: &mut Rng) {
        let barrier = ZkBarrier::new(&self.client, BARRIER, PARTIES).unwrap();
        let longest = [self.mix.pace, self.mix.session_timeout][rng.usize(..2)];
        let limit = Limit::Timeout(longest.mul_f64(rng.f64()));
        let call = self.begin(BARRIER, Want::Meet { parties: PARTIES }, limit);
        let result = barrier.wait_with(wait_for(limit));
        call.end_with(result.as_ref().map(|passed| passed.is_leader()));
    }
}
