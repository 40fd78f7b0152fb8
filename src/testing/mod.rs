//! Real ZooKeeper servers and a fault proxy, for tests.
