//! A semaphore between one holder's release and the next one's grant.

use super::*;
use crate::ZkSemaphore;

fn pool(client: &Client) -> Arc<ZkSemaphore> {
    ZkSemaphore::new(client, "/pool", 4).unwrap().into()
}

/// Takes `wanted` permits for a second, on a new thread, and returns when it got them.
fn queue_for(pool: Arc<ZkSemaphore>, wanted: usize) -> JoinHandle<Instant> {
    let thread = thread::spawn(move || {
        let (_permit, got) = (
            pool.acquire_many(wanted, patient()).unwrap(),
            Instant::now(),
        );
        thread::sleep(SECOND);
        got
    });
    settle();
    thread
}

#[test]
fn a_newcomer_counts_the_permits_of_a_waiter_that_has_just_left_the_queue() {
    explore(|a, b| {
        let distant = connect();
        let (holders, newcomers) = (pool(a), pool(&distant));
        drop(newcomers.acquire().unwrap());
        let all = holders.acquire_many(4, patient()).unwrap();
        let [first, second] = [3, 2].map(|wanted| queue_for(pool(b), wanted));
        Route::of(b).set_latency(LEG);
        Route::of(&distant).set_latency(LEG * 10);
        let newcomer = queue_for(newcomers, 1);
        thread::sleep(less_than(LEG * 70));
        drop(all);
        let [_, second, newcomer] = [first, second, newcomer].map(|it| it.join().unwrap());
        assert!(second < newcomer);
    });
}

#[test]
fn waiters_are_shown_while_no_permit_is_out() {
    explore(|a, b| {
        let holders = pool(a);
        let all = holders.acquire_many(4, patient()).unwrap();
        let waiter = queue_for(pool(b), 1);
        Route::of(b).cut();
        drop(all);
        thread::sleep(less_than(SECOND * 2));
        assert_eq!(a.contenders("/pool").unwrap().len(), 1);
        let mut watcher = a.watch_contenders("/pool").unwrap();
        assert_eq!(watcher.changed(patient()).unwrap().len(), 1);
        Route::of(b).mend();
        waiter.join().unwrap();
    });
}
