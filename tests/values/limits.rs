//! Values far past the limits are refused before they use up memory or stack.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use zklock::{ErrorKind, Result, ZkMultiLock, ZkMutex, ZkMutexGuard, ZkOnceLock, ZkReentrantMutex};

use crate::common::{observer, unique_path};
use crate::subject::each_flavour;
use crate::support::*;

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(0), |inner, _| Value::Array(vec![inner]))
}

#[track_caller]
fn is_too_deep<T>(outcome: Result<T>) {
    fails_saying(outcome, ErrorKind::InvalidInput, &["too deeply", "127"]);
}

#[test]
fn a_huge_value_is_refused_before_much_of_it_is_encoded() {
    static PRODUCED: AtomicUsize = AtomicUsize::new(0);

    /// Stands for 600 MB, which it makes only as they are asked for.
    #[derive(Deserialize, Clone, Copy)]
    enum Huge {
        No,
        List,
        Text,
    }
    fn kilobytes() -> impl Iterator<Item = String> {
        (0..600_000).map(|_| {
            PRODUCED.fetch_add(1000, SeqCst);
            "x".repeat(1000)
        })
    }
    impl fmt::Display for Huge {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            kilobytes().try_for_each(|text| f.write_str(&text))
        }
    }
    impl Serialize for Huge {
        fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
            match self {
                Huge::No => output.serialize_str("No"),
                Huge::List => output.collect_seq(kilobytes()),
                Huge::Text => output.collect_str(self),
            }
        }
    }

    let (client, path) = (client(), unique_path("limits"));
    let lock = ZkMutex::stored(&client, &path, Huge::No).unwrap();
    for huge in [Huge::List, Huge::Text] {
        let mut guard = lock.lock().unwrap();
        *guard = huge;
        for outcome in [
            guard.unlock(),
            ZkMutex::stored(&client, &path, huge).map(drop),
        ] {
            fails_saying(outcome, ErrorKind::InvalidInput, &["too large", "1000000"]);
        }
    }
    assert!(PRODUCED.load(SeqCst) < 20_000_000);
    assert_eq!(stored_text(&path), None);
}

#[test]
fn a_very_deep_value_is_refused_and_the_lock_stays_usable() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, json!(0));
        is_too_deep(lock.change(|value| *value = nested(200_000)));
        lock.set(nested(127));
        fails(
            lock.change(|value| *value = nested(128)),
            ErrorKind::InvalidInput,
        );
        assert_eq!(lock.peek().unwrap(), nested(127));
    });
}

#[test]
fn a_very_deep_value_is_refused_on_every_other_way_in() {
    let (client, path) = (client(), unique_path("limits"));
    let deep = || nested(200_000);
    is_too_deep(ZkMutex::stored(&client, &path, deep()));
    is_too_deep(ZkOnceLock::new(&client, &path).unwrap().get_or_init(deep));

    let mutex = ZkMutex::stored(&client, &path, json!(0)).unwrap();
    let mut guard = mutex.lock().unwrap();
    *guard = deep();
    is_too_deep(ZkMutexGuard::save(&mut guard));
    ZkMutexGuard::discard(guard).unwrap();

    let multi = ZkMultiLock::new(vec![&mutex]).unwrap();
    is_too_deep(multi.update(patiently(), |guards| {
        *guards[0] = deep();
        Ok(())
    }));

    let reentrant = ZkReentrantMutex::stored(&client, &path, RefCell::new(json!(0))).unwrap();
    let guard = reentrant.lock().unwrap();
    guard.replace(deep());
    is_too_deep(guard.unlock());
    assert_eq!(*reentrant.lock().unwrap().borrow(), json!(0));

    #[derive(Deserialize, Serialize)]
    struct Chain {
        next: Option<Box<Chain>>,
    }
    let link = |next| Some(Box::new(Chain { next }));
    let chain = (0..200_000).fold(None, |next, _| link(next));
    is_too_deep(ZkMutex::stored(&client, &path, chain));
    assert_eq!(stored_text(&path), None);
}

#[test]
fn raw_json_is_stored_at_any_depth_up_to_the_last_byte() {
    let text = format!("{}{}", "[".repeat(500_000), "]".repeat(500_000));
    let path = unique_path("limits");
    let lock = ZkMutex::stored(&client(), &path, Box::<RawValue>::default()).unwrap();
    let mut guard = lock.lock().unwrap();
    *guard = RawValue::from_string(text.clone()).unwrap();
    guard.unlock().unwrap();
    assert!(stored_text(&path) == Some(text));
}

#[test]
fn a_stored_value_that_defaults_take_past_the_limit_can_be_held_unchanged() {
    #[derive(Deserialize, Serialize)]
    struct Row {
        #[serde(default)]
        a_field_that_was_added_later: Cell<u8>,
    }
    let (path, rows) = (unique_path("limits"), ["{}"; 40_000].join(","));
    observer().create(&format!("{path}/_value"), format!("[{rows}]").as_bytes());
    let lock = ZkMutex::stored(&client(), &path, Vec::<Row>::new()).unwrap();
    lock.lock().unwrap().unlock().unwrap();
    let guard = lock.lock().unwrap();
    guard[0].a_field_that_was_added_later.set(1);
    fails_saying(guard.unlock(), ErrorKind::InvalidInput, &["too large"]);
}
