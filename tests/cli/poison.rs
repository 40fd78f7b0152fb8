//! `zklock clear-poison`.

use zklock::{ErrorKind, ZkMutex};

use crate::common::{observer, unique_path};
use crate::program::{HOLD, Running, ask, client_named, poison, run};

#[test]
fn it_lets_a_service_in_again_and_keeps_the_value() {
    let path = unique_path("poison");
    ask(&["set", &path, "7"]).exited(0);
    poison(&path, "crashed");
    let service = ZkMutex::stored(&client_named("service"), &path, 0u32);
    let service = service.unwrap().robust();
    assert_eq!(service.lock().unwrap_err().kind(), ErrorKind::Poisoned);

    let lines = ask(&["clear-poison", &path]).exited(0).lines;
    assert_eq!(lines, ["cleared the poison of crashed"]);
    assert_eq!(*service.lock().unwrap(), 7);
}

#[test]
fn it_needs_the_lock() {
    let path = unique_path("poison");
    poison(&path, "crashed");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    ask(&["clear-poison", "-n", &path]).exited(1);
    holder.release();
    ask(&["clear-poison", "-n", &path]).exited(0);
}

#[test]
fn it_leaves_the_mark_of_a_running_holder_and_names_a_mistyped_path() {
    let path = unique_path("poison");
    ask(&["clear-poison", &path])
        .exited(66)
        .complained("no such path");
    let lock = ZkMutex::new(&client_named("healthy"), &path, ());
    let lock = lock.unwrap().robust();
    let _guard = lock.lock().unwrap();
    ask(&["clear-poison", &path])
        .exited(66)
        .complained("not poisoned");
    assert!(observer().exists(&format!("{path}/_poison")));
}
