//! The activities that take no lock.

use checker::{Limit, Want};
use fastrand::Rng;

use super::{COUNTER, ITEMS, OTHER_COUNTER, PERMITS, TABLE, Workload, stored, wait_for};

const STORED: [&str; 4] = [COUNTER, TABLE, OTHER_COUNTER, ITEMS];

impl Workload {
    pub(super) fn look(&self, rng: &mut Rng) {
        let path = STORED[rng.usize(..2)];
        if rng.bool() {
            return self.peek(path, self.any_limit(rng));
        }
        let mut watcher = stored(&self.client, path).watch();
        for _ in 0..3 {
            let limit = Limit::Timeout(4 * self.a_while(rng));
            let call = self.begin(path, Want::Look, limit);
            let result = watcher.changed(wait_for(limit));
            if let Ok(value) = result {
                call.saw(value);
            }
            call.end(&result);
        }
    }

    fn peek(&self, path: &str, limit: Limit) {
        let call = self.begin(path, Want::Look, limit);
        let result = stored(&self.client, path).peek_with(wait_for(limit));
        if let Ok(value) = result {
            call.saw(value);
        }
        call.end(&result);
    }

    /// The checker needs this once all else is over, to tell which writes have landed.
    pub fn read_every_value(&self) {
        for path in STORED {
            self.peek(path, Limit::Forever);
        }
    }

    /// Asks one contender to release, or evicts it.
    pub(super) fn inquire(&self, rng: &mut Rng, evicts: bool) {
        let path = [COUNTER, TABLE, PERMITS][rng.usize(..3)];
        let call = self.begin(path, Want::Inquire, Limit::Forever);
        let result = self.client.contenders(path);
        call.end(&result);
        let contenders = result.unwrap_or_default();
        let at = if rng.bool() {
            0
        } else {
            rng.usize(..=contenders.len())
        };
        let Some(contender) = contenders.get(at) else {
            return;
        };
        let (want, token) = (Want::Inquire, contender.token);
        // While a node holds a request, it does not say whose it is.
        match contender.identity.parse() {
            Ok(victim) if evicts => {
                let call = self.begin(path, Want::Evict { victim, token }, Limit::Forever);
                call.end_with(self.client.evict(path, contender).as_ref().copied());
            }
            _ => {
                let call = self.begin(path, want, Limit::Forever);
                call.end(&self.client.request_release(path, contender));
            }
        }
    }
}
