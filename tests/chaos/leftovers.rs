//! What the servers still hold for clients that are alive but use no lock.

use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::Cluster;

use crate::common::{Observer, PATIENCE};
use crate::plan::{FORBIDDEN, ROOT};

/// What is still there after background clean-up has had its time.
pub fn lasting(cluster: &Cluster, observer: &Observer, dead: &[String]) -> Vec<String> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let mut nodes = observer.descendants(ROOT);
        nodes.retain(|node| node != FORBIDDEN);
        let mut found = strays(&nodes, dead);
        found.extend(watches(cluster).expect("every server serves"));
        if found.is_empty() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(Duration::from_millis(250));
    }
}

/// Only stored values, poison, messages to the dead and the directories above them may stay.
fn strays(all: &[String], dead: &[String]) -> Vec<String> {
    let lasts = |node: &str| match node.rsplit('/').next().unwrap() {
        "_value" | "_poison" => true,
        // A barrier's receipt and a condvar's signal are persistent, and their addressee deletes them.
        name => match name
            .strip_prefix("_passed-")
            .or(name.strip_prefix("_signal-"))
        {
            Some(addressee) => dead.iter().any(|name| addressee.starts_with(name)),
            None => false,
        },
    };
    // A parent comes right before its first child.
    let is_parent = |index: usize, node: &str| {
        all.get(index + 1)
            .is_some_and(|next| next.starts_with(&format!("{node}/")))
    };
    let stray = all
        .iter()
        .enumerate()
        .filter(|&(index, node)| !lasts(node) && !is_parent(index, node));
    stray.map(|(_, node)| format!("the node {node}")).collect()
}

/// `None` while some server does not serve.
pub fn watches(cluster: &Cluster) -> Option<Vec<String>> {
    let mut found = Vec::new();
    for index in 0..3 {
        let server = cluster.server(index);
        let figures = server.command("mntr").ok()?;
        let count = figures
            .lines()
            .find_map(|line| line.strip_prefix("zk_watch_count\t"))?;
        if count != "0" {
            let paths = server.command("wchp").ok()?;
            found.push(format!(
                "{count} watches on server {index}; those on data: {paths}"
            ));
        }
    }
    Some(found)
}

#[test]
fn contenders_and_empty_directories_are_strays() {
    let tree = [
        "/a",
        "/a/_c_1-lock-0",
        "/a/_value",
        "/b",
        "/bb",
        "/bb/_poison",
    ];
    assert_eq!(
        strays(&tree.map(String::from), &[]),
        ["the node /a/_c_1-lock-0", "the node /b"]
    );
}

#[test]
fn a_receipt_may_stay_only_if_its_party_was_killed() {
    let tree = ["/a", "/a/_passed-_c_1-party3-", "/a/_passed-_c_2-party3-"];
    let found = strays(&tree.map(String::from), &["_c_1-party3-".into()]);
    assert_eq!(found, ["the node /a/_passed-_c_2-party3-"]);
}
