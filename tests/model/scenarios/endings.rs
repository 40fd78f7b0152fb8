//! A cancellation, a deadline, a close or an outage races with a thread that is going to sleep.

use super::*;
use crate::Retry;

#[test]
fn a_cancel_ends_a_wait_at_any_point_and_the_next_waiter_moves_up() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        let quitter = visit(&mutex(b), fickle(300));
        sim::dawdle(300);
        let next = visit(&mutex(b), patient());
        assert_eq!(join(quitter), Err(ErrorKind::Cancelled));
        drop(guard);
        assert_eq!(join(next), Ok(()));
    });
}

#[test]
fn a_cancel_ends_a_wait_for_a_link() {
    explore(|a, _| {
        Route::of(a).cut();
        settle();
        for _ in 0..8 {
            assert_eq!(
                join(visit(&mutex(a), fickle(40))),
                Err(ErrorKind::Cancelled)
            );
        }
        Route::of(a).mend();
    });
}

#[test]
fn a_deadline_that_falls_on_the_release_leaves_the_lock_to_someone() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        let timed = visit(&mutex(b), Wait::timeout(SECOND / 10));
        let next = visit(&mutex(b), patient());
        thread::sleep(SECOND / 10);
        drop(guard);
        assert!(matches!(join(timed), Ok(()) | Err(ErrorKind::TimedOut)));
        assert_eq!(join(next), Ok(()));
    });
}

#[test]
fn a_request_that_its_caller_abandons_leaves_nothing_behind() {
    explore(|a, b| {
        let (held, leg) = (mutex(a), SECOND / 10);
        let _guard = held.lock().unwrap();
        Route::of(b).set_latency(leg);
        let timeout = leg * (1 + sim::pick(7) as u32);
        let timed = visit(&mutex(b), Wait::timeout(timeout));
        thread::sleep(timeout);
        if sim::pick(2) == 0 {
            flap(60, b);
        }
        let start = Instant::now();
        assert_eq!(timed.join().unwrap(), Err(ErrorKind::TimedOut));
        assert!(start.elapsed() < crate::session::GRACE + MOMENT);
        thread::sleep(leg * 20);
        assert_eq!(Cluster::contenders().len(), 1);
    });
}

#[test]
fn a_close_ends_every_wait_and_every_thread() {
    explore(|a, b| {
        let held = mutex(a);
        let _guard = held.lock().unwrap();
        let waiters = [(); 2].map(|()| visit(&mutex(b), patient()));
        let closers = [b.clone(), b.clone()].map(|client| sometime(600, move || client.close()));
        assert_eq!(waiters.map(join), [Err(ErrorKind::Closed); 2]);
        closers.into_iter().for_each(join);
    });
}

#[test]
fn a_close_during_the_write_of_an_unlock_that_succeeds_leaves_no_poison() {
    explore(|a, b| {
        let [ours, theirs] =
            [a, b].map(|client| ZkMutex::stored(client, "/counter", 0).unwrap().robust());
        // A directory to sweep keeps the closing client connected until the write is answered.
        make_directory(a);
        let mut guard = ours.lock().unwrap();
        *guard = 1;
        Route::of(a).set_latency(LEG);
        let (client, pause) = (a.clone(), LEG / 2 * (1 + sim::pick(4) as u32));
        let closer = thread::spawn(move || {
            thread::sleep(pause);
            client.close();
        });
        guard.unlock().unwrap();
        closer.join().unwrap();
        assert_eq!(*theirs.lock().unwrap(), 1);
    });
}

#[test]
fn a_waiter_without_a_deadline_gives_up_when_the_retries_run_out() {
    explore(|a, _| {
        let retry = Retry::exponential(SECOND / 10, 1);
        let client = Route::new()
            .builder("192.0.2.1")
            .retry(retry)
            .connect()
            .unwrap();
        let (held, route) = (mutex(a), Route::of(&client));
        let _guard = held.lock().unwrap();
        let waiter = visit(&mutex(&client), patient());
        sim::dawdle(200);
        route.refuse();
        let result = takes(SECOND / 10, || waiter.join().unwrap());
        assert_eq!(result, Err(ErrorKind::Unavailable));
        route.expire();
    });
}

#[test]
fn a_node_is_removed_though_the_background_thread_slept_through_a_change_of_session() {
    explore(|a, _| {
        let (held, process) = (mutex(a), sim::Process::new(1000));
        let _guard = held.lock().unwrap();
        let client = thread::spawn_in(process, "connect".into(), connect);
        let client = client.join().unwrap();
        // A node keeps that thread ticking, and nothing else runs before the next heartbeat.
        let other = ZkMutex::new(&client, "/other", ()).unwrap();
        let lost = other.lock().unwrap();
        settle();
        process.set_trap(sim::pick(30) as u64, sim::Stall::Thread(SECOND));
        thread::sleep(SECOND / 4);
        Route::of(&client).expire();
        let timed = visit(&mutex(&client), Wait::timeout(SECOND / 10));
        assert_eq!(timed.join().unwrap(), Err(ErrorKind::TimedOut));
        drop(lost);
        thread::sleep(SECOND * 2);
        assert_eq!(Cluster::contenders().len(), 1);
    });
}

#[test]
fn a_once_lock_that_finds_its_value_keeps_its_deadline_on_a_silent_network() {
    explore(|a, b| {
        let [maker, waiter] = [a, b].map(|it| crate::ZkOnceLock::new(it, "/once").unwrap());
        let maker = thread::spawn(move || kind(maker.get_or_init(|| thread::sleep(SECOND))));
        settle();
        let (route, deadline) = (Route::of(b), Instant::now() + SECOND * 2);
        route.set_latency(LEG);
        let waiter = thread::spawn(move || {
            kind(waiter.get_or_try_init(Wait::until(deadline), |_| panic!("a second init")))
        });
        await_a(crate::zk::model::op::DELETE, route);
        route.silence();
        assert_eq!([maker, waiter].map(|it| it.join().unwrap()), [Ok(()); 2]);
        assert!(Instant::now() < deadline);
        route.mend();
        thread::sleep(SECOND);
    });
}
