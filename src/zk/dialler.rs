//! Which address to try next, and when. These are decisions only: the driver acts on them.
//!
//! A round tries every known address once, and a pause follows a round that fails.
//!
//! Where servers come and go, a name's old address may belong to another ensemble by now. Resuming
//! a session there is harmless, as that ensemble does not know it. But a new session there would
//! put this client's locks where no other client sees them. So an address is *confirmed* only just
//! after a look-up has given it or its server has closed our session, and a new session needs a
//! confirmed one.
//!
//! A server hangs up on a client that has seen more than it has. It may be a deposed leader, which
//! would wrongly call our session expired, so all the others are tried first. Or the ensemble has
//! lost its data, and our leases must end at once. So the round ends by asking each such server
//! again, without saying what we have seen.
//!
//! A client that follows reconfiguration also has *learned* names, from the ensemble's own list of
//! its members. Seen from here they may lead anywhere, so no look-up confirms them. One that is
//! needed for more than resuming is [vetted](super::vetting) first, when all else has been tried.
//! One whose server is behind is not asked again, as it is more likely of another ensemble.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::hosts::Host;
use super::membership::Membership;
use super::observer::Failure;
use crate::clock::Moment;
use crate::retry::Retry;

/// How long a look-up confirms its addresses, and how soon a round repeats one.
const FRESH: Duration = Duration::from_secs(1);
/// How long the addresses in hand wait for look-ups that are under way. Without this, all clients
/// would go to the name that resolves first, or to an address that is out of date.
const LOOKUP_PATIENCE: Duration = Duration::from_millis(50);
/// A connection that ends sooner than this counts as a failure, and is backed off.
const STABLE: Duration = Duration::from_secs(1);
/// How long an address that has failed its vetting is spared the next, which costs it a session.
const DISTRUST: Duration = Duration::from_secs(60);

pub(super) struct Dialler {
    names: Vec<Name>,
    /// No id is used twice, as the look-up of a name may outlast the name.
    next_id: usize,
    /// The list that the learned names are from.
    membership: Option<Membership>,
    round: Round,
    pauses: u32,
    retry: Retry,
    /// The state of a generator of random numbers.
    random: u64,
}

#[derive(Clone, Copy)]
enum Round {
    /// It has made this many tries.
    Running(u32),
    /// Nothing is tried until then.
    BacksOff(Moment),
    /// The next round starts then. An address that is new meanwhile is tried at once.
    Pauses(Moment),
}

/// One entry of the connect string, or a learned one.
struct Name {
    id: usize,
    host: Host,
    is_learned: bool,
    addresses: Vec<Address>,
    lookup: Lookup,
    error: Option<io::Error>,
}

enum Lookup {
    /// The name is an IP address.
    Needless,
    Due,
    Since(Moment),
    Answered(Moment),
    Failed(Moment),
}

struct Address {
    socket: SocketAddr,
    is_tried: bool,
    /// Its server has said that the session has expired, and was not believed for want of a look-up.
    is_doubted: bool,
    /// Its server has just answered and is to be asked again, so it goes before all others.
    is_urgent: bool,
    /// Its server has hung up in this round, on hearing what we have seen.
    may_be_behind: bool,
    failed_at: Option<Moment>,
    /// When its server last closed a session of ours, or passed its vetting.
    confirmed_at: Option<Moment>,
    /// It is a learned one, and its server has just refused the session.
    needs_vetting: bool,
    /// When its server last failed its vetting.
    distrusted_at: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Target {
    /// The id of its name.
    pub name: usize,
    pub address: SocketAddr,
    pub is_confirmed: bool,
    /// The handshake is not to say what we have seen.
    pub may_be_behind: bool,
    /// The connection is only to find out whether the server is of our ensemble.
    pub is_for_vetting: bool,
}

#[derive(Debug)]
pub(super) enum Next {
    /// Look up the name with this id, and tell [`Dialler::resolved`].
    LookUp(usize, Host),
    Try(Target),
    RoundFailed(Failure),
    /// Ask again then, or when a look-up has been answered.
    WaitUntil(Moment),
}

impl Address {
    fn new(socket: SocketAddr) -> Address {
        Address {
            socket,
            is_tried: false,
            is_doubted: false,
            is_urgent: false,
            may_be_behind: false,
            failed_at: None,
            confirmed_at: None,
            needs_vetting: false,
            distrusted_at: None,
        }
    }

    fn ask_again_at_once(&mut self) {
        (self.is_doubted, self.is_tried, self.is_urgent) = (false, false, true);
    }
}

impl Name {
    fn new(id: usize, host: &Host, is_learned: bool) -> Name {
        let ip = host.name.parse::<IpAddr>().ok();
        Name {
            id,
            host: host.clone(),
            is_learned,
            addresses: Vec::from_iter(ip.map(|ip| Address::new((ip, host.port).into()))),
            lookup: ip.map_or(Lookup::Due, |_| Lookup::Needless),
            error: None,
        }
    }

    fn is_confirmed(&self, now: Moment) -> bool {
        match self.lookup {
            _ if self.is_learned => false,
            Lookup::Needless => true,
            Lookup::Answered(at) => now < at + FRESH,
            _ => false,
        }
    }

    fn needs_lookup(&self, now: Moment) -> bool {
        match self.lookup {
            Lookup::Due => true,
            Lookup::Answered(at) | Lookup::Failed(at) => {
                at + FRESH <= now && self.addresses.iter().any(|address| !address.is_tried)
            }
            _ => false,
        }
    }
}

impl Dialler {
    pub(super) fn new(hosts: &[Host], retry: Retry, seed: u64) -> Dialler {
        let given = |(id, host)| Name::new(id, host, false);
        Dialler {
            names: hosts.iter().enumerate().map(given).collect(),
            next_id: hosts.len(),
            membership: None,
            round: Round::Running(0),
            pauses: 0,
            retry,
            random: seed | 1,
        }
    }

    /// Replaces the learned names. Those of the connect string always stay.
    pub(super) fn learn(&mut self, membership: Membership) {
        let hosts = &membership.hosts;
        self.names
            .retain(|name| !name.is_learned || hosts.contains(&name.host));
        for host in hosts {
            if self.names.iter().all(|name| name.host != *host) {
                self.names.push(Name::new(self.next_id, host, true));
                self.next_id += 1;
            }
        }
        // The list has just been read, so a server that failed against an older one may pass now.
        for address in self.names.iter_mut().flat_map(|name| &mut name.addresses) {
            address.distrusted_at = None;
        }
        self.membership = Some(membership);
    }

    pub(super) fn membership(&self) -> Option<&Membership> {
        self.membership.as_ref()
    }

    pub(super) fn host(&self, target: Target) -> Option<&Host> {
        self.name(target).map(|name| &name.host)
    }

    /// How many servers there are to try, as far as is known.
    pub(super) fn servers(&self) -> u32 {
        let count = |name: &Name| name.addresses.len().max(1) as u32;
        self.names.iter().map(count).sum()
    }

    /// `longest_pause` caps the pause that follows a failed round.
    pub(super) fn next(&mut self, now: Moment, resumes: bool, longest_pause: Duration) -> Next {
        match self.round {
            Round::BacksOff(end) if now < end => return Next::WaitUntil(end),
            Round::BacksOff(end) | Round::Pauses(end) if end <= now => self.begin_round(),
            _ => {}
        }
        if let Some(name) = self.names.iter_mut().find(|name| name.needs_lookup(now)) {
            name.lookup = Lookup::Since(now);
            return Next::LookUp(name.id, name.host.clone());
        }
        if let Some(end) = self.awaits_lookups(now, LOOKUP_PATIENCE) {
            return Next::WaitUntil(end);
        }
        let tries = match self.round {
            Round::Running(tries) => tries,
            _ => 0,
        };
        // A name that gives other addresses each time would keep a round going for ever.
        if tries <= 3 * self.servers()
            && let Some(target) = self.choose(now, resumes)
        {
            self.round = Round::Running(tries + 1);
            return Next::Try(target);
        }
        if let Round::Pauses(end) = self.round {
            return Next::WaitUntil(end);
        }
        self.round = Round::Pauses(now + self.pause(longest_pause));
        Next::RoundFailed(self.failure())
    }

    fn begin_round(&mut self) {
        self.round = Round::Running(0);
        for name in &mut self.names {
            name.error.take_if(|error| is_denial(error));
            for address in &mut name.addresses {
                address.is_tried = false;
                address.needs_vetting = false;
                // One that has refused the session has only to be confirmed.
                address.may_be_behind &= address.is_doubted || address.is_urgent;
            }
            if matches!(name.lookup, Lookup::Answered(_) | Lookup::Failed(_)) {
                name.lookup = Lookup::Due;
            }
        }
    }

    fn awaits_lookups(&self, now: Moment, patience: Duration) -> Option<Moment> {
        let end = |name: &Name| match name.lookup {
            Lookup::Since(start) => Some(start + patience).filter(|&end| now < end),
            _ => None,
        };
        self.names.iter().filter_map(end).max()
    }

    /// An urgent address goes first. One that may be behind goes last but for those to be vetted.
    /// Otherwise this prefers one that the ensemble lists, then the one whose last failure is
    /// longest ago, then a confirmed one, and then picks at random, which spreads clients over the
    /// servers.
    fn choose(&mut self, now: Moment, resumes: bool) -> Option<Target> {
        let mut candidates = Vec::new();
        let membership = self.membership.as_ref();
        let can_vet = membership.is_some_and(Membership::is_distinctive);
        for name in &mut self.names {
            let is_listed = membership.is_some_and(|it| it.hosts.contains(&name.host));
            let is_looked_up = name.is_confirmed(now);
            for address in name.addresses.iter_mut().filter(|it| !it.is_tried) {
                let is_confirmed =
                    is_looked_up || address.confirmed_at.is_some_and(|at| now < at + FRESH);
                let is_for_vetting = !is_confirmed && (!resumes || address.needs_vetting);
                let is_distrusted = address.distrusted_at.is_some_and(|at| now < at + DISTRUST);
                if is_for_vetting && (!name.is_learned || !can_vet || is_distrusted) {
                    continue;
                }
                let target = Target {
                    name: name.id,
                    address: address.socket,
                    is_confirmed,
                    may_be_behind: address.may_be_behind,
                    is_for_vetting,
                };
                let order = (
                    !address.is_urgent,
                    is_for_vetting,
                    address.may_be_behind,
                    !is_listed,
                    address.failed_at,
                    !is_confirmed,
                    xorshift(&mut self.random),
                );
                candidates.push((order, target, address));
            }
        }
        let (_, target, address) = candidates.into_iter().min_by_key(|it| it.0)?;
        (address.is_tried, address.is_urgent) = (true, false);
        address.needs_vetting = false;
        Some(target)
    }

    /// A name that stops resolving keeps the addresses that it had, unconfirmed. Returns whether a
    /// [doubted](Self::doubt) address has been confirmed. It is then next, and had better not wait.
    pub(super) fn resolved(
        &mut self,
        id: usize,
        found: io::Result<Vec<SocketAddr>>,
        now: Moment,
    ) -> bool {
        let Some(name) = self.names.iter_mut().find(|name| name.id == id) else {
            return false;
        };
        let mut is_urgent = false;
        match found {
            Ok(found) => {
                name.lookup = Lookup::Answered(now);
                name.addresses.retain(|known| found.contains(&known.socket));
                for address in name.addresses.iter_mut().filter(|it| it.is_doubted) {
                    address.ask_again_at_once();
                    is_urgent = true;
                }
                for socket in found {
                    if name.addresses.iter().all(|known| known.socket != socket) {
                        name.addresses.push(Address::new(socket));
                    }
                }
            }
            Err(error) => {
                name.lookup = Lookup::Failed(now);
                let cause = format!("the name does not resolve: {error}");
                name.error = Some(io::Error::other(cause));
            }
        }
        is_urgent
    }

    /// An unconfirmed address has refused the session. It is asked again once it is confirmed.
    pub(super) fn doubt(&mut self, target: Target, now: Moment) {
        if self.name(target).is_some_and(|name| name.is_confirmed(now)) {
            self.try_again(target);
        } else if self.is_learned(target) {
            if let Some(address) = self.address(target) {
                (address.needs_vetting, address.is_tried) = (true, false);
            }
        } else if let Some(address) = self.address(target) {
            address.is_doubted = true;
        }
    }

    /// A connection did not get as far as serving requests.
    pub(super) fn failed(&mut self, target: Target, error: io::Error, now: Moment) {
        if let Some(address) = self.address(target) {
            address.failed_at = Some(now);
        }
        let Some(name) = self.names.iter_mut().find(|name| name.id == target.name) else {
            return;
        };
        let known = &mut name.error;
        // Of a name's several addresses, the one that refused a certificate has the most to say.
        if !known.as_ref().is_some_and(is_denial) {
            *known = Some(error);
        }
    }

    /// The server there has failed its vetting.
    pub(super) fn distrust(&mut self, target: Target, error: io::Error, now: Moment) {
        self.failed(target, error, now);
        if let Some(address) = self.address(target) {
            address.distrusted_at = Some(now);
        }
    }

    /// The server hung up on hearing what we have seen. Unless its name is a learned one, it gets a
    /// second try in this round.
    pub(super) fn turned_away(&mut self, target: Target, error: io::Error, now: Moment) {
        self.failed(target, error, now);
        if !self.is_learned(target)
            && let Some(address) = self.address(target)
        {
            address.may_be_behind = true;
            address.is_tried = false;
        }
    }

    /// Whether a server that has [turned us away](Self::turned_away) has yet to be asked again.
    pub(super) fn has_second_try(&self) -> bool {
        let mut addresses = self.names.iter().flat_map(|name| &name.addresses);
        addresses.any(|address| address.may_be_behind && !address.is_tried)
    }

    /// The server there has just closed our session or passed its vetting, so it is of our ensemble.
    pub(super) fn confirm(&mut self, target: Target, now: Moment) {
        if let Some(address) = self.address(target) {
            address.confirmed_at = Some(now);
        }
    }

    /// A working connection has ended. One that keeps ending soon after it began is backed off.
    pub(super) fn lost(
        &mut self,
        target: Target,
        lasted: Duration,
        now: Moment,
        longest_pause: Duration,
    ) {
        if let Some(address) = self.address(target) {
            address.failed_at = Some(now);
        }
        for name in &mut self.names {
            name.error = None;
            name.addresses
                .iter_mut()
                .for_each(|it| it.is_doubted = false);
        }
        let pause = if lasted > STABLE || self.pauses == 0 {
            self.pauses = u32::from(lasted <= STABLE);
            Duration::ZERO
        } else {
            self.pause(longest_pause)
        };
        self.round = Round::BacksOff(now + pause);
    }

    /// The server there works, but has ended or refused the session, so it is worth another try.
    pub(super) fn try_again(&mut self, target: Target) {
        if let Some(address) = self.address(target) {
            address.ask_again_at_once();
        }
    }

    /// Tries nothing before `end`.
    pub(super) fn stay_away(&mut self, end: Moment) {
        self.round = Round::BacksOff(end);
    }

    /// Whether the target's name still has its address.
    pub(super) fn knows(&self, target: Target) -> bool {
        let mut addresses = self.name(target).into_iter().flat_map(|it| &it.addresses);
        addresses.any(|it| it.socket == target.address)
    }

    fn name(&self, target: Target) -> Option<&Name> {
        self.names.iter().find(|name| name.id == target.name)
    }

    fn is_learned(&self, target: Target) -> bool {
        self.name(target).is_some_and(|name| name.is_learned)
    }

    fn address(&mut self, target: Target) -> Option<&mut Address> {
        let name = self.names.iter_mut().find(|name| name.id == target.name)?;
        let mut addresses = name.addresses.iter_mut();
        addresses.find(|address| address.socket == target.address)
    }

    fn pause(&mut self, longest: Duration) -> Duration {
        // The jitter keeps a fleet from returning in step.
        let jitter = 0.75 + (xorshift(&mut self.random) % 1000) as f64 / 2000.0;
        let pause = self.retry.pause(self.pauses).mul_f64(jitter);
        self.pauses = self.pauses.saturating_add(1);
        pause.min(longest)
    }

    fn failure(&self) -> Failure {
        let describe = |name: &Name| match &name.error {
            Some(error) => format!("{}: {error}", name.host),
            None => format!("{}: the name is still being looked up", name.host),
        };
        let is_worth_telling = |name: &&Name| !name.is_learned || name.error.is_some();
        let told = self.names.iter().filter(is_worth_telling);
        // What another ensemble thinks of our credentials must not fail a call.
        let given = || self.names.iter().filter(|name| !name.is_learned);
        let errors = || given().map(|name| name.error.as_ref());
        Failure {
            cause: Vec::from_iter(told.map(describe)).join("; "),
            denied: errors().all(|error| error.is_some()) && errors().flatten().any(is_denial),
        }
    }
}

/// Whether credentials were refused. The kernel uses the same kind for a firewall's rule.
fn is_denial(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}

/// Random enough to spread clients, and the same for the same seed.
fn xorshift(state: &mut u64) -> u64 {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    *state
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_was_tried_before_a_slow_look_up_is_tried_again_confirmed() {
        let (name, port) = ("zk".into(), 2181);
        let mut dialler = Dialler::new(&[Host { name, port }], Retry::default(), 1);
        let (address, at) = (
            SocketAddr::from(([127, 0, 0, 1], port)),
            Duration::from_millis,
        );
        let next = |dialler: &mut Dialler, now| dialler.next(at(now), true, Duration::MAX);
        let target = |next| match next {
            Next::Try(target) => target,
            other => panic!("{other:?}"),
        };
        assert!(matches!(next(&mut dialler, 0), Next::LookUp(0, _)));
        dialler.resolved(0, Ok(vec![address]), at(1));
        let first = target(next(&mut dialler, 1));
        dialler.lost(first, at(5000), at(5000), Duration::MAX);

        assert!(matches!(next(&mut dialler, 5000), Next::LookUp(0, _)));
        let early = target(next(&mut dialler, 5060));
        assert!(!early.is_confirmed);
        dialler.doubt(early, at(5061));
        dialler.failed(early, io::Error::other("refused"), at(5061));
        assert!(matches!(next(&mut dialler, 5061), Next::RoundFailed(_)));
        dialler.resolved(0, Ok(vec![address]), at(5100));
        assert!(target(next(&mut dialler, 5100)).is_confirmed);
    }

    /// Each try of one round in which nothing answers: its port, and whether it is for vetting.
    fn round(lists: &[&str], resumes: bool) -> Vec<(u16, bool)> {
        let (name, port) = ("127.0.0.1".into(), 1);
        let mut dialler = Dialler::new(&[Host { name, port }], Retry::default(), 1);
        for list in lists {
            dialler.learn(Membership::parse(list.as_bytes()).unwrap());
        }
        let mut tries = Vec::new();
        while let Next::Try(target) = dialler.next(Moment::ZERO, resumes, Duration::MAX) {
            assert_eq!(target.is_confirmed, target.address.port() == port);
            tries.push((target.address.port(), target.is_for_vetting));
        }
        tries
    }

    #[test]
    fn a_list_replaces_the_learned_names_and_never_the_connect_string() {
        let first = "server.1=127.0.0.1:8:9;1\nserver.2=127.0.0.1:8:9;2\nversion=100000001";
        let second = "server.3=127.0.0.1:8:9;3\nversion=100000002";
        assert_eq!(round(&[first], true).len(), 2);
        assert_eq!(round(&[first, second], true), [(3, false), (1, false)]);
        assert_eq!(round(&[first, second], false), [(1, false), (3, true)]);
    }

    #[test]
    fn a_list_that_any_ensemble_could_show_is_only_good_for_resuming() {
        let list = "server.2=127.0.0.1:8:9;2\nversion=100000000";
        assert_eq!(round(&[list], true), [(2, false), (1, false)]);
        assert_eq!(round(&[list], false), [(1, false)]);
    }
}
