//! The semaphore: one node in `leases` for each permit that is out, and a queue in `locks`.
//!
//! Safety rests on one rule, which Curator follows too: whoever creates permit nodes counts all of
//! them afterwards, and goes on only if there are not too many. The queue is for fairness. Only its
//! head waits for permits, so that can collect several without a rival collecting the rest.
//!
//! A newcomer need not join the queue if the free permits cover everyone in it too. The queue lets
//! in one at a time, so without that rule it would never empty again after a burst.

use std::sync::Arc;
use std::time::Duration;

use super::deadlock::{Detector, Place};
use super::hold::Grant;
use super::local::{LocalQueue, LocalQueues};
use super::queue::name::{self, LEASES, QUEUE, Role, Terms};
use super::queue::{Claim, NewNode, OwnedNode, Progress, naming_first, reach_front};
use crate::error::{ErrorKind, Result};
use crate::path::LockPath;
use crate::session::{Call, Watch};
use crate::zk::{Fault, Reply, Request, WatchKind};

const FULL: &str = "too few permits are free";
/// How long a single try that has seen free permits waits for others to pass through the queue,
/// beyond twenty round trips.
const PASSING_THROUGH: Duration = Duration::from_millis(300);

/// One client's way to a semaphore.
pub(crate) struct Semaphore {
    queue: Arc<LocalQueue>,
    leases: Arc<LocalQueue>,
    permits: usize,
}

struct Acquisition<'a> {
    call: &'a Call<'a>,
    /// For a place in the queue, and for a permit.
    place: Claim<'a>,
    permit: Claim<'a>,
    leases: &'a LockPath,
    permits: usize,
    wanted: usize,
}

/// The semaphore at one moment.
struct Survey {
    /// The permit nodes, ours included.
    taken: usize,
    queued: usize,
    /// The number of permits that `leases` records, if it records one, and its version.
    recorded: Option<(Option<usize>, i32)>,
}

impl Semaphore {
    pub(crate) fn new(queues: &LocalQueues, path: &LockPath, permits: usize) -> Semaphore {
        Semaphore {
            queue: queues.get(&path.subdirectory(QUEUE)),
            leases: queues.get(&path.subdirectory(LEASES)),
            permits,
        }
    }

    /// Takes `wanted` of the permits, all or none.
    pub(crate) fn acquire(
        &self,
        call: &Call<'_>,
        wanted: u16,
        identity: &Arc<[u8]>,
        detector: &Detector,
    ) -> Result<Grant> {
        let claim = |queue, role| Claim {
            queue,
            role,
            identity,
            detector,
        };
        let acquisition = Acquisition {
            call,
            place: claim(&self.queue, Role::Lock),
            permit: claim(&self.leases, Role::Permit),
            leases: &self.leases.path,
            permits: self.permits,
            wanted: wanted.into(),
        };
        let result = call.session.acquiring(|| acquisition.take());
        result.map_err(|error| naming_first(call, error, &self.leases.path))
    }
}

impl Acquisition<'_> {
    fn take(&self) -> Result<Grant> {
        let (call, leases) = (self.call, self.permit.queue);
        let mut has_collided = false;
        let expects_room = leases.known().was_free;
        if expects_room || self.looks_open()? {
            let (nodes, survey) = self.create_and_count()?;
            let may_keep = self.covers_queue(&survey, 0)? && self.may_keep(&survey)?;
            leases.known().was_free =
                may_keep && survey.taken + survey.queued + self.wanted <= self.permits;
            has_collided = !may_keep;
            if !may_keep {
                OwnedNode::withdraw(call, nodes)?;
            } else if let Some(grant) = Grant::begin(call, nodes, None, false)? {
                return Ok(grant);
            }
        }
        self.take_in_turn(has_collided)
    }

    /// Whether everyone in the queue could have its permits, if `more` were taken than in `survey`.
    fn covers_queue(&self, survey: &Survey, more: usize) -> Result<bool> {
        let Some(free) = self.permits.checked_sub(survey.taken + more) else {
            return Ok(false);
        };
        if survey.queued == 0 || survey.queued > free {
            return Ok(survey.queued == 0);
        }
        let list = Request::children(self.place.queue.path.full().clone());
        // Whoever has left the queue since the survey has made its permits, so they are counted again.
        let reads = [list, Request::exists(self.leases.full().clone())];
        let (names, leases) = self.call.retry(|epoch| {
            let [names, leases] = self.call.ask(epoch, reads.clone())?;
            Ok((names.names()?, leases.stat()?))
        })?;
        let taken = leases.map_or(0, |stat| stat.children()) + more;
        // An older release, or another library, does not say how many it wants.
        let wants = names
            .iter()
            .map(|name| Some(usize::from(name::terms(name)?.permits)));
        Ok(wants
            .sum::<Option<usize>>()
            .is_some_and(|wanted| taken + wanted <= self.permits))
    }

    /// Whether there is room without a wait. A wrong number of permits, or a try that cannot
    /// succeed, is refused here without a write.
    fn looks_open(&self) -> Result<bool> {
        let survey = self.survey()?;
        if survey.taken + self.wanted > self.permits {
            self.call.contend(FULL)?;
        }
        let is_ours = survey
            .recorded
            .is_none_or(|(it, _)| it.is_none_or(|it| it == self.permits));
        Ok(is_ours && self.covers_queue(&survey, self.wanted)?)
    }

    /// `has_collided` is whether an attempt without the queue has just failed.
    fn take_in_turn(&self, has_collided: bool) -> Result<Grant> {
        let call = self.call;
        loop {
            call.tolerate_rivals_for(PASSING_THROUGH + 20 * call.round_trip());
            let mut progress = Progress::default();
            let terms = Terms {
                permits: self.wanted as u16,
                ..Terms::of(call)
            };
            let head = reach_front(call, self.place, terms, false, &mut progress)?.node;
            // The others in that collision are taking their nodes back just now.
            call.tolerate_rivals_for(call.round_trip() * if has_collided { 4 } else { 0 });
            while self.await_room(&head)? {
                let (nodes, survey) = self.create_and_count()?;
                // Otherwise someone who had not yet seen the queue came between.
                if self.may_keep(&survey)? {
                    // While connected, nobody who hears of the permit finds its holder still queued.
                    OwnedNode::withdraw(call, vec![head])?;
                    match Grant::begin(call, nodes, None, false)? {
                        Some(grant) => return Ok(grant),
                        None => break,
                    }
                }
                OwnedNode::withdraw(call, nodes)?;
            }
        }
    }

    /// Waits, at the head of the queue, until there is room. False if `head` has lost its place.
    fn await_room(&self, head: &OwnedNode) -> Result<bool> {
        let (call, room) = (self.call, self.permits - self.wanted);
        let own = Watch::new(call, &head.watched.path, WatchKind::Node);
        let mut survey = self.survey()?;
        let mut watch = None;
        while survey.taken > room {
            call.contend(FULL)?;
            let watch = watch.insert(Watch::new(call, self.leases.full(), WatchKind::Children));
            let (taken, seen, epoch) = call.retry(|epoch| {
                let (request, seen) = watch.request(epoch);
                Ok((call.ask_one(epoch, request)?.names()?.len(), seen, epoch))
            })?;
            if epoch.session != head.session_number || own.is_gone() {
                return Ok(false);
            }
            if taken > room {
                let place = || Place::Node(head.name.clone());
                self.place.detector.await_rival(call, place, FULL, || {
                    (watch.has_changed(seen) || own.is_gone()).then_some(())
                })?;
            }
            survey = self.survey()?;
        }
        // An idle semaphore takes the number of permits that the head of its queue goes by.
        if survey.taken == 0 {
            self.record_permits(&survey)?;
        }
        Ok(!own.is_gone())
    }

    /// Creates the permit nodes and counts, in one round trip.
    fn create_and_count(&self) -> Result<(Vec<OwnedNode>, Survey)> {
        let nodes =
            (0..self.wanted).map(|_| NewNode::new(self.call, self.permit, Terms::of(self.call)));
        let (mut nodes, data) = (nodes.collect::<Result<Vec<_>>>()?, self.permits.to_string());
        let replies = NewNode::create_all(self.call, &mut nodes, data.as_bytes(), &self.reads())?;
        let nodes = nodes.into_iter().filter_map(NewNode::into_owned).collect();
        Ok((nodes, self.interpret(replies, self.wanted)?))
    }

    /// Whether the nodes that were created before `survey` are permits.
    fn may_keep(&self, survey: &Survey) -> Result<bool> {
        match survey.recorded {
            _ if survey.taken > self.permits => Ok(false),
            Some((Some(recorded), _)) => Ok(recorded == self.permits),
            Some((None, _)) => self.record_permits(survey).map(|()| true),
            // The directory has gone, and our nodes with it.
            None => Ok(false),
        }
    }

    /// Writes our number of permits into `leases`, unless it is there.
    fn record_permits(&self, survey: &Survey) -> Result<()> {
        let Some((_, version)) = survey.recorded.filter(|it| it.0 != Some(self.permits)) else {
            return Ok(());
        };
        let data = self.permits.to_string().into_bytes();
        let set = Request::set(self.leases.full().clone(), data, Some(version));
        self.call
            .retry(|epoch| match self.call.ask_one(epoch, set.clone())?.ok() {
                // Someone else has seen to it, or the directory is new.
                Ok(()) | Err(Fault::NoNode | Fault::BadVersion) => Ok(()),
                Err(fault) => Err(fault.into()),
            })
    }

    /// A node's `Stat` counts its children, so neither directory is listed.
    fn reads(&self) -> [Request; 2] {
        let (leases, queue) = (
            self.leases.full().clone(),
            self.place.queue.path.full().clone(),
        );
        [Request::get(leases), Request::exists(queue)]
    }

    fn survey(&self) -> Result<Survey> {
        // Without a sync, a server that lags could refuse a try a permit that has been returned.
        let sync = self.call.is_single_try().then_some(Request::Sync);
        let requests: Vec<_> = sync.into_iter().chain(self.reads()).collect();
        let mut replies = self
            .call
            .retry(|epoch| self.call.ask_all(epoch, requests.clone()))?;
        self.interpret(replies.split_off(requests.len() - 2), 0)
    }

    /// Fails if anyone but the holder of our `own` nodes goes by another number of permits.
    fn interpret(&self, mut replies: Vec<Reply>, own: usize) -> Result<Survey> {
        let refused = |fault: Fault| self.call.path.error(fault.kind(), fault);
        let queue = replies[1].stat().map_err(refused)?;
        let leases = replies.swap_remove(0).node().map_err(refused)?;
        let mut survey = Survey {
            taken: leases.as_ref().map_or(0, |node| node.stat.children()),
            queued: queue.map_or(0, |stat| stat.children()),
            recorded: None,
        };
        let Some(leases) = leases else {
            return Ok(survey);
        };
        let recorded = match str::from_utf8(&leases.data).map(str::parse::<usize>) {
            Ok(Ok(recorded)) if recorded != self.permits && survey.taken > own => {
                let permits = self.permits;
                let cause =
                    format_args!("the semaphore is in use with {recorded} permits, not {permits}");
                return Err(self.call.path.error(ErrorKind::InvalidInput, cause));
            }
            Ok(Ok(recorded)) => Some(recorded),
            _ if leases.data.is_empty() => None,
            _ => {
                let cause = "holds data that is not a semaphore's";
                return Err(self.leases.error(ErrorKind::InvalidData, cause));
            }
        };
        survey.recorded = Some((recorded, leases.stat.version));
        Ok(survey)
    }
}
