//! The calls of the `zookeeper` crate, answered as the relay and a server would answer them.

use std::sync::Arc;
use std::thread;

use real_zookeeper::{Acl, CreateMode, Stat, WatcherType, ZkError, ZkResult};

use super::server::{Server, split};
use super::{Link, Network, Rider, envelope};

pub(crate) struct ZooKeeper(pub(super) Arc<Network>);

impl ZooKeeper {
    /// A cut loses either the request or only its reply, depending on when it falls.
    fn call<T>(
        &self,
        sealed: &str,
        request: impl Fn(&mut Server, &str, Link) -> ZkResult<T>,
    ) -> ZkResult<T> {
        let envelope = envelope::open(sealed).unwrap();
        let check = |server: &Server| match server.connections.contains_key(&envelope.connection) {
            true => Ok(()),
            false => Err(ZkError::ConnectionLoss),
        };
        self.travel();
        for rider in &envelope.riders {
            if let Rider::Watch(path) = *rider {
                Server::with(|server| server.watch_or_report(envelope.connection, path));
            }
        }
        let reply = Server::with(|server| {
            check(server)?;
            let link = *self.0.link.lock();
            let request = |server: &mut Server| {
                for rider in &envelope.riders {
                    match *rider {
                        Rider::Exists(path) => server.node(path, None).map(drop),
                        Rider::Delete(path) => server.delete(path, None),
                        Rider::Also(path) => request(server, path, link).map(drop),
                        Rider::Watch(_) | Rider::Fetch(_) => Ok(()),
                    }
                    .map_err(|_| ZkError::RuntimeInconsistency)?;
                }
                request(server, envelope.path, link)
            };
            // A dry run, so that a transaction fails as a whole.
            if !envelope.riders.is_empty() {
                request(&mut server.scratch())?;
            }
            request(server)
        });
        self.travel();
        Server::with(|server| check(server)).and(reply)
    }

    fn travel(&self) {
        let latency = *self.0.latency.lock();
        if !latency.is_zero() {
            thread::sleep(latency);
        }
    }

    /// A missing node gets no watch.
    fn read<T>(
        &self,
        sealed: &str,
        watch: Option<WatcherType>,
        read: impl Fn(&mut Server, &str) -> ZkResult<T>,
    ) -> ZkResult<T> {
        self.call(sealed, |server, path, link| {
            let found = read(server, path)?;
            if let Some(kind) = watch {
                server.watch(link.connection, path, kind, true);
            }
            Ok(found)
        })
    }

    pub(super) fn get_data(&self, path: &str, watch: bool) -> ZkResult<(Vec<u8>, Stat)> {
        self.read(path, watch.then_some(WatcherType::Data), |server, path| {
            Ok((server.node(path, None)?.data.clone(), server.stat(path)?))
        })
    }

    pub(super) fn exists(&self, path: &str, watch: bool) -> ZkResult<Option<Stat>> {
        self.read(path, watch.then_some(WatcherType::Data), |server, path| {
            Ok(server.stat(path).ok())
        })
    }

    pub(super) fn get_children(&self, path: &str, watch: bool) -> ZkResult<Vec<String>> {
        self.read(
            path,
            watch.then_some(WatcherType::Children),
            |server, path| {
                server.node(path, None)?;
                Ok(server.children(path))
            },
        )
    }

    pub(super) fn remove_watches(&self, path: &str, kind: WatcherType) -> ZkResult<()> {
        self.call(path, |server, path, link| {
            server.watch(link.connection, path, kind, false);
            Ok(())
        })
    }

    pub(super) fn create(
        &self,
        path: &str,
        data: Vec<u8>,
        _: Vec<Acl>,
        mode: CreateMode,
    ) -> ZkResult<String> {
        let riders = envelope::open(path).unwrap().riders;
        self.call(path, |server, path, link| {
            if mode != CreateMode::EphemeralSequential {
                let owner = (mode == CreateMode::Ephemeral).then_some(link.session);
                return server
                    .create(path, data.clone(), owner)
                    .map(|_| path.into());
            }
            let path = format!("{path}{:010}", server.next_number());
            let czxid = server.create(&path, data.clone(), Some(link.session))?;
            let (directory, name) = split(&path);
            let listing = server.children(directory).join("/");
            let mut reply = format!("{czxid}/{name}/{listing}");
            if let [Rider::Fetch(path)] = riders[..]
                && let Ok(stat) = server.stat(path)
            {
                let data = str::from_utf8(&server.node(path, None)?.data).unwrap();
                reply += &format!("\0{}\0{data}", stat.version);
            }
            Ok(reply)
        })
    }

    pub(super) fn set_data(&self, path: &str, data: Vec<u8>, at: Option<i32>) -> ZkResult<Stat> {
        self.call(path, |server, path, _| {
            server.set(path, data.clone(), at)?;
            server.stat(path)
        })
    }

    pub(super) fn delete(&self, path: &str, version: Option<i32>) -> ZkResult<()> {
        self.call(path, |server, path, _| server.delete(path, version))
    }
}
