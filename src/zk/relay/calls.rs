//! Requests as calls of the crate, and their results as replies.

use std::sync::Arc;

use zookeeper::{ZkError, ZooKeeper};

use crate::zk::fault::Fault;
use crate::zk::reply::{Node, Reply, Stat};
use crate::zk::request::Request;

/// `None` if the crate has no call for the request, or no name for the server's refusal. All of
/// these requests are safe to repeat, so the caller can then send it directly.
pub(super) fn call(client: &ZooKeeper, request: &Request) -> Option<Reply> {
    let node = |(data, stat): (Vec<u8>, zookeeper::Stat)| {
        let (data, stat) = (data.into(), convert(&stat));
        Reply::Node(Node { data, stat })
    };
    let result = match request {
        Request::Get { path, watch } => client.get_data(path, *watch).map(node),
        Request::GetLarge { path } => client.get_data(path, false).map(node),
        Request::Children { path, watch } => client
            .get_children(path, *watch)
            .map(|names| Reply::Names(names.into_iter().map(Arc::from).collect())),
        Request::Delete { path, version } => client.delete(path, *version).map(|()| Reply::Done),
        _ => return None,
    };
    match result {
        Ok(reply) => Some(reply),
        Err(ZkError::NoNode) => Some(Reply::Failed(Fault::NoNode)),
        Err(ZkError::ConnectionLoss) => Some(Reply::Failed(Fault::Interrupted)),
        Err(_) => None,
    }
}

fn convert(stat: &zookeeper::Stat) -> Stat {
    Stat {
        czxid: stat.czxid,
        mzxid: stat.mzxid,
        ctime: stat.ctime,
        mtime: stat.mtime,
        version: stat.version,
        cversion: stat.cversion,
        aversion: stat.aversion,
        ephemeral_owner: stat.ephemeral_owner,
        data_length: stat.data_length,
        num_children: stat.num_children,
        pzxid: stat.pzxid,
    }
}
