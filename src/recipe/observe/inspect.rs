//! Who holds a lock and who waits, for one path or a whole tree. It needs only READ.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use super::contender::{Contender, LockStatus, Mode};
use crate::error::Result;
use crate::logging::warn;
use crate::path::{self, LockPath, POISON, VALUE};
use crate::recipe::deadlock::Note;
use crate::recipe::hold::Cause;
use crate::recipe::queue::name::{self, Entry, LEASES, QUEUE, Role};
use crate::recipe::queue::{Listing, rule};
use crate::session::{Call, Step, is_request};
use crate::zk::{Epoch, Fault, Names, Node, Reply, Request, Stat};

/// How often a directory is listed again, if all its contenders have gone before they could be read.
const RETRIES: usize = 2;

/// By their paths.
type Nodes = HashMap<Arc<str>, Node>;

/// The holders and waiters of the lock or semaphore at the call's path.
pub(crate) fn contenders(call: &Call<'_>) -> Result<Vec<Contender>> {
    Ok(status(call)?.map_or_else(Vec::new, holders_and_waiters))
}

/// `None` if there is no node at the call's path.
pub(crate) fn status(call: &Call<'_>) -> Result<Option<LockStatus>> {
    call.retry(|epoch| {
        call.ask_one(epoch, Request::catch_up())?;
        let mut tree = Snapshot::new(call, epoch, false);
        tree.list(vec![call.path.clone()])?;
        let names = tree.names(call.path);
        let parts = [LEASES, QUEUE]
            .into_iter()
            .filter(|it| names.iter().any(|name| **name == **it));
        tree.list(parts.map(|it| call.path.subdirectory(it)).collect())?;
        tree.read_nodes()?;
        Ok(tree
            .listings
            .contains_key(call.path.full())
            .then(|| tree.status(call.path)))
    })
}

/// The first holder of the lock at the call's path.
pub(super) fn first_holder(call: &Call<'_>, epoch: Epoch) -> Step<Option<Contender>> {
    let mut tree = Snapshot::new(call, epoch, false);
    tree.list(vec![call.path.clone()])?;
    tree.read_nodes()?;
    let mut contenders = tree.status(call.path).contenders.into_iter();
    let holder = contenders.find(|contender| contender.is_holder);
    Ok(holder.map(|holder| Contender {
        waits_for: None,
        ..holder
    }))
}

/// The holders and waiters in these listings of the call's path and its parts, and the nodes that they
/// were made from. The `known` nodes are not read again.
pub(super) fn contenders_among(
    call: &Call<'_>,
    epoch: Epoch,
    listings: Vec<(LockPath, Names)>,
    known: &Nodes,
) -> Step<(Vec<Contender>, Nodes)> {
    let mut tree = Snapshot::new(call, epoch, false);
    let by_path = |listing: (LockPath, Names)| (listing.0.full().clone(), listing);
    tree.listings.extend(listings.into_iter().map(by_path));
    let mut unknown = Vec::new();
    for path in tree.wanted() {
        match known.get(&path) {
            Some(node) => drop(tree.nodes.insert(path, node.clone())),
            None if name::of_path(&path) == POISON => {}
            None => unknown.push(path),
        }
    }
    tree.read(unknown)?;
    tree.pursue_contenders()?;
    Ok((holders_and_waiters(tree.status(call.path)), tree.nodes))
}

fn holders_and_waiters(status: LockStatus) -> Vec<Contender> {
    let mut all = status.contenders;
    all.retain(|contender| !matches!(contender.mode, Mode::Condvar | Mode::Barrier));
    all
}

/// Each path at or under the call's that has a contender, a value or a poison mark, in order.
pub(crate) fn locks(call: &Call<'_>) -> Result<Vec<LockStatus>> {
    call.retry(|epoch| {
        call.ask_one(epoch, Request::catch_up())?;
        let mut tree = Snapshot::new(call, epoch, true);
        let mut level = vec![call.path.clone()];
        while !level.is_empty() {
            tree.list(level.clone())?;
            let below = |path: &LockPath| {
                let names = tree.names(path);
                Vec::from_iter(subdirectories(path, &names).map(|it| path.subdirectory(it)))
            };
            level = level.iter().flat_map(below).collect();
        }
        tree.read_nodes()?;
        let is_part_of_semaphore = |path: &LockPath| {
            path.full().rsplit_once('/').is_some_and(|(parent, name)| {
                [LEASES, QUEUE].contains(&name) && tree.is_semaphore(parent)
            })
        };
        let paths = tree.listings.values().map(|(path, _)| path);
        let all = paths
            .filter(|it| !is_part_of_semaphore(it))
            .map(|path| tree.status(path));
        let is_in_use =
            |it: &LockStatus| !it.contenders.is_empty() || it.has_value || it.poisoned_by.is_some();
        Ok(all.filter(is_in_use).collect())
    })
}

/// The children that are no part of a lock, and are not the server's own.
fn subdirectories<'a>(path: &'a LockPath, names: &'a Names) -> impl Iterator<Item = &'a str> {
    names.iter().map(|name| &**name).filter(|&name| {
        let is_servers = path.full().is_empty() && name == "zookeeper";
        !is_servers && !path::is_reserved(name) && name::parse(name).is_none()
    })
}

/// What has been read of the tree. Its reads are pipelined, a level at a time.
struct Snapshot<'a> {
    call: &'a Call<'a>,
    epoch: Epoch,
    /// Whether to pass over what may not be read, below the call's own path.
    is_lenient: bool,
    listings: BTreeMap<Arc<str>, (LockPath, Names)>,
    /// The contenders and their notes, the poison marks, and the semaphores' `leases`.
    nodes: Nodes,
    /// Those that were listed, and had gone when they were read.
    gone: HashSet<Arc<str>>,
}

impl<'a> Snapshot<'a> {
    fn new(call: &'a Call<'a>, epoch: Epoch, is_lenient: bool) -> Snapshot<'a> {
        Snapshot {
            call,
            epoch,
            is_lenient,
            listings: BTreeMap::new(),
            nodes: HashMap::new(),
            gone: HashSet::new(),
        }
    }

    fn list(&mut self, paths: Vec<LockPath>) -> Step<()> {
        let list = |path: &LockPath| match &**path.full() {
            "" => Request::children("/".into()),
            _ => Request::children(path.full().clone()),
        };
        let replies = self
            .call
            .ask_all(self.epoch, paths.iter().map(list).collect())?;
        for (path, reply) in paths.into_iter().zip(replies) {
            if self.found(path.full(), &reply)? {
                self.listings
                    .insert(path.full().clone(), (path, reply.names()?));
            } else {
                self.listings.remove(path.full());
            }
        }
        Ok(())
    }

    fn read_nodes(&mut self) -> Step<()> {
        self.read(self.wanted())?;
        self.pursue_contenders()?;
        self.confirm_marks()
    }

    /// The listed nodes that a status is made from.
    fn wanted(&self) -> Vec<Arc<str>> {
        let mut paths = Vec::new();
        for (directory, names) in self.listings.values() {
            let is_wanted = |name: &&Arc<str>| {
                name::parse(name).is_some()
                    || ***name == *POISON
                    || (***name == *LEASES && self.is_semaphore(directory.full()))
            };
            paths.extend(names.iter().filter(is_wanted).map(|it| directory.child(it)));
        }
        paths
    }

    /// The paths of the directory's contenders, as it was last listed.
    fn contenders(&self, directory: &LockPath) -> Vec<Arc<str>> {
        let names = self.names(directory);
        let contenders = names
            .iter()
            .filter(|it| Entry::parse(it, || Some(0)).is_some());
        contenders.map(|it| directory.child(it)).collect()
    }

    /// A lock that changes hands faster than a round trip must not pass for a free one.
    fn pursue_contenders(&mut self) -> Step<()> {
        let mut outrun: Vec<_> = self.listings.values().map(|(it, _)| it.clone()).collect();
        for retry in 0..=RETRIES {
            outrun.retain(|directory| {
                let contenders = self.contenders(directory);
                !contenders.is_empty() && contenders.iter().all(|it| self.gone.contains(it))
            });
            if retry < RETRIES && !outrun.is_empty() {
                self.list(outrun.clone())?;
                self.read(outrun.iter().flat_map(|it| self.contenders(it)).collect())?;
            }
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let unread = Node {
            data: Arc::default(),
            stat: Stat {
                ctime: now.as_millis() as i64,
                ..Stat::default()
            },
        };
        for path in Vec::from_iter(outrun.iter().flat_map(|it| self.contenders(it))) {
            self.nodes.insert(path, unread.clone());
        }
        Ok(())
    }

    /// A robust lock that changes hands between its listing and the read of its mark seems to have a
    /// mark and no holder. So such a mark counts only if it outlasts a second look at the holders.
    fn confirm_marks(&mut self) -> Step<()> {
        let doubtful = |(directory, _): &(LockPath, Names)| {
            let mark = self.nodes.get(&directory.child(POISON))?.stat;
            (mark.version == 0 && self.status(directory).poisoned_by.is_some())
                .then(|| (directory.clone(), mark.czxid))
        };
        let (directories, births): (Vec<_>, Vec<_>) =
            self.listings.values().filter_map(doubtful).unzip();
        if directories.is_empty() {
            return Ok(());
        }
        self.list(directories.clone())?;
        self.read(
            directories
                .iter()
                .flat_map(|it| self.contenders(it))
                .collect(),
        )?;
        let marks = Vec::from_iter(directories.iter().map(|it| it.child(POISON)));
        self.read(marks.clone())?;
        for (path, czxid) in marks.iter().zip(births) {
            let is_new = |mark: &Node| mark.stat.version == 0 && mark.stat.czxid != czxid;
            if self.nodes.get(path).is_some_and(is_new) {
                self.nodes.remove(path);
            }
        }
        Ok(())
    }

    fn read(&mut self, paths: Vec<Arc<str>>) -> Step<()> {
        let requests = paths.iter().cloned().map(Request::get).collect();
        for (path, reply) in paths
            .into_iter()
            .zip(self.call.ask_all(self.epoch, requests)?)
        {
            if self.found(&path, &reply)? {
                self.nodes.extend(reply.node()?.map(|node| (path, node)));
            } else {
                self.nodes.remove(&path);
                if reply.fault() == Some(Fault::NoNode) {
                    self.gone.insert(path);
                }
            }
        }
        Ok(())
    }

    fn found(&self, path: &str, reply: &Reply) -> Result<bool, Fault> {
        match reply.found() {
            Err(Fault::NoAuth) if self.is_lenient && path != &**self.call.path.full() => {
                warn!(
                    "{}: passing over {path:?}, which may not be read",
                    self.call.path
                );
                Ok(false)
            }
            result => result,
        }
    }

    fn names(&self, path: &LockPath) -> Names {
        self.listings
            .get(path.full())
            .map_or_else(Names::default, |(_, names)| names.clone())
    }

    /// Whether a permit is out, or a waiter says that it wants one. Others' waiters look like a mutex's.
    fn is_semaphore(&self, path: &str) -> bool {
        let has = |directory: &str, shows_it: fn(&Arc<str>) -> bool| {
            let listing = self.listings.get(&*format!("{path}/{directory}"));
            listing.is_some_and(|(_, names)| names.iter().any(shows_it))
        };
        has(LEASES, |it| {
            matches!(name::parse(it), Some((Role::Permit, _)))
        }) || has(QUEUE, |it| name::terms(it).is_some_and(|it| it.permits > 0))
    }

    /// The contenders of a directory that were still there to be read, in order.
    fn queue(&self, directory: &LockPath) -> (Vec<Entry>, Vec<&Node>) {
        let node = |name: &str| self.nodes.get(&directory.child(name));
        let queue = Listing::ranked(&self.names(directory), |it| Some(node(it)?.stat.czxid));
        let entries = queue.entries.into_iter();
        entries
            .filter_map(|entry| node(&entry.name).map(|node| (entry, node)))
            .unzip()
    }

    fn status(&self, path: &LockPath) -> LockStatus {
        let (names, (entries, nodes)) = (self.names(path), self.queue(path));
        let mut contenders = Vec::new();
        for (at, (entry, node)) in entries.iter().zip(nodes).enumerate() {
            let is_holder =
                entry.role.is_lock() && rule::blockers(&entries[..at], entry).next().is_none();
            if entry.role != Role::Permit {
                contenders.push(Contender::new(entry, node, is_holder));
            }
        }
        for note in names.iter().filter(|it| Note::is_name(it)) {
            let note = self.nodes.get(&path.child(note));
            if let Some(note) = note.and_then(|it| Note::decode(&it.data))
                && let Some(holder) = contenders.iter_mut().find(|it| it.node == note.holder)
            {
                holder.waits_for = Some(path.without_chroot(&note.waiter.path).into());
            }
        }
        let is_semaphore = self.is_semaphore(path.full());
        if is_semaphore {
            contenders.extend(self.semaphore(path));
        }
        let mark = self.nodes.get(&path.child(POISON));
        let mark = mark.filter(|mark| !contenders.iter().any(|it| is_running(it, mark)));
        let is_other = |name: &&str| !(is_semaphore && [LEASES, QUEUE].contains(name));
        LockStatus {
            path: path.as_str().into(),
            poisoned_by: mark.map(|mark| String::from_utf8_lossy(&mark.data).into_owned()),
            poisoned_at: mark.map(|mark| mark.stat.created()),
            poison_cause: mark.map(|mark| Cause::of_mark(mark).to_string()),
            contenders,
            has_value: names.iter().any(|name| **name == *VALUE),
            children: subdirectories(path, &names).filter(is_other).count(),
        }
    }

    fn semaphore(&self, path: &LockPath) -> Vec<Contender> {
        let side = |name: &str, role_fits: fn(Role) -> bool| {
            let (entries, nodes) = self.queue(&path.subdirectory(name));
            Vec::from_iter(
                entries
                    .into_iter()
                    .zip(nodes)
                    .filter(|(it, _)| role_fits(it.role)),
            )
        };
        let mut permits = side(LEASES, |role| role == Role::Permit);
        let queue = side(QUEUE, Role::is_lock);
        // At the head of the queue, Curator creates its permit node and then waits for room.
        let recorded = self.nodes.get(&path.child(LEASES));
        match recorded.and_then(|it| str::from_utf8(&it.data).ok()?.parse().ok()) {
            Some(count) => permits.truncate(count),
            None => {
                let (head, newest) = (queue.first(), permits.last());
                if head.zip(newest).is_some_and(|((_, head), (_, newest))| {
                    head.stat.ephemeral_owner == newest.stat.ephemeral_owner
                        && head.stat.czxid < newest.stat.czxid
                }) {
                    permits.pop();
                }
            }
        }
        let mut contenders = Vec::new();
        for (directory, side, is_holder) in [(LEASES, permits, true), (QUEUE, queue, false)] {
            contenders.extend(side.iter().map(|(entry, node)| Contender {
                mode: Mode::Permit,
                node: format!("{directory}/{}", entry.name).into(),
                ..Contender::new(entry, node, is_holder)
            }));
        }
        contenders
    }
}

/// Whether the poison mark is that of this contender's section, which has yet to end.
fn is_running(contender: &Contender, mark: &Node) -> bool {
    let identity = contender.identity.as_bytes();
    (contender.is_holder && contender.mode == Mode::Exclusive)
        && (mark.stat.version == 0 && contender.token < mark.stat.czxid as u64)
        && (*identity == *mark.data || is_request(identity))
}
