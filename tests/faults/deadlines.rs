//! No call outlasts its deadline, its cancellation or the retry policy.

use std::time::{Duration, Instant};

use zklock::{Cancel, Client, Error, ErrorKind, Result, Retry, Wait, ZkBarrier, ZkOnceLock};

use crate::common::proxy;
use crate::stage::{KINDS, Kind, LONG, PROMPT, SHORT, Site, Task, each, failure, within};

#[derive(Clone, Copy, Debug)]
enum Call {
    Lock(Kind),
    Barrier,
    Once,
}

impl Call {
    fn all() -> impl Iterator<Item = Call> {
        let locks = KINDS.into_iter().map(Call::Lock);
        locks.chain([Call::Barrier, Call::Once])
    }

    fn start(self, site: &Site, wait: Wait) -> Task<Result<()>> {
        let (client, path) = (site.victim.clone(), site.path.clone());
        Task::spawn(move || match self {
            Call::Lock(kind) => kind.open(&client, &path).acquire(wait).map(drop),
            Call::Barrier => ZkBarrier::new(&client, &path, 2)?.wait_with(wait).map(drop),
            Call::Once => ZkOnceLock::new(&client, &path)?
                .get_or_try_init(wait, |_| Ok::<_, Error>(1))
                .map(drop),
        })
    }
}

/// The victim gives up on the servers after 0.7 s.
fn impatient(session_timeout: Duration) -> Site {
    Site::with_victim(|address| {
        let builder = Client::builder(address).session_timeout(session_timeout);
        let retry = Retry::exponential(Duration::from_millis(100), 3);
        builder.retry(retry).connect().unwrap()
    })
}

#[test]
fn a_timed_call_on_a_silent_network_ends_at_its_deadline() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    each(Call::all(), |call| {
        let site = Site::new();
        site.proxy.silence();
        let start = Instant::now();
        let task = call.start(&site, Wait::timeout(TIMEOUT));
        assert_eq!(failure(task.join_within(PROMPT / 2)), ErrorKind::TimedOut);
        assert!(start.elapsed() >= TIMEOUT);

        site.proxy.heal();
        site.victim.contenders(&site.path).unwrap();
        site.await_clean();
    });
}

#[test]
fn a_cancellation_ends_a_call_that_has_no_server() {
    each(Call::all(), |call| {
        let (site, cancel) = (Site::new(), Cancel::new());
        site.during_cut(|| {
            let task = call.start(&site, Wait::forever().cancel_on(&cancel));
            task.assert_blocked();
            cancel.cancel();
            assert_eq!(failure(task.join_within(PROMPT)), ErrorKind::Cancelled);
        });
    });
}

#[test]
fn a_call_without_a_deadline_is_unavailable_once_the_retries_are_spent() {
    each(Call::all(), |call| {
        let site = impatient(LONG);
        site.during_cut(|| {
            let outcome = call.start(&site, Wait::forever()).join_within(PROMPT);
            assert_eq!(failure(outcome), ErrorKind::Unavailable);
        });
        site.locks(Kind::Mutex).0.cycle();
    });
}

#[test]
fn a_waiter_waits_while_the_lock_is_taken_but_not_for_a_silent_server() {
    each(KINDS, |kind| {
        let site = impatient(SHORT);
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let nodes = site.nodes();
        let waiter = site.queued(|| ours.follow(&held));
        assert!(!waiter.ends_within(Duration::from_secs(1)));

        site.proxy.silence();
        assert_eq!(failure(waiter.join()), ErrorKind::Unavailable);
        site.proxy.heal();
        site.await_only(&nodes);
    });
}

#[test]
fn try_lock_on_a_silent_network_is_unavailable_after_the_connection_timeout() {
    const TIMEOUT: Duration = Duration::from_secs(4);
    let site = Site::with_victim(|address| {
        let builder = Client::builder(address).session_timeout(LONG);
        builder.connection_timeout(TIMEOUT).connect().unwrap()
    });
    site.proxy.silence();
    let counter = site.counter(&site.victim);
    let outcome = Task::spawn(move || failure(counter.try_lock()));
    assert_eq!(
        outcome.join_within(TIMEOUT + PROMPT),
        ErrorKind::Unavailable
    );
}

#[test]
fn connecting_to_a_silent_server_ends_at_the_connection_timeout() {
    let proxy = proxy();
    proxy.silence();
    let builder = Client::builder(proxy.address()).session_timeout(LONG);
    let builder = builder.connection_timeout(Duration::from_millis(500));
    let outcome = within(PROMPT, || builder.connect());
    assert_eq!(failure(outcome), ErrorKind::Unavailable);
}

#[test]
fn many_waiters_timing_out_together_keep_the_connection_and_the_other_locks() {
    let site = Site::new();
    let bystander = Kind::Mutex.open(&site.victim, &site.below("other"));
    let (ours, theirs) = site.locks(Kind::Mutex);
    let (kept, held) = (bystander.hold(), theirs.hold());
    let (connections, nodes) = (site.proxy.connections(), site.nodes());
    site.proxy.delay(Duration::from_millis(20));

    let deadline = Instant::now() + Duration::from_secs(1);
    let outcomes = each(0..200, move |_| {
        failure(ours.acquire(Wait::until(deadline)))
    });
    assert_eq!(outcomes, [ErrorKind::TimedOut; 200]);
    site.await_only(&nodes);
    kept.unlock().and(held.unlock()).unwrap();
    assert_eq!(site.proxy.connections(), connections);
    site.await_clean();
}
