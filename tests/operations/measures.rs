//! The feature `metrics`. A process has one recorder, so each test runs in a child.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use metrics::{
    Counter, CounterFn, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder,
    SharedString, Unit,
};
use zklock::testing::FaultProxy;
use zklock::{Client, ErrorKind, ZkMutex, ZkOnceLock, ZkReentrantMutex, ZkRwLock, ZkSemaphore};

use crate::common::{Child, eventually, parent, server, unique_path};
use crate::people::first;
use crate::support::*;

/// What has been reported for each series, which is written as `name label=value`.
static SERIES: Mutex<BTreeMap<String, Vec<f64>>> = Mutex::new(BTreeMap::new());

struct Series(String);

impl Series {
    fn of(key: &Key) -> Arc<Series> {
        let labels = key
            .labels()
            .map(|it| format!(" {}={}", it.key(), it.value()));
        Arc::new(Series(key.name().to_owned() + &String::from_iter(labels)))
    }
}

impl HistogramFn for Series {
    fn record(&self, value: f64) {
        SERIES
            .lock()
            .unwrap()
            .entry(self.0.clone())
            .or_default()
            .push(value);
    }
}

impl CounterFn for Series {
    fn increment(&self, by: u64) {
        self.record(by as f64);
    }

    fn absolute(&self, _: u64) {
        panic!("{} was set, not counted", self.0);
    }
}

struct Capture;

impl Recorder for Capture {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(Series::of(key))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Series::of(key))
    }
}

/// Runs `test` in a child with the recorder, and gives it the server's address.
fn recorded(test: impl FnOnce(&str)) {
    let Some(parent) = parent() else {
        return Child::spawn("recorded", &[server().address()]).finish();
    };
    assert!(metrics::set_global_recorder(Capture).is_ok());
    test(&parent.args[0]);
}

fn values(series: &str) -> Vec<f64> {
    SERIES
        .lock()
        .unwrap()
        .get(series)
        .cloned()
        .unwrap_or_default()
}

/// A counter is reported a moment after its event.
#[track_caller]
fn assert_count(series: &str, count: u8) {
    let sum = || values(series).iter().sum::<f64>();
    eventually(series, || sum() >= count.into());
    assert_eq!(sum(), f64::from(count), "{series}");
}

#[test]
fn waits_and_holds_are_measured_in_seconds() {
    recorded(|_| {
        let (client, began) = (Client::in_memory(), Instant::now());
        let mutex = ZkMutex::new(&client, "/job", ()).unwrap();
        let guard = mutex.lock().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| mutex.lock().unwrap().unlock().unwrap());
            eventually("it queues", || {
                client.contenders("/job").unwrap().len() == 2
            });
            thread::sleep(BRIEF);
            drop(guard);
        });
        for name in ["zklock_wait_seconds", "zklock_hold_seconds"] {
            let times = values(&format!("{name} primitive=mutex"));
            let longest = Duration::from_secs_f64(times.iter().copied().fold(0.0, f64::max));
            assert!(
                times.len() == 2 && (BRIEF..began.elapsed()).contains(&longest),
                "{name}: {times:?}"
            );
        }
    });
}

#[test]
fn a_timed_call_that_waited_for_anothers_init_is_measured_too() {
    recorded(|_| {
        let client = Client::in_memory();
        let [winner, loser] = [(); 2].map(|()| ZkOnceLock::<u8>::new(&client, "/once").unwrap());
        thread::scope(|scope| {
            let value = winner.get_or_init(|| {
                scope.spawn(|| {
                    loser
                        .get_or_try_init(patiently(), |_| Ok::<_, zklock::Error>(2))
                        .unwrap()
                });
                eventually("it queues", || {
                    client.contenders("/once").unwrap().len() == 2
                });
                1
            });
            assert_eq!(value.unwrap(), &1);
        });
        let counts = ["wait", "hold"]
            .map(|it| values(&format!("zklock_{it}_seconds primitive=mutex")).len());
        assert_eq!(counts, [2, 2]);
    });
}

#[test]
fn more_paths_make_no_more_series() {
    recorded(|_| {
        let client = Client::in_memory();
        let use_each_primitive = |path: &str| -> zklock::Result<BTreeSet<String>> {
            ZkMutex::new(&client, path, ())?.lock()?.unlock()?;
            ZkReentrantMutex::new(&client, path, ())?.lock()?.unlock()?;
            ZkRwLock::new(&client, path, ())?.read()?.unlock()?;
            ZkRwLock::new(&client, path, ())?.write()?.unlock()?;
            ZkSemaphore::new(&client, path, 1)?.acquire()?.unlock()?;
            let names = Vec::from_iter(SERIES.lock().unwrap().keys().cloned());
            Ok(names.into_iter().filter(|it| it.contains('=')).collect())
        };
        let series = use_each_primitive("/first").unwrap();
        assert!(
            series.contains("zklock_hold_seconds primitive=semaphore"),
            "{series:?}"
        );
        assert_eq!(series.iter().map(|it| values(it).len()).sum::<usize>(), 10);
        for n in 0..50 {
            assert_eq!(use_each_primitive(&format!("/path-{n}")).unwrap(), series);
        }
    });
}

#[test]
fn timeouts_lost_leases_and_poisonings_are_counted_once_each() {
    recorded(|_| {
        let client = Client::in_memory();
        let mutex = ZkMutex::new(&client, "/job", ()).unwrap();
        let guard = mutex.lock().unwrap();
        fails(mutex.try_lock(), ErrorKind::WouldBlock);
        fails(mutex.try_lock_for(BRIEF), ErrorKind::TimedOut);
        client.evict("/job", &first(&client, "/job")).unwrap();
        fails(guard.unlock(), ErrorKind::Lost);
        panic_holding(|| mutex.lock().unwrap());
        fails(mutex.lock(), ErrorKind::Poisoned);

        // Reports keep their order, so when this one is in, all are.
        let semaphore = ZkSemaphore::new(&client, "/pool", 1).unwrap();
        let _permit = semaphore.acquire().unwrap();
        fails(semaphore.try_acquire_for(BRIEF), ErrorKind::TimedOut);
        assert_count("zklock_timeouts_total primitive=semaphore", 1);
        assert_count("zklock_timeouts_total primitive=mutex", 1);
        assert_count("zklock_leases_lost_total", 1);
        assert_count("zklock_poisonings_total", 1);
    });
}

#[test]
fn round_trips_reconnects_and_expiries_are_reported() {
    recorded(|address| {
        let proxy = FaultProxy::start(address).unwrap();
        proxy.delay(BRIEF);
        let builder = Client::builder(proxy.address()).session_timeout(Duration::from_secs(15));
        let client = builder.connect().unwrap();
        let mutex = ZkMutex::new(&client, &unique_path("measured"), ()).unwrap();
        let guard = mutex.lock().unwrap();
        eventually("a heartbeat", || {
            !values("zklock_round_trip_seconds").is_empty()
        });
        assert!((BRIEF.as_secs_f64()..15.0).contains(&values("zklock_round_trip_seconds")[0]));
        assert_count("zklock_reconnects_total", 0);

        proxy.cut();
        proxy.heal();
        assert_count("zklock_reconnects_total", 1);
        assert_count("zklock_session_expiries_total", 0);
        proxy.expire_sessions().unwrap();
        assert_count("zklock_session_expiries_total", 1);
        fails(guard.unlock(), ErrorKind::Lost);
        assert_count("zklock_leases_lost_total", 1);
    });
}
