//! The connection under outages, silence, lost replies and crowds, on the virtual clock.

use super::*;
use crate::zk::model::{Condition, address_of, op};
use crate::{End, Lease, State};

/// Takes the lock on a new thread, which fails if `lease` is still held then.
fn successor(client: &Client, lease: Lease) -> JoinHandle<()> {
    let mutex = mutex(client);
    thread::spawn(move || {
        let _guard = mutex.lock().unwrap();
        assert!(!lease.is_held(), "two holders");
    })
}

#[test]
fn an_outage_under_a_third_of_the_timeout_costs_no_lease() {
    explore(|a, _| {
        let (held, route) = (mutex(a), Route::of(a));
        route.set_latency(less_than(LEG));
        thread::sleep(less_than(SESSION / 2));
        let guard = held.lock().unwrap();
        thread::sleep(less_than(SESSION / 2));
        [Route::cut, Route::refuse, Route::silence][sim::pick(3)](route);
        thread::sleep(SESSION / 3 - MOMENT);
        route.mend();
        thread::sleep(SESSION * 2 / 3);
        assert_eq!(kind(guard.unlock()), Ok(()));
        assert_eq!(route.new_sessions().len(), 1);
    });
}

#[test]
fn a_lease_ends_before_its_session_expires_and_the_client_then_opens_another() {
    explore(|a, b| {
        let (held, route) = (mutex(a), Route::of(a));
        route.set_latency(less_than(LEG));
        let guard = held.lock().unwrap();
        let (ended, successor) = (guard.lease().ended(), successor(b, guard.lease()));
        thread::sleep(less_than(SESSION / 2));
        [Route::cut, Route::refuse, Route::silence][sim::pick(3)](route);
        successor.join().unwrap();
        assert_eq!(ended.recv_timeout(Duration::ZERO), Ok(End::Lost));
        route.mend();
        assert_eq!(kind(guard.unlock()), Err(ErrorKind::Lost));
        held.lock().unwrap().unlock().unwrap();
        assert_eq!(route.new_sessions().len(), 2);
    });
}

#[test]
fn a_lowered_timeout_counts_from_the_handshake_that_brings_it() {
    explore(|a, b| {
        let (held, route) = (mutex(a), Route::of(a));
        let guard = held.lock().unwrap();
        let successor = successor(b, guard.lease());
        thread::sleep(less_than(SECOND));
        route.set_latency(LEG);
        route.limit_timeout(SESSION / 5);
        route.flap();
        // The handshake has been answered, and the first heartbeat has not.
        thread::sleep(LEG * 5 / 2);
        route.silence();
        assert_eq!(a.state(), State::Reconnecting);
        assert_eq!(a.session_timeout(), SESSION / 5);
        takes(SESSION / 5 - LEG * 3 / 2, || successor.join().unwrap());
    });
}

#[test]
fn a_cut_that_loses_a_create_or_only_its_reply_leaves_one_node() {
    explore(|a, b| {
        make_directory(b);
        let (ours, route) = (mutex(a), Route::of(a));
        route.set_latency(LEG);
        let is_reply_lost = sim::pick(2) == 0;
        let cutter = thread::spawn(move || {
            thread::sleep(LEG / 2 + LEG * u32::from(is_reply_lost));
            assert_eq!(Cluster::contenders().len(), usize::from(is_reply_lost));
            route.flap();
        });
        let guard = ours.lock().unwrap();
        assert_eq!(Cluster::contenders().len(), 1);
        assert_eq!(route.count(op::CREATE_WITH_STAT), 1);
        guard.unlock().unwrap();
        join(cutter);
    });
}

#[test]
fn a_crowd_shares_its_listings_and_still_enters_one_at_a_time() {
    const CROWD: usize = 12;
    explore(|a, b| {
        let (held, route) = (mutex(a), Route::of(b));
        let guard = held.lock().unwrap();
        route.set_latency(LEG);
        let inside = Arc::new(parking_lot::Mutex::new(0));
        let crowd = [(); CROWD].map(|()| {
            let (mutex, inside) = (mutex(b), inside.clone());
            thread::spawn(move || {
                let guard = mutex.lock().unwrap();
                let before = *inside.lock();
                thread::sleep(LEG);
                *inside.lock() = before + 1;
                guard.unlock().unwrap();
            })
        });
        thread::sleep(LEG * 10);
        assert_eq!(Cluster::contenders().len(), CROWD + 1);
        // The first thread's goes at once, and one more serves all who came while it was away.
        assert_eq!(route.count(op::GET_CHILDREN), 2);
        drop(guard);
        crowd.into_iter().for_each(|it| it.join().unwrap());
        assert_eq!(*inside.lock(), CROWD);
        thread::sleep(LEG * 4);
    });
}

#[test]
fn a_lease_ends_soon_after_the_servers_come_back_empty_though_one_is_silent() {
    explore(|_, _| {
        let route = Route::new();
        let held = mutex(&connect_to(route, "192.0.2.1,192.0.2.2,192.0.2.3"));
        let guard = held.lock().unwrap();
        thread::sleep(SECOND + less_than(SESSION / 2));
        let (present, _) = route.peer().unwrap();
        let mut others = (0..3).map(address_of).filter(|&it| it != present);
        route.set(others.next().unwrap(), Condition::Silent);
        // Whichever is dialled first, no verdict can come before a server has answered.
        Cluster::ensemble(|it| it.wipe());
        let ended = guard.lease().ended();
        while route.dialled().len() < 3 && guard.lease().is_held() {
            thread::sleep(LEG);
        }
        assert_eq!(ended.recv_timeout(SECOND / 2 + LEG), Ok(End::Lost));
        drop(guard);
        thread::sleep(SESSION);
    });
}

#[test]
fn a_waiter_on_a_link_too_slow_for_a_lease_gives_up() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        let waiter = visit(&mutex(b), patient());
        settle();
        Route::of(b).set_latency(SESSION / 7);
        thread::sleep(SESSION * 3);
        drop(guard);
        assert_eq!(waiter.join().unwrap(), Err(ErrorKind::Unavailable));
        Route::of(b).set_latency(Duration::ZERO);
        thread::sleep(SESSION);
    });
}

#[test]
fn a_pause_between_a_look_up_and_its_connect_makes_the_look_up_count_for_nothing() {
    explore(|_, _| {
        let (route, process) = (Route::new(), sim::Process::new(1000));
        let (old, new) = (address_of(0), address_of(1));
        route.resolve_to(&[old]);
        route.pause_at_next_connect(SESSION);
        let connect = move || route.builder("zk.test").connect_lazy().unwrap();
        let client = thread::spawn_in(process, "connect".into(), connect);
        thread::sleep(SECOND);
        route.resolve_to(&[new]);
        route.set(old, Condition::Stranger);
        let _client = client.join().unwrap();
        thread::sleep(SESSION + SECOND * 2);
        assert_eq!(route.new_sessions(), [new]);
    });
}
