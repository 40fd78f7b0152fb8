//! Which values can be stored, and what happens to those that cannot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zklock::{ErrorKind, Stored, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{proxy, unique_path};
use crate::support::*;

trait Value:
    Serialize + DeserializeOwned + Clone + Debug + PartialEq + Default + Send + Sync + 'static
{
}
impl<T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + Default + Send + Sync + 'static>
    Value for T
{
}

fn open<T: Value>(path: &str) -> ZkMutex<T, Stored> {
    ZkMutex::stored(&client(), path, T::default()).unwrap()
}

fn store<T: Value>(mutex: &ZkMutex<T, Stored>, value: T) -> zklock::Result<()> {
    let mut guard = mutex.lock()?;
    *guard = value;
    guard.unlock()
}

#[track_caller]
fn assert_round_trip<T: Value>(value: T) {
    let path = unique_path("value");
    store(&open(&path), value.clone()).unwrap();
    assert_eq!(*open::<T>(&path).lock().unwrap(), value);
}

#[track_caller]
fn assert_refused<T: Value>(good: T, bad: T) {
    let path = unique_path("value");
    let mutex = open(&path);
    store(&mutex, good.clone()).unwrap();
    let written = last_write(&path);
    fails_saying(store(&mutex, bad), ErrorKind::InvalidInput, &[&path]);
    assert!(nodes(&path).is_empty());
    assert_eq!(*mutex.lock().unwrap(), good);
    assert_eq!(last_write(&path), written);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Shape {
    #[default]
    Point,
    Circle {
        radius: f32,
        label: Option<String>,
    },
}

#[test]
fn ordinary_values_come_back_as_they_were() {
    assert_round_trip((u64::MAX, i64::MIN, u128::MAX));
    assert_round_trip(vec![0.1 + 0.2, f64::MIN_POSITIVE, f64::MAX, 5e-324]);
    assert_round_trip("null \0 \"é\" \\ 票 🎫\n".to_owned());
    assert_round_trip(vec![None, Some(1.5)]);
    assert_round_trip(vec![
        Shape::Point,
        Shape::Circle {
            radius: 0.1,
            label: None,
        },
    ]);
    assert_round_trip(HashMap::from([(1, "a".to_owned()), (-2, "b".to_owned())]));
}

#[test]
fn the_initial_value_counts_only_while_nothing_is_stored() {
    let (client, path) = (client(), unique_path("value"));
    let ten = ZkMutex::stored(&client, &path, 10).unwrap();
    *ten.lock().unwrap() -= 1;
    assert_eq!(
        *ZkMutex::stored(&client, &path, 99).unwrap().lock().unwrap(),
        9
    );
    client.remove_value(&path).unwrap();
    assert_eq!(stored_text(&path), None);
    assert_eq!(*ten.lock().unwrap(), 10);
}

#[test]
fn a_stored_none_is_not_an_absent_value() {
    let (client, path) = (client(), unique_path("value"));
    let mutex = ZkMutex::stored(&client, &path, Some(1)).unwrap();
    store(&mutex, None).unwrap();
    assert_eq!(*mutex.lock().unwrap(), None);
}

#[test]
fn numbers_that_json_lacks_are_refused_wherever_they_hide() {
    assert_refused(1.5, f64::NAN);
    assert_refused(1.5, f32::NEG_INFINITY);
    assert_refused(Some(1.5), Some(f64::NAN));
    assert_refused(vec![None], vec![Some(f64::INFINITY)]);
    let reading = |value| BTreeMap::from([("a".to_owned(), (1, Some(value)))]);
    assert_refused(reading(1.0), reading(f32::NAN));
}

#[test]
fn a_nan_in_place_of_none_is_refused_though_the_text_is_the_same() {
    let mutex = open(&unique_path("value"));
    store(&mutex, Some(1.0)).unwrap();
    store(&mutex, None).unwrap();
    fails(store(&mutex, Some(f64::NAN)), ErrorKind::InvalidInput);
}

#[test]
fn other_values_that_would_not_read_back_are_refused() {
    assert_refused(HashMap::new(), HashMap::from([((1, 2), 3)]));
    let nested = (0..200).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    assert_refused(serde_json::json!(1), nested);
}

#[test]
fn a_some_that_would_read_back_as_none_is_refused() {
    assert_refused(Some(Some(1)), Some(None));
}

#[test]
fn the_size_limit_is_exact_and_costs_no_connection_or_other_lock() {
    let (proxy, path) = (proxy(), unique_path("value"));
    let client = client_of(proxy.address());
    let bystander = ZkMutex::new(&client, &unique_path("bystander"), ()).unwrap();
    let bystander = bystander.lock().unwrap();
    let mutex = ZkMutex::stored(&client, &path, String::new()).unwrap();
    let text = |json_bytes: usize| "x".repeat(json_bytes - 2);
    store(&mutex, text(1_000_000)).unwrap();
    for size in [1_000_001, 2_000_000] {
        fails_saying(
            store(&mutex, text(size)),
            ErrorKind::InvalidInput,
            &[&path, "bytes"],
        );
    }
    assert!(*mutex.lock().unwrap() == text(1_000_000));
    bystander.unlock().unwrap();
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn the_largest_value_fits_on_the_longest_path() {
    let path = format!("{:x<4096}", unique_path("value"));
    let mutex = open(&path).robust();
    for letter in ["a", "b"] {
        store(&mutex, letter.repeat(999_998)).unwrap();
    }
    assert!(stored_text(&path).unwrap().ends_with("b\""));
}

#[test]
fn a_write_that_fails_in_drop_poisons() {
    let mutex = open(&unique_path("value"));
    store(&mutex, 1.5).unwrap();
    *mutex.lock().unwrap() = f64::NAN;
    fails(mutex.lock(), ErrorKind::Poisoned);
    mutex.clear_poison().unwrap();
    assert_eq!(*mutex.lock().unwrap(), 1.5);
}

#[test]
fn a_downgrade_refuses_a_bad_value_too() {
    let path = unique_path("value");
    let lock = ZkRwLock::stored(&client(), &path, 1.5).unwrap();
    let mut guard = lock.write().unwrap();
    *guard = f64::NAN;
    fails(
        ZkRwLockWriteGuard::downgrade(guard),
        ErrorKind::InvalidInput,
    );
    assert_eq!(*lock.try_read().unwrap(), 1.5);
}

#[test]
fn an_initial_value_that_cannot_be_stored_is_refused() {
    let outcome = ZkMutex::stored(&client(), &unique_path("value"), f64::NAN);
    fails(outcome, ErrorKind::InvalidInput);
}

#[test]
fn an_unchanged_hash_table_is_not_written_for_its_order() {
    type Tables = (HashMap<String, u8>, HashSet<u8>);
    let path = unique_path("value");
    let tables = (
        (0..50).map(|n| (n.to_string(), n)).collect(),
        (0..50).collect(),
    );
    store::<Tables>(&open(&path), tables).unwrap();
    let written = last_write(&path);
    let other = open::<Tables>(&path);
    let mut guard = other.lock().unwrap();
    assert_eq!(guard.0.get_mut("7"), Some(&mut 7));
    guard.unlock().unwrap();
    assert_eq!(last_write(&path), written);
}

#[test]
fn looking_with_an_older_type_does_not_strip_newer_fields() {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Old {
        a: u8,
    }
    let path = unique_path("value");
    store(&open(&path), serde_json::json!({"a": 1, "b": 2})).unwrap();
    assert_eq!(open::<Old>(&path).lock().unwrap().a, 1);
    assert_eq!(stored_text(&path).unwrap(), r#"{"a":1,"b":2}"#);
}
