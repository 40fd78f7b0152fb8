//! A brief hold passes between the threads of one client while its delete is on the way.

use super::*;

const STAY: Duration = Duration::from_millis(50);

/// Queues two visitors behind a brief hold of `shared`, and releases it over a slow link. Returns
/// when each of them entered.
fn entries(client: &Client, shared: &ZkMutex<()>, queue: [&Arc<ZkMutex<()>>; 2]) -> [Duration; 2] {
    let guard = shared.lock().unwrap();
    let start = Instant::now();
    let visitors = queue.map(|mutex| {
        let mutex = mutex.clone();
        let visitor = thread::spawn(move || {
            let (_guard, entered) = (mutex.lock().unwrap(), start.elapsed());
            thread::sleep(STAY);
            entered
        });
        settle();
        visitor
    });
    Route::of(client).set_latency(LEG);
    guard.unlock().unwrap();
    let entries = visitors.map(|visitor| visitor.join().unwrap());
    thread::sleep(LEG * 20);
    entries
}

#[test]
fn a_sibling_enters_before_the_delete_is_answered_and_a_stranger_waits_for_it() {
    explore(|a, b| {
        let shared = mutex(a);
        let [sibling, stranger] = entries(a, &shared, [&shared, &mutex(b)]);
        assert!(sibling < MOMENT, "entered after {sibling:?}");
        assert!(stranger >= sibling + STAY);
    });
}

#[test]
fn a_sibling_does_not_overtake_a_stranger() {
    explore(|a, b| {
        let shared = mutex(a);
        let [stranger, sibling] = entries(a, &shared, [&mutex(b), &shared]);
        assert!(stranger >= LEG && sibling >= stranger + STAY);
    });
}

#[test]
fn the_sibling_of_a_robust_holder_waits_until_the_mark_has_gone() {
    explore(|a, b| {
        let [shared, theirs] =
            [a, b].map(|client| Arc::new(ZkMutex::new(client, "/lock", ()).unwrap().robust()));
        let [sibling, stranger] = entries(a, &shared, [&shared, &theirs]);
        assert!(stranger >= sibling + STAY);
        assert!(!shared.is_poisoned() && !theirs.is_poisoned());
    });
}

#[test]
fn a_single_try_is_not_refused_for_a_sibling_that_is_leaving() {
    explore(|a, _| {
        let shared = mutex(a);
        let guard = shared.lock().unwrap();
        // After a longer hold, the node stays in the way until its delete has been answered.
        thread::sleep(STAY);
        Route::of(a).set_latency(LEG);
        let trying = visit(&shared, Wait::no_wait());
        settle();
        drop(guard);
        assert_eq!(trying.join().unwrap(), Ok(()));
        thread::sleep(SECOND);
    });
}
