//! What `InvalidData` and `Poisoned` tell the person who reads them.

use std::collections::BTreeMap;

use kit::flavour::Flavour;
use serde::{Deserialize, Serialize};
use zklock::{Client, ErrorKind, Result, ZkMutex};

use crate::common::{self, Child, observer, server, unique_path};
use crate::subject::{Subject, each_flavour};
use crate::support::*;

#[derive(Debug, Deserialize, Serialize)]
struct Item {
    count: u32,
}

fn named(flavour: Subject, identity: &str) -> Client {
    let builder = flavour.builder(server().address());
    builder.identity(identity).connect().unwrap()
}

#[track_caller]
fn poison_text<T>(outcome: Result<T>) -> String {
    fails(outcome, ErrorKind::Poisoned).to_string()
}

#[track_caller]
fn assert_says(text: &str, all: &[&str], none: &[&str]) {
    assert!(all.iter().all(|word| text.contains(word)), "{text}");
    assert!(!none.iter().any(|word| text.contains(word)), "{text}");
}

#[test]
fn invalid_data_names_the_field_and_the_fix() {
    each_flavour(|flavour, root| {
        for (name, stored, words) in [
            (
                "missing",
                r#"{"pen":{}}"#,
                ["`pen`", "`count`", "serde(default)"],
            ),
            (
                "mistyped",
                r#"{"pen":{"count":"2"}}"#,
                ["`pen.count`", "u32", "deploy"],
            ),
        ] {
            let path = &format!("{root}/{name}");
            observer().create(&format!("{path}/_value"), stored.as_bytes());
            let lock = flavour.open(path, BTreeMap::<String, Item>::new());
            for outcome in [
                lock.lock().map(drop),
                lock.change(|_| unreachable!()),
                lock.peek().map(drop),
                lock.watch().changed(patiently()).map(drop),
            ] {
                let text = fails(outcome, ErrorKind::InvalidData).to_string();
                assert!(text.starts_with(path), "{text}");
                assert_says(&text, &words, &["remove_value"]);
            }
            assert_eq!(stored_text(path).unwrap(), stored);
            await_nodes(path, 0);
        }
    });
}

#[test]
fn poison_by_a_panic_says_so_and_by_whom() {
    each_flavour(|flavour, path| {
        let lock = flavour.open_on(&named(flavour, "clerk-7"), path, 0);
        panic_holding(|| lock.lock().unwrap());
        assert_says(
            &poison_text(lock.lock()),
            &[path, "panic", "clerk-7"],
            &["crash"],
        );
        if flavour.is_robust() {
            let text = poison_text(flavour.open(path, 0).lock());
            assert_says(&text, &[path, "panic", "clerk-7"], &[]);
        }
    });
}

#[test]
fn poison_by_a_write_that_failed_in_a_drop_says_so_and_that_the_value_is_sound() {
    each_flavour(|flavour, path| {
        let lock = flavour.open_on(&named(flavour, "clerk-7"), path, 0);
        lock.set(1);
        await_nodes(path, 0);
        let mut guard = lock.lock().unwrap();
        *guard = 2;
        assert!(observer().delete(&nodes(path)[0]));
        drop(guard);
        let words = [path, "write", "drop", "clerk-7", "clear_poison"];
        assert_says(&poison_text(lock.lock()), &words, &["panic", "repair"]);
        lock.clear_poison().unwrap();
        assert_eq!(*lock.lock().unwrap(), 1);
    });
}

#[test]
fn poison_by_a_crash_says_so_and_by_whom() {
    if let Some(parent) = common::parent() {
        let builder = Client::builder(&parent.args[0]).identity("clerk-9");
        let client = builder
            .session_timeout(std::time::Duration::from_secs(5))
            .connect();
        let lock = ZkMutex::stored(&client.unwrap(), &parent.args[1], 0)
            .unwrap()
            .robust();
        let outcome = lock.update(patiently(), |value| -> Result<String> {
            *value = 1;
            parent.say("inside");
            Ok(parent.hear())
        });
        unreachable!("{outcome:?}");
    }
    let path = unique_path("crash");
    let mut holder = Child::spawn("holder", &[server().address(), &path]);
    holder.expect("inside");
    holder.kill();
    let text = poison_text(Subject::new(Flavour::RobustStored).open(&path, 0).lock());
    assert_says(&text, &[&path, "crash", "clerk-9"], &[]);
    assert_eq!(stored_text(&path), None);
    assert_eq!(
        observer().data(&format!("{path}/_poison")).unwrap(),
        b"clerk-9"
    );
}
