//! Directories come when they are needed and go when they are not.

use zklock::{ZkBarrier, ZkMutex, ZkOnceLock};

use crate::common::{eventually, observer, unique_path};
use crate::condvar::Stock;
use crate::flavour::Flavour;
use crate::support::*;

#[track_caller]
fn assert_goes(root: &str) {
    eventually("the directories go", || !observer().exists(root));
}

#[test]
fn no_primitive_leaves_a_directory_while_its_client_lives() {
    let (client, root) = (client(), unique_path("tidy"));
    for flavour in Flavour::EXCLUSIVE {
        let path = format!("{root}/{flavour:?}");
        flavour.counter(&client, &path).hold().unlock().unwrap();
    }
    ZkBarrier::new(&client, &format!("{root}/barrier"), 1)
        .unwrap()
        .wait()
        .unwrap();
    let stock = Stock::open(&client, &root);
    drop(
        stock
            .grew
            .wait_timeout(stock.count.lock().unwrap(), BRIEF)
            .unwrap(),
    );
    ZkOnceLock::new(&client, &format!("{root}/once"))
        .unwrap()
        .get_or_init(|| 1)
        .unwrap();
    client.remove_value(&format!("{root}/once")).unwrap();
    assert_goes(&root);
}

#[test]
fn one_off_paths_leave_nothing() {
    let (client, root) = (client(), unique_path("tidy"));
    in_parallel(4, |thread| {
        for n in 0..75 {
            let mutex = ZkMutex::new(&client, &format!("{root}/{thread}/{n}"), ()).unwrap();
            mutex.lock().unwrap().unlock().unwrap();
        }
    });
    assert_goes(&root);
}

#[test]
fn stored_values_and_other_peoples_directories_stay() {
    let (client, root) = (client(), unique_path("tidy"));
    let at = |name| format!("{root}/{name}");
    observer().create(&at("theirs"), b"");
    for name in ["theirs/ours", "theirs", "ours"] {
        drop(
            ZkMutex::new(&client, &at(name), ())
                .unwrap()
                .lock()
                .unwrap(),
        );
    }
    *ZkMutex::stored(&client, &at("value"), 0)
        .unwrap()
        .lock()
        .unwrap() = 1;
    client.close();
    assert_goes(&at("ours"));
    assert_goes(&at("theirs/ours"));
    assert_eq!(
        observer().descendants(&root),
        [at("theirs"), at("value"), at("value/_value")]
    );
}

#[test]
fn a_lock_works_above_a_path_that_was_locked() {
    let client = client();
    for flavour in Flavour::EXCLUSIVE {
        let path = unique_path("above");
        flavour
            .counter(&client, &format!("{path}/0"))
            .hold()
            .unlock()
            .unwrap();
        flavour.counter(&client, &path).hold().unlock().unwrap();
    }
}

#[test]
fn tokens_keep_growing_when_the_directory_is_made_anew() {
    let path = unique_path("anew");
    let mutex = ZkMutex::new(&client(), &path, ()).unwrap();
    let token = || mutex.lock().unwrap().lease().token().unwrap();
    let first = token();
    assert_goes(&path);
    assert!(token() > first);
}
