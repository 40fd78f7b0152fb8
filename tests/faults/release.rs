//! Giving nodes up, with and without a server.

use std::time::Duration;

use zklock::End;
use zklock::testing::Outage;

use crate::common::PATIENCE;
use crate::stage::{KINDS, Kind, Site, each, within};

#[test]
fn drop_returns_only_once_the_node_is_deleted() {
    let unbatched = KINDS.into_iter().filter(|&kind| kind != Kind::Batched);
    each(unbatched, |kind| {
        let site = Site::new();
        let (ours, _) = site.locks(kind);
        let held = ours.hold();
        site.proxy.delay(Duration::from_millis(400));
        drop(held);
        assert_eq!(site.nodes(), [""; 0]);
    });
}

#[test]
fn a_permit_is_handed_out_only_once_its_place_in_the_queue_is_deleted() {
    let site = Site::new();
    let (ours, _) = site.locks(Kind::Permit);
    ours.cycle();
    site.proxy.delay(Duration::from_millis(400));
    let _held = ours.hold();
    let nodes = site.nodes();
    assert!(
        matches!(&nodes[..], [permit] if permit.contains("/leases/")),
        "{nodes:?}"
    );
}

#[test]
fn drop_on_a_silent_network_returns_and_the_delete_is_finished_later() {
    const TIMEOUT: Duration = Duration::from_secs(12);
    each(KINDS, |kind| {
        let site = Site::with_timeout(TIMEOUT);
        let (ours, theirs) = site.locks(kind);
        let held = ours.hold();
        let trap = site
            .proxy
            .lose_request(Outage::Silence, |r| r.contains("/_c_"));
        within(TIMEOUT * 2 / 3, || drop(held));
        assert!(trap.wait(PATIENCE));

        // The session lives on, so nothing but the client will remove the node.
        site.proxy.heal();
        theirs.cycle();
        site.await_clean();
    });
}

#[test]
fn a_lease_ends_before_its_node_is_freed() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = ours.hold();
        let end = held.leases[0].ended();
        let rival = site.queued(|| theirs.follow(&held));
        // The rival enters half a second before the victim hears that its delete worked.
        site.proxy.delay(Duration::from_secs(1));
        held.unlock().unwrap();
        rival.join().unwrap();
        assert_eq!(end.try_recv(), Ok(End::Released));
    });
}
