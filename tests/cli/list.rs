//! `zklock ls`.

use serde_json::json;

use crate::common::{observer, server, unique_path};
use crate::program::{HOLD, Running, ask, await_contenders, poison, run};

#[test]
fn it_lists_what_is_held_poisoned_or_stored_in_order() {
    let root = unique_path("list");
    let at = |name: &str| format!("{root}/{name}");
    observer().create(&at("unused"), b"");
    observer().create(&at("c/deep/_value"), b"7");
    poison(&at("b"), "crashed");
    let holder = Running::holding(&mut run(&["--identity", "backup"], &at("a"), HOLD));
    let waiter = Running::start(&mut run(&[], &at("a"), "true"));
    await_contenders(&at("a"), 2);

    let lines = ask(&["ls", &root]).exited(0).lines;
    let rows = lines.iter().map(|line| line.split_whitespace().collect());
    assert_eq!(
        rows.collect::<Vec<Vec<_>>>(),
        [
            ["STATE", "HOLDERS", "WAITERS", "VALUE", "PATH", "HOLDER"],
            ["held", "1", "1", "no", &at("a"), "backup"],
            ["poisoned", "0", "0", "no", &at("b"), "-"],
            ["free", "0", "0", "yes", &at("c/deep"), "-"],
        ]
    );

    let locks = ask(&["ls", "--json", &root]).exited(0).json();
    assert_eq!(locks[0]["contenders"][1]["state"], "waits");
    assert_eq!(locks[1]["poisoned_by"], "crashed");
    assert_eq!(locks[2]["path"], at("c/deep"));
    holder.release();
    waiter.end().exited(0);
}

#[test]
fn with_no_prefix_it_lists_everything_in_the_chroot() {
    let chroot = unique_path("list");
    observer().create(&format!("{chroot}/stock/_value"), b"7");
    let servers = format!("{}{chroot}", server().address());
    let locks = ask(&["ls", "--json", "--servers", &servers])
        .exited(0)
        .json();
    assert_eq!(locks.as_array().unwrap().len(), 1);
    assert_eq!(locks[0]["path"], "/stock");
}

#[test]
fn an_empty_list_says_so_beside_the_output() {
    let path = unique_path("list");
    let ended = ask(&["ls", &path]).exited(0).complained("no lock");
    assert!(ended.lines.is_empty());
    assert_eq!(ask(&["ls", "--json", &path]).exited(0).json(), json!([]));
}

#[test]
fn it_names_what_it_may_not_read_and_lists_the_rest() {
    let root = unique_path("list");
    observer().create(&format!("{root}/open/_value"), b"7");
    let mut private = run(
        &["--user", "alice", "--acl", "creator"],
        &format!("{root}/private"),
        HOLD,
    );
    let holder = Running::holding(private.env("ZK_PASSWORD", "open sesame"));
    let ended = ask(&["ls", "--json", &root])
        .exited(0)
        .complained("/private");
    assert_eq!(ended.json()[0]["path"], format!("{root}/open"));
    holder.release();
}

#[test]
fn it_selects_what_is_held_or_poisoned() {
    let root = unique_path("list");
    let at = |name: &str| format!("{root}/{name}");
    observer().create(&at("free/_value"), b"7");
    let nothing = ask(&["ls", "--poisoned", &root]).exited(0);
    assert_eq!(nothing.complained("no lock is poisoned").lines, [""; 0]);

    poison(&at("both"), "crashed");
    poison(&at("poisoned"), "crashed");
    let _holders = ["both", "held"].map(|name| Running::holding(&mut run(&[], &at(name), HOLD)));
    for (options, names) in [
        (&["--held"][..], &["both", "held"][..]),
        (&["--poisoned"], &["both", "poisoned"]),
        (&["--held", "--poisoned"], &["both", "held", "poisoned"]),
    ] {
        let locks = ask(&[&["ls", "--json", &root], options].concat())
            .exited(0)
            .json();
        let paths = locks
            .as_array()
            .unwrap()
            .iter()
            .map(|lock| lock["path"].as_str().unwrap());
        assert_eq!(
            Vec::from_iter(paths),
            Vec::from_iter(names.iter().map(|name| at(name)))
        );
        let table = ask(&[&["ls", &root], options].concat()).exited(0);
        assert_eq!(table.lines.len(), 1 + names.len());
    }
}
