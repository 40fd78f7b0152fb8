//! A participant of a barrier, a condition variable or a once-lock is cut off, expired or deleted.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::bounded;
use zklock::{Client, Error, ErrorKind, Wait, ZkBarrier, ZkCondvar, ZkOnceLock};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::{GLANCE, Site, Task, assert_lost, each, failure, patiently};

fn party(site: &Site, client: &Client, parties: usize) -> Task<bool> {
    let barrier = ZkBarrier::new(client, &site.path, parties).unwrap();
    Task::spawn(move || barrier.wait().unwrap().is_leader())
}

fn leaders(parties: impl IntoIterator<Item = Task<bool>>) -> usize {
    parties.into_iter().map(|p| usize::from(p.join())).sum()
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Reconnect,
    Expiry,
    NodeDeleted,
    DirectoryDeleted,
}

impl Mishap {
    const ALL: [Mishap; 4] = [
        Mishap::Reconnect,
        Mishap::Expiry,
        Mishap::NodeDeleted,
        Mishap::DirectoryDeleted,
    ];

    /// Befalls the victim, whose nodes are the only ones in `directory`.
    fn befall(self, site: &Site, directory: &str) {
        match self {
            Mishap::Reconnect => site.during_cut(|| ()),
            Mishap::Expiry => site.during_expiry(|| ()),
            Mishap::NodeDeleted => site.nodes().iter().for_each(|n| _ = observer().delete(n)),
            Mishap::DirectoryDeleted => site.during_cut(|| observer().delete_tree(directory)),
        }
    }
}

#[test]
fn a_barrier_that_lacks_a_party_stays_shut_and_opens_when_it_comes() {
    each(Mishap::ALL, |mishap| {
        let site = Site::new();
        let first = site.parked(|| party(&site, &site.victim, 3));
        mishap.befall(&site, &site.path);
        first.assert_blocked();
        let second = site.parked(|| party(&site, site.rival, 3));
        first.assert_blocked();
        assert_eq!(leaders([first, second, party(&site, site.rival, 3)]), 1);
        site.await_clean();
    });
}

#[test]
fn an_expired_party_does_not_count_until_it_is_back() {
    let site = Site::new();
    let first = site.parked(|| party(&site, &site.victim, 2));
    let second = site.during_expiry(|| site.parked(|| party(&site, site.rival, 2)));
    assert_eq!(leaders([first, second]), 1);
}

#[test]
fn a_party_that_was_counted_passes_though_it_missed_the_opening() {
    each([false, true], |expires| {
        let site = Site::new();
        let first = site.parked(|| party(&site, &site.victim, 2));
        let second_led = site.during_cut(|| {
            let barrier = ZkBarrier::new(site.rival, &site.path, 2).unwrap();
            let led = barrier.wait_with(patiently()).unwrap().is_leader();
            if expires {
                site.proxy.expire_sessions().unwrap();
            }
            led
        });
        assert_ne!(first.join(), second_led);
    });
}

/// Waits for the counter to be raised, and returns once it is asleep.
fn sleeper(site: &Site, client: &Client) -> Task<u32> {
    let directory = site.below("raised");
    let registered = || site.nodes().into_iter().filter(|n| n.contains(&directory));
    let before = registered().count();
    let counter = site.counter(client);
    let raised = ZkCondvar::new(client, &directory).unwrap();
    let wait = move || *(raised.wait_while(counter.lock().unwrap(), |n| *n == 0)).unwrap();
    let task = Task::spawn(wait);
    eventually("the waiter registers", || registered().count() > before);
    drop(site.counter(site.rival).lock_with(patiently()).unwrap());
    task.assert_blocked();
    task
}

fn raise_and_notify_one(site: &Site) {
    *site.counter(site.rival).lock_with(patiently()).unwrap() = 1;
    let raised = ZkCondvar::new(site.rival, &site.below("raised")).unwrap();
    raised.notify_one().unwrap();
}

#[test]
fn a_condvar_waiter_is_still_notified_after_a_mishap() {
    each(Mishap::ALL, |mishap| {
        let site = Site::new();
        let waiter = sleeper(&site, &site.victim);
        mishap.befall(&site, &site.below("raised"));
        waiter.assert_blocked();
        raise_and_notify_one(&site);
        assert_eq!(waiter.join(), 1);
        site.await_clean();
    });
}

#[test]
fn a_notification_sent_while_the_waiter_was_away_is_not_lost() {
    each([false, true], |expires| {
        let site = Site::new();
        let waiter = sleeper(&site, &site.victim);
        match expires {
            true => site.during_expiry(|| raise_and_notify_one(&site)),
            false => site.during_cut(|| raise_and_notify_one(&site)),
        }
        assert_eq!(waiter.join(), 1);
    });
}

#[test]
fn a_notification_for_a_waiter_that_then_expires_goes_to_another() {
    let site = Site::new();
    let (doomed, healthy) = (sleeper(&site, &site.victim), sleeper(&site, site.rival));
    site.during_cut(|| {
        raise_and_notify_one(&site);
        site.proxy.expire_sessions().unwrap();
        assert_eq!(healthy.join(), 1);
    });
    assert_eq!(doomed.join(), 1);
}

#[test]
fn waiting_on_a_condvar_with_a_lost_guard_is_lost_and_writes_nothing() {
    let site = Site::new();
    let counter = site.counter(&site.victim);
    let raised = ZkCondvar::new(&site.victim, &site.below("raised")).unwrap();
    let mut guard = counter.lock().unwrap();
    *guard = 5;
    site.during_expiry(|| ());
    assert_lost(&guard.lease());
    assert_eq!(failure(raised.wait_timeout(guard, GLANCE)), ErrorKind::Lost);
    assert_eq!(site.stored(), (0, 0));
    site.await_clean();
}

#[test]
fn an_expired_initializer_does_not_replace_its_successors_value() {
    let site = Site::new();
    let ours = ZkOnceLock::new(&site.victim, &site.path).unwrap();
    let (started, has_started) = bounded(2);
    let slow = Task::spawn(move || {
        let first = ours.get_or_try_init(Wait::forever(), |lease| {
            started.send(()).unwrap();
            assert_lost(lease);
            Ok::<_, Error>(1)
        });
        (first.copied(), ours.get().unwrap().copied())
    });
    has_started.recv_timeout(PATIENCE).unwrap();
    let theirs = ZkOnceLock::new(site.rival, &site.path).unwrap();
    assert_eq!(site.during_expiry(|| *theirs.get_or_init(|| 2).unwrap()), 2);

    let (first, later) = slow.join();
    let first = first.map_err(|error| error.kind());
    assert!(matches!(first, Ok(2) | Err(ErrorKind::Lost)), "{first:?}");
    assert_eq!((later, site.stored()), (Some(2), (2, 1)));
}

const SLOW_LINK: Duration = Duration::from_millis(600);
/// How many milliseconds before a deadline the news leaves: too late to arrive, or only just.
const LEADS: [u64; 3] = [50, 200, 400];

fn sleep_until_before(deadline: Instant, lead: u64) {
    let moment = deadline - Duration::from_millis(lead);
    thread::sleep(moment.saturating_duration_since(Instant::now()));
}

#[test]
fn a_notification_that_races_a_timeout_wakes_that_waiter_or_the_next() {
    const TIMEOUT: Duration = Duration::from_secs(3);
    each(LEADS, |lead| {
        let site = Site::new();
        let counter = site.counter(&site.victim);
        let raised = ZkCondvar::new(&site.victim, &site.below("raised")).unwrap();
        let (began, start) = bounded(1);
        let timed = Task::spawn(move || {
            let guard = counter.lock().unwrap();
            began.send(Instant::now()).unwrap();
            raised.wait_timeout(guard, TIMEOUT).unwrap().1.timed_out()
        });
        let deadline = start.recv().unwrap() + TIMEOUT;
        let next = sleeper(&site, site.rival);
        site.proxy.delay(SLOW_LINK);
        sleep_until_before(deadline, lead);
        raise_and_notify_one(&site);

        if !timed.join() {
            raise_and_notify_one(&site);
        }
        assert_eq!(next.join(), 1);
    });
}

#[test]
fn a_party_that_is_counted_just_before_its_deadline_passes_with_the_others() {
    each(LEADS, |lead| {
        let site = Site::new();
        observer().create(&site.path, b"");
        site.proxy.delay(SLOW_LINK);

        let deadline = Instant::now() + 6 * SLOW_LINK;
        let ours = ZkBarrier::new(&site.victim, &site.path, 2).unwrap();
        let timed = Task::spawn(move || ours.wait_with(Wait::until(deadline)).is_ok());
        sleep_until_before(deadline, lead);

        let theirs = ZkBarrier::new(site.rival, &site.path, 2).unwrap();
        let passed = theirs.wait_with(Wait::timeout(2 * SLOW_LINK)).is_ok();
        assert_eq!(timed.join(), passed);
    });
}
