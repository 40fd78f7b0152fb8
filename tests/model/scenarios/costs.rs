//! What cold locks, standbys, watchers and crowds cost. On the virtual clock every count is exact.

use std::slice;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::ZkSemaphore;
use crate::zk::model::op;

/// These runs are long, and vary little.
const FEW: Range<u64> = 0..3;
const HOLD: Duration = Duration::from_millis(5);

/// How many requests the client has sent that a server logs, whether they succeed or not.
fn writes(client: &Client) -> usize {
    let logged = [
        op::CREATE,
        op::CREATE_WITH_STAT,
        op::CREATE_CONTAINER,
        op::SET_DATA,
        op::DELETE,
        op::MULTI,
    ];
    logged.map(|op| Route::of(client).count(op)).iter().sum()
}

/// Threads that each repeat a step, which returns whether it has got anything done.
struct Crowd {
    is_over: Arc<AtomicBool>,
    done: Arc<AtomicUsize>,
    threads: Vec<JoinHandle<()>>,
}

impl Crowd {
    fn start(size: usize, step: impl Fn(usize) -> bool + Clone + Send + 'static) -> Crowd {
        let (is_over, done) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let spawn = |index| {
            let (is_over, done, step) = (is_over.clone(), done.clone(), step.clone());
            thread::spawn(move || {
                while !is_over.load(SeqCst) {
                    done.fetch_add(step(index).into(), SeqCst);
                }
            })
        };
        let threads = (0..size).map(spawn).collect();
        Crowd {
            is_over,
            done,
            threads,
        }
    }

    /// Threads that take the lock with a new object each time.
    fn locking(size: usize, clients: &[Client], wait: Wait) -> Crowd {
        let clients = clients.to_vec();
        Crowd::start(size, move |index| {
            let mutex = mutex(&clients[index % clients.len()]);
            let guard = mutex.lock_with(wait.clone());
            guard.map(|_guard| thread::sleep(HOLD)).is_ok()
        })
    }

    fn done_in(&self, time: Duration) -> usize {
        let before = self.done.load(SeqCst);
        thread::sleep(time);
        self.done.load(SeqCst) - before
    }

    fn stop(self) {
        self.is_over.store(true, SeqCst);
        self.threads.into_iter().for_each(|it| it.join().unwrap());
        thread::sleep(SECOND);
    }
}

#[test]
fn a_lock_that_is_used_once_costs_two_writes_and_one_round_trip() {
    explore_seeds(FEW, |a, _| {
        Route::of(a).set_latency(LEG);
        for shape in ["/orders/#", "/users/#/cart"] {
            let at = |id: &str| ZkMutex::new(a, &shape.replace('#', id), ()).unwrap();
            drop(at("first").lock().unwrap());
            let before = writes(a);
            for id in ["1", "2", "3", "4"] {
                let mutex = at(id);
                drop(takes(2 * LEG, || mutex.lock().unwrap()));
            }
            assert_eq!(writes(a) - before, 8, "{shape}");
        }
        assert_eq!(a.status("/orders").unwrap(), None);
        assert_eq!(a.status("/users").unwrap(), None);
        Route::of(a).set_latency(Duration::ZERO);
    });
}

#[test]
fn a_lock_that_is_used_every_few_seconds_costs_two_writes() {
    explore_seeds(FEW, |a, _| {
        let report = ZkMutex::new(a, "/app/prod/locks/report", ()).unwrap();
        let hold = || {
            drop(report.lock().unwrap());
            thread::sleep(6 * SECOND);
        };
        hold();
        let before = writes(a);
        (0..3).for_each(|_| hold());
        assert_eq!(writes(a) - before, 6);
    });
}

#[test]
fn a_standby_writes_a_sixth_of_its_heartbeats() {
    explore_seeds(FEW, |a, b| {
        let leader = mutex(a);
        let guard = leader.lock().unwrap();
        let standby = visit(&mutex(b), patient());
        thread::sleep(SESSION);
        let before = [writes(a), writes(b)];
        thread::sleep(3 * SESSION);
        assert!(writes(a) - before[0] >= 47);
        assert!(writes(b) - before[1] <= 9, "{}", writes(b) - before[1]);
        drop(guard);
        join(standby).unwrap();
    });
}

#[test]
fn a_watcher_neither_writes_nor_fetches_what_it_has() {
    explore_seeds(FEW, |a, b| {
        let [level, theirs] = [a, b].map(|it| ZkMutex::stored(it, "/level", 0u8).unwrap());
        let mut watcher = theirs.watch();
        watcher.changed(patient()).unwrap();
        let before = writes(b);
        for value in 1..5 {
            *level.lock().unwrap() = value;
            assert_eq!(watcher.changed(patient()).unwrap(), value);
            let fetches = Route::of(b).count(op::GET_DATA);
            assert_eq!(
                kind(watcher.changed(Wait::timeout(LEG))),
                Err(ErrorKind::TimedOut)
            );
            assert_eq!(Route::of(b).count(op::GET_DATA), fetches);
        }
        assert_eq!(writes(b), before);
    });
}

#[test]
fn a_semaphore_recovers_from_a_burst() {
    explore_seeds(FEW, |a, b| {
        let clients = [a, b];
        clients.iter().for_each(|it| Route::of(it).set_latency(LEG));
        let pools = clients.map(|it| Arc::new(ZkSemaphore::new(it, "/pool", 16).unwrap()));
        let burst = pools[0].clone();
        let crowd = Crowd::start(12, move |index| {
            let _permit = pools[index % 2].acquire().unwrap();
            thread::sleep(100 * MOMENT + less_than(100 * MOMENT));
            true
        });
        let before = crowd.done_in(2 * SECOND);
        let everything = burst.acquire_many(16, patient()).unwrap();
        thread::sleep(SECOND);
        drop(everything);
        thread::sleep(3 * SECOND);
        let after = crowd.done_in(2 * SECOND);
        assert!(10 * after >= 7 * before, "{after} after {before}");
        crowd.stop();
    });
}

#[test]
fn one_stalled_holder_costs_a_timed_call_one_timeout() {
    explore_seeds(FEW, |a, b| {
        let (timed, stalling) = (mutex(b), mutex(a));
        let crowd = Crowd::locking(8, slice::from_ref(a), Wait::forever());
        let guard = stalling.lock().unwrap();
        thread::sleep(2 * HOLD);
        assert_eq!(kind(timed.try_lock_for(SECOND)), Err(ErrorKind::TimedOut));
        drop(guard);
        (0..5).for_each(|_| drop(timed.try_lock_for(SECOND).unwrap()));
        crowd.stop();
    });
}

#[test]
fn a_call_that_stays_out_learns_that_the_queue_has_sped_up() {
    explore_seeds(FEW, |a, b| {
        let (timed, stalling) = (mutex(b), mutex(a));
        let first = stalling.lock().unwrap();
        let second = mutex(a);
        let stall = thread::spawn(move || second.lock().map(|_guard| thread::sleep(SECOND)));
        settle();
        let crowd = Crowd::locking(7, slice::from_ref(a), Wait::timeout(SESSION));
        settle();
        let call = visit(&timed, Wait::timeout(SECOND));
        thread::sleep(SECOND / 2);
        drop(first);
        assert_eq!(call.join().unwrap(), Err(ErrorKind::TimedOut));
        stall.join().unwrap().unwrap();
        (0..5).for_each(|_| drop(timed.try_lock_for(SECOND).unwrap()));
        crowd.stop();
    });
}

#[test]
fn deadlines_in_overload_keep_most_of_the_rate_with_a_new_object_for_each_call() {
    explore_seeds(0..1, |_, _| {
        let clients = [(); 6].map(|()| connect());
        clients
            .iter()
            .for_each(|it| Route::of(it).set_latency(2 * MOMENT));
        let [patient, hasty] = [Wait::forever(), Wait::timeout(20 * HOLD)].map(|wait| {
            let crowd = Crowd::locking(60, &clients, wait);
            thread::sleep(SECOND);
            let done = crowd.done_in(SECOND);
            crowd.stop();
            done
        });
        assert!(10 * hasty >= 8 * patient, "{hasty} beside {patient}");
    });
}

#[test]
fn a_distant_onlooker_never_sees_a_busy_lock_empty() {
    explore_seeds(FEW, |a, b| {
        let crowd = Crowd::locking(3, slice::from_ref(a), Wait::forever());
        Route::of(b).set_latency(2 * LEG);
        assert!(!b.contenders("/lock").unwrap().is_empty());
        let (mut watcher, start) = (b.watch_holder("/lock").unwrap(), Instant::now());
        assert!(watcher.changed(patient()).unwrap().is_some());
        assert!(start.elapsed() <= 10 * 4 * LEG, "{:?}", start.elapsed());
        crowd.stop();
    });
}
