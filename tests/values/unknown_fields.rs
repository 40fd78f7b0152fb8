//! An older program on a value that a newer one has stored.

use log::{Level, LevelFilter};
use serde::{Deserialize, Serialize};
use zklock::{ErrorKind, Result, ZkMultiLock, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{eventually, logs, observer, unique_path};
use crate::subject::each_flavour;
use crate::support::*;

#[derive(Debug, Default, Deserialize, Serialize)]
struct Order {
    total: u32,
    lines: Vec<Line>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Line {
    sku: u32,
    count: u32,
}

/// What the newer program stores, with a coupon and colours that `Order` lacks.
fn newer(total: u32) -> String {
    let lines = r#"[{"sku":1,"count":1,"colour":"red"},{"sku":2,"count":1,"colour":"blue"}]"#;
    format!(r#"{{"total":{total},"lines":{lines},"coupon":123456789012345678901234567890.10}}"#)
}

fn store_newer(path: &str) {
    logs::capture(LevelFilter::Warn);
    observer().delete(&format!("{path}/_value"));
    observer().create(&format!("{path}/_value"), newer(0).as_bytes());
}

fn warnings(path: &str) -> Vec<String> {
    let lines = logs::containing(path).into_iter();
    let warnings = lines.filter(|line| line.level == Level::Warn);
    warnings.map(|line| line.text).collect()
}

#[test]
fn a_write_that_drops_fields_warns_once_for_each_lock() {
    each_flavour(|flavour, path| {
        for locks in 1..=2 {
            let lock = flavour.open(path, Order::default());
            for _ in 0..2 {
                await_nodes(path, 0);
                store_newer(path);
                lock.change(|order| order.total += 1).unwrap();
                assert!(!stored_text(path).unwrap().contains("coupon"));
                eventually("a warning", || warnings(path).len() >= locks);
                assert_eq!(warnings(path).len(), locks);
            }
        }
        let text = &warnings(path)[0];
        for word in ["coupon", "lines[].colour", "keep_unknown_fields"] {
            assert!(text.contains(word), "no {word} in: {text}");
        }
    });
}

#[test]
fn there_is_no_warning_while_nothing_is_dropped() {
    each_flavour(|flavour, path| {
        store_newer(path);
        let lock = flavour.open(path, Order::default());
        lock.peek().unwrap();
        lock.change(|order| order.total = 0).unwrap();
        let mut guard = lock.lock().unwrap();
        guard.total = 1;
        guard.discard().unwrap();
        assert_eq!(stored_text(path).unwrap(), newer(0));

        await_nodes(path, 0);
        observer().set_data(&format!("{path}/_value"), br#"{ "lines": [], "total": 0 }"#);
        lock.change(|order| order.total = 1).unwrap();
        assert_eq!(warnings(path), [""; 0]);
    });
}

#[test]
fn kept_fields_survive_every_way_of_writing() {
    each_flavour(|flavour, path| {
        store_newer(path);
        let lock = flavour.open(path, Order::default()).keep_unknown_fields();
        let assert_total = |total| assert_eq!(stored_text(path).unwrap(), newer(total));
        lock.change(|order| order.total += 1).unwrap();
        assert_total(1);
        lock.lock().unwrap().total += 1;
        assert_total(2);
        let mut guard = lock.lock().unwrap();
        for total in [3, 4] {
            guard.total += 1;
            guard.save().unwrap();
            assert_total(total);
        }
        guard.total += 1;
        guard.unlock().unwrap();
        assert_total(5);
        in_parallel(4, |_| lock.change(|order| order.total += 1).unwrap());
        assert_total(9);
        assert_eq!(warnings(path), [""; 0]);
    });
}

#[test]
fn kept_fields_survive_a_multi_update_and_a_downgrade() {
    let (client, paths) = (client(), [(); 2].map(|()| unique_path("unknown")));
    paths.iter().for_each(|path| store_newer(path));
    let mutex = ZkMutex::stored(&client, &paths[0], Order::default()).unwrap();
    let rwlock = ZkRwLock::stored(&client, &paths[1], Order::default()).unwrap();
    let (mutex, rwlock) = (mutex.keep_unknown_fields(), rwlock.keep_unknown_fields());
    let both = ZkMultiLock::new((&mutex, &rwlock)).unwrap();
    let outcome = both.update(patiently(), |(a, b)| -> Result<()> {
        (a.total, b.total) = (1, 1);
        Ok(())
    });
    outcome.unwrap();
    let mut writing = rwlock.write().unwrap();
    writing.total += 1;
    ZkRwLockWriteGuard::downgrade(writing)
        .unwrap()
        .unlock()
        .unwrap();
    assert_eq!(
        paths.map(|path| stored_text(&path).unwrap()),
        [newer(1), newer(2)]
    );
}

#[test]
fn a_field_follows_its_element_from_one_save_to_the_next() {
    each_flavour(|flavour, path| {
        store_newer(path);
        let lock = flavour.open(path, Order::default()).keep_unknown_fields();
        let mut guard = lock.lock().unwrap();
        guard.lines.remove(0);
        guard.save().unwrap();
        guard.lines[0].count = 5;
        guard.lines.insert(0, Line { sku: 1, count: 3 });
        guard.unlock().unwrap();
        let lines = r#"[{"sku":1,"count":3},{"sku":2,"count":5,"colour":"blue"}]"#;
        let text = stored_text(path).unwrap();
        assert!(text.contains(lines) && text.contains("coupon"), "{text}");
    });
}

#[test]
fn a_reordered_array_is_refused_with_nothing_written() {
    each_flavour(|flavour, path| {
        store_newer(path);
        let lock = flavour.open(path, Order::default()).keep_unknown_fields();
        let outcome = lock.change(|order| order.lines.reverse());
        fails_saying(
            outcome,
            ErrorKind::InvalidInput,
            &[path, "colour", "reordered"],
        );
        assert_eq!(stored_text(path).unwrap(), newer(0));
        assert_eq!(lock.lock().unwrap().lines[0].sku, 1);
    });
}

#[test]
fn a_field_survives_a_second_write_of_a_type_that_does_not_read_back_all_that_it_writes() {
    #[derive(Default, Deserialize, Serialize)]
    struct Audited {
        #[serde(flatten)]
        order: Order,
        #[serde(skip_deserializing)]
        log: Vec<u32>,
    }
    let path = unique_path("unknown");
    store_newer(&path);
    let lock = ZkMutex::stored(&client(), &path, Audited::default()).unwrap();
    let lock = lock.keep_unknown_fields();
    let mut guard = lock.lock().unwrap();
    guard.log.push(1);
    zklock::ZkMutexGuard::save(&mut guard).unwrap();
    guard.order.total += 1;
    guard.unlock().unwrap();
    assert!(stored_text(&path).unwrap().contains("coupon"));
}

#[test]
fn every_write_that_drops_a_kept_field_with_its_object_warns() {
    each_flavour(|flavour, path| {
        store_newer(path);
        let lock = flavour.open(path, Order::default()).keep_unknown_fields();
        for count in 1..=2 {
            lock.change(|order| order.lines.pop()).unwrap();
            eventually("a warning", || warnings(path).len() == count);
        }
        let is_named = |text: &String| text.contains("lines[].colour") && !text.contains("coupon");
        assert!(warnings(path).iter().all(is_named));
    });
}

#[test]
fn a_flattened_map_goes_wherever_its_object_does() {
    #[derive(Deserialize, Serialize)]
    struct Job {
        id: u64,
        #[serde(flatten)]
        unknown: serde_json::Map<String, serde_json::Value>,
    }
    let path = unique_path("unknown");
    let stored = br#"[{"id":1,"paid":5},[{"id":2,"paid":6}]]"#;
    observer().create(&format!("{path}/_value"), stored);
    let lock = ZkMutex::stored(&client(), &path, (None::<Job>, Vec::new())).unwrap();
    let lock = lock.keep_unknown_fields();
    let mut guard = lock.lock().unwrap();
    guard.0 = guard.1.pop();
    guard.unlock().unwrap();
    assert_eq!(stored_text(&path).unwrap(), r#"[{"id":2,"paid":6},[]]"#);
}
