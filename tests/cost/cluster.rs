//! `testing::Cluster`. One test, since three JVMs are dear.

use zklock::testing::Cluster;

use crate::common::{Observer, eventually};

fn serves(cluster: &Cluster, index: usize) -> bool {
    let answer = cluster.server(index).command("srvr");
    answer.is_ok_and(|text| text.contains("Mode: "))
}

fn sees(cluster: &Cluster, index: usize, path: &str) -> bool {
    Observer::of_member(cluster.server(index)).exists(path)
}

#[test]
fn a_cluster_outlives_an_isolated_leader_and_a_lost_quorum() {
    let cluster = Cluster::start().unwrap();
    let old = cluster.leader().unwrap();

    cluster.isolate(old);
    let new = cluster.leader().unwrap();
    assert_ne!(new, old);
    eventually("the old leader stands down", || !serves(&cluster, old));
    assert_eq!(cluster.server(old).command("ruok").unwrap(), "imok");
    Observer::of_member(cluster.server(new)).create("/meanwhile", b"");

    cluster.heal();
    eventually("the old leader rejoins", || serves(&cluster, old));
    assert!(sees(&cluster, old, "/meanwhile"));

    cluster.stop(old);
    cluster.stop(new);
    assert!(cluster.leader().unwrap_err().to_string().contains("quorum"));
    cluster.restart(new).unwrap();
    assert_ne!(cluster.leader().unwrap(), old);
    assert!(sees(&cluster, new, "/meanwhile"));
    assert!(
        cluster
            .client()
            .unwrap()
            .contenders("/meanwhile")
            .unwrap()
            .is_empty()
    );
}
