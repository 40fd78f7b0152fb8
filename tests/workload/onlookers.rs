//! The activities that look at locks, and the group that one of them looks at.

use std::thread;

use checker::{Limit, Value, Want, What};
use fastrand::Rng;
use zklock::{Wait, Watcher, ZkRwLock};

use super::record::Call;
use super::{COUNTER, ITEMS, LIMITED, OTHER_COUNTER, PERMITS, TABLE, Workload, stored, wait_for};

const STORED: [&str; 5] = [COUNTER, TABLE, OTHER_COUNTER, ITEMS, LIMITED];
const GROUP: &str = "/group";

impl Workload {
    pub(super) fn look(&self, rng: &mut Rng) {
        let path = STORED[rng.usize(..2)];
        if rng.bool() {
            return self.peek(path, self.any_limit(rng));
        }
        let mut watcher = stored(&self.client, path).watch();
        let mut want = Want::Look;
        for _ in 0..3 {
            let limit = Limit::Timeout(4 * self.a_while(rng));
            let call = self.begin(path, want, limit);
            let result = watcher.changed(wait_for(limit));
            if let Ok(value) = result {
                call.saw(value);
                want = Want::Follow {
                    after: call.id,
                    is_cached: false,
                };
            }
            call.end(&result);
        }
    }

    pub(super) fn cache(&self, rng: &mut Rng) {
        let path = STORED[rng.usize(..2)];
        let watcher = stored(&self.client, path).watch();
        self.follow(path, watcher, rng, |call, value| call.saw(*value));
    }

    /// Each member is identified as its call.
    pub(super) fn gather(&self, rng: &mut Rng) {
        if rng.u8(..3) == 0 {
            let watcher = self.client.watch_contenders(GROUP).unwrap();
            return self.follow(GROUP, watcher, rng, |call, contenders| {
                // One that went before it could be read has no identity. No call has the id 0.
                let named = contenders.iter().filter(|it| !it.identity.is_empty());
                let id = |identity: &str| identity.strip_prefix("call ")?.parse().ok();
                let members = named.map(|it| id(&it.identity).unwrap_or(0)).collect();
                call.record(What::Listed {
                    call: call.id,
                    members,
                });
            });
        }
        let call = self.begin(GROUP, Want::Shared { is_robust: false }, Limit::Forever);
        let group = ZkRwLock::new(&self.client, GROUP, ()).unwrap();
        let group = group.identified_as(&format!("call {}", call.id));
        if let Some(guard) = call.unless_failed(group.read()) {
            call.granted(&guard.lease());
            call.stay(&guard.lease(), rng);
            call.end(&guard.unlock());
        }
    }

    /// While `ready` has no message, the last answer is recorded again as the latest state.
    fn follow<T>(
        &self,
        path: &str,
        mut watcher: Watcher<T>,
        rng: &mut Rng,
        show: impl Fn(&Call<'_>, &T),
    ) {
        let ready = watcher.ready();
        let (mut want, mut last) = (Want::Look, None);
        for _ in 0..8 {
            let must_ask = match rng.u8(..3) {
                0 => {
                    thread::sleep(self.a_while(rng));
                    true
                }
                _ => ready.recv_timeout(4 * self.a_while(rng)).is_ok(),
            };
            let call = self.begin(path, want, Limit::Forever);
            let result = match last.take() {
                Some(state) if !must_ask => Ok(state),
                _ => watcher.current(Wait::forever()),
            };
            if let Some(state) = call.unless_failed(result) {
                show(&call, &state);
                call.end(&Ok(()));
                want = Want::Follow {
                    after: call.id,
                    is_cached: true,
                };
                last = Some(state);
            }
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
            let call = self.begin(path, Want::Look, Limit::Forever);
            let Some(value) = call.unless_failed(stored(&self.client, path).peek()) else {
                continue;
            };
            call.saw(value);
            let bytes = self.client.value_bytes(path);
            if value == Value::default() && matches!(bytes, Ok(Some(_))) {
                call.record(What::FoundStored { call: call.id });
            }
            call.end(&bytes);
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
