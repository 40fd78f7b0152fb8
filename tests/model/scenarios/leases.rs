//! The end of a lease races with those who listen for it.

use std::sync::mpsc::RecvTimeoutError::Disconnected;

use super::*;
use crate::End;

/// The background thread's.
const TICK: Duration = Duration::from_millis(200);

#[test]
fn each_listener_gets_one_message_when_a_loss_races_with_the_release() {
    explore(|a, _| {
        let (held, client) = (mutex(a), a.clone());
        let guard = held.lock().unwrap();
        let listeners = [guard.lease(), guard.lease()].map(|lease| {
            sometime(60, move || {
                let ended = lease.ended();
                let end = ended.recv().unwrap();
                assert!(!lease.is_held());
                assert_eq!(ended.recv(), Err(Disconnected));
                end
            })
        });
        let loss = sometime(60, move || match sim::pick(2) {
            0 => client.close(),
            _ => Route::of(&client).expire(),
        });
        sim::dawdle(100);
        let unlocked = kind(guard.unlock());
        let [first, second] = listeners.map(join);
        assert_eq!(first, second);
        assert!(first == End::Released || unlocked == Err(ErrorKind::Lost));
        join(loss);
    });
}

#[test]
fn a_listener_hears_at_once_of_a_close_or_an_expiry() {
    explore(|a, b| {
        for client in [a, b] {
            let held = mutex(client);
            let guard = held.lock().unwrap();
            let lease = guard.lease();
            let listener = sometime(40, move || lease.ended().recv());
            sim::dawdle(40);
            match sim::pick(2) {
                0 => client.close(),
                _ => Route::of(client).expire(),
            }
            assert_eq!(join(listener), Ok(End::Lost));
        }
    });
}

#[test]
fn a_listener_hears_of_a_lapse_when_it_happens() {
    explore(|a, _| {
        let (held, route) = (mutex(a), Route::of(a));
        let guard = held.lock().unwrap();
        // Puts the background thread's ticks out of step with the lease.
        let offset = SECOND / 30;
        thread::sleep(offset);
        route.cut();
        let end = takes(SESSION / 10 * 9 - offset, || guard.lease().ended().recv());
        assert_eq!(end, Ok(End::Lost));
        drop(guard);
        route.mend();
    });
}

#[test]
fn a_node_that_comes_as_the_background_thread_dozes_off_is_watched() {
    explore(|a, b| {
        // A directory of its own would keep the thread awake.
        make_directory(b);
        let held = mutex(a);
        let guard = held.lock().unwrap();
        thread::sleep(TICK / 2);
        drop(guard);
        thread::sleep(TICK / 2);
        sim::dawdle(50);
        let guard = held.lock().unwrap();
        Cluster::delete_contenders();
        assert_eq!(guard.lease().ended().recv_timeout(SECOND), Ok(End::Lost));
    });
}

#[test]
fn a_holder_hears_that_its_node_was_deleted_and_its_sibling_waits_for_the_drop() {
    explore(|a, _| {
        let shared = mutex(a);
        settle();
        let guard = shared.lock().unwrap();
        thread::sleep(TICK * sim::pick(3) as u32);
        sim::dawdle(60);
        Cluster::delete_contenders();
        assert_eq!(guard.lease().ended().recv_timeout(SECOND), Ok(End::Lost));

        let sibling = visit(&shared, patient());
        sim::dawdle(200);
        drop(guard);
        assert_eq!(join(sibling), Ok(()));
    });
}

#[test]
fn a_grant_on_a_client_that_has_been_idle_waits_only_for_the_next_heartbeat() {
    explore(|a, _| {
        thread::sleep(SESSION);
        let start = Instant::now();
        assert_eq!(visit(&mutex(a), patient()).join().unwrap(), Ok(()));
        assert!(start.elapsed() < SESSION / 10 + MOMENT);
    });
}

#[test]
fn the_end_of_a_lease_has_its_cause_in_the_error() {
    explore(|a, _| {
        type Strike = fn(&Client);
        let causes: [(&str, Strike); 4] = [
            ("the lock has been released", |_| {}),
            ("someone else deleted its node", |_| {
                Cluster::delete_contenders()
            }),
            ("the session expired", |client| Route::of(client).expire()),
            ("the client was closed", Client::close),
        ];
        let held = mutex(a);
        for (cause, strike) in causes {
            let guard = held.lock().unwrap();
            let lease = guard.lease();
            assert!(format!("{lease:?}").contains("held: true"));
            strike(a);
            thread::sleep(SECOND);
            drop(guard);
            let error = lease.extend().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    });
}

#[test]
fn each_lease_ends_all_the_waits_that_are_tied_to_it() {
    explore(|a, b| {
        let (theirs, wanted) = (mutex(b), mutex(a));
        let _guard = theirs.lock().unwrap();
        let outers = ["/one", "/two"].map(|path| ZkMutex::new(a, path, ()).unwrap());
        let guards = outers.each_ref().map(|it| it.lock().unwrap());
        let tied = |at: usize, wait: Wait| visit(&wanted, wait.while_held(&guards[at].lease()));
        let waits = [tied(0, Wait::forever()), tied(1, Wait::forever())];
        let brief = tied(0, Wait::timeout(SECOND));
        assert_eq!(brief.join().unwrap(), Err(ErrorKind::TimedOut));
        let start = Instant::now();
        Route::of(a).silence();
        for wait in waits {
            assert_eq!(wait.join().unwrap(), Err(ErrorKind::Lost));
        }
        assert!(start.elapsed() < SESSION);
        Route::of(a).mend();
        drop(guards);
        thread::sleep(SESSION);
    });
}
