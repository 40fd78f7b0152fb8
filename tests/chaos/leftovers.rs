//! What the servers still hold for clients that are alive but use no lock.

use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::Cluster;

use crate::common::{Observer, PATIENCE};
use crate::plan::ROOT;

/// What is still there after background clean-up has had its time.
pub fn lasting(cluster: &Cluster, observer: &Observer) -> Vec<String> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let mut found = nodes(observer);
        found.extend(watches(cluster).expect("every server serves"));
        if found.is_empty() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(Duration::from_millis(250));
    }
}

/// Only stored values, poison and the directories above them may stay.
fn nodes(observer: &Observer) -> Vec<String> {
    let all = observer.descendants(ROOT);
    let lasts = |node: &str| node.ends_with("/_value") || node.ends_with("/_poison");
    // A parent comes right before its first child.
    let is_parent = |index: usize, node: &str| {
        all.get(index + 1)
            .is_some_and(|next| next.starts_with(&format!("{node}/")))
    };
    let stray = all
        .iter()
        .enumerate()
        .filter(|&(index, node)| !lasts(node) && !is_parent(index, node));
    stray.map(|(_, node)| format!("node {node}")).collect()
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
