//! The names of contenders. They are Curator's where Curator has one; see docs/format.md.

use std::fmt::Write;
use std::sync::Arc;

use uuid::Uuid;

use crate::session::Call;
use crate::wait::Limit;

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Lock,
    Read,
    Write,
    Permit,
    /// Waits on a condition variable with a stored value.
    Waiter,
    /// Waits on a condition variable with a local value.
    LocalWaiter,
    /// Older releases make these. It contends for nothing.
    Witness,
    /// Says what a holder's thread is waiting for. It contends for nothing.
    Note,
    /// Waits at a barrier for this many parties.
    Party(usize),
}

/// What a node's name tells others of its call. It is the second group of a UUID of version 8, which is
/// the version for one's own layout.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::recipe) struct Terms {
    /// It may give up by itself.
    pub has_deadline: bool,
    /// How many permits it wants, in a semaphore's queue.
    pub permits: u16,
}

const HAS_DEADLINE: u16 = 0x8000;

impl Terms {
    pub(in crate::recipe) fn of(call: &Call<'_>) -> Terms {
        Terms {
            has_deadline: call.limit() != Limit::None,
            permits: 0,
        }
    }
}

/// The subdirectories of a semaphore: its queue, and its permits.
pub(in crate::recipe) const QUEUE: &str = "locks";
pub(in crate::recipe) const LEASES: &str = "leases";

const PREFIX: &str = "_c_";
const MARKERS: [(Role, &str); 8] = [
    (Role::Lock, "-lock-"),
    (Role::Read, "-__READ__"),
    (Role::Write, "-__WRIT__"),
    (Role::Permit, "-lease-"),
    (Role::Waiter, "-wait-"),
    (Role::LocalWaiter, "-local-"),
    (Role::Witness, "-witness-"),
    (Role::Note, "-waits-"),
];
/// What counts without Curator's prefix too: to overlook a holder would be to enter beside it.
const FOREIGN_MARKERS: [(Role, &str); 5] = [
    (Role::Lock, "-lock-"),
    (Role::Read, "__READ__"),
    (Role::Write, "__WRIT__"),
    (Role::Lock, "__lock__"),
    (Role::Read, "__rlock__"),
];
const PARTY: &str = "-party";

impl Role {
    /// A name that lacks only its sequence. The UUID finds the node if the create's reply is lost.
    /// Its first group is the client's `tag`.
    pub(in crate::recipe) fn fresh_prefix(self, tag: u32, terms: Terms) -> Arc<str> {
        let random = Uuid::new_v4();
        let (_, _, third, rest) = random.as_fields();
        let second = terms.permits | if terms.has_deadline { HAS_DEADLINE } else { 0 };
        let uuid = Uuid::from_fields(tag, second, third & 0x0fff | 0x8000, rest);
        let mut name = String::with_capacity(64);
        let _ = match self {
            Role::Party(parties) => write!(name, "{PREFIX}{uuid}{PARTY}{parties}-"),
            _ => {
                let marker = MARKERS.iter().find(|(role, _)| *role == self);
                write!(
                    name,
                    "{PREFIX}{uuid}{}",
                    marker.map_or("", |(_, marker)| marker)
                )
            }
        };
        name.into()
    }

    fn of_prefix(prefix: &str) -> Option<Role> {
        let find = |markers: &[(Role, &str)]| {
            markers
                .iter()
                .find(|(_, marker)| prefix.ends_with(marker))
                .map(|&(role, _)| role)
        };
        if !prefix.starts_with(PREFIX) {
            return find(&FOREIGN_MARKERS).or((prefix == "lock-").then_some(Role::Lock));
        }
        find(&MARKERS).or_else(|| {
            let (_, parties) = prefix.strip_suffix('-')?.rsplit_once(PARTY)?;
            parties.parse().ok().map(Role::Party)
        })
    }

    pub(in crate::recipe) fn is_lock(self) -> bool {
        matches!(self, Role::Lock | Role::Read | Role::Write)
    }

    /// Whether a contender in this role must wait for an earlier one in the other.
    pub(in crate::recipe) fn conflicts_with(self, other: Role) -> bool {
        other.is_lock() && (self, other) != (Role::Read, Role::Read)
    }
}

/// The role and sequence of a contender, or `None` for any other child.
pub(in crate::recipe) fn parse(name: &str) -> Option<(Role, i32)> {
    let prefix = prefix(name);
    let sequence = Some(&name[prefix.len()..]).filter(|sequence| sequence.len() >= 10)?;
    Some((Role::of_prefix(prefix)?, sequence.parse().ok()?))
}

/// A contender's name without its sequence, or a prefix as it is. It ends in its marker.
pub(in crate::recipe) fn prefix(name: &str) -> &str {
    let head = name.trim_end_matches(|c: char| c.is_ascii_digit());
    // Past its overflow, the sequence can be negative.
    head.strip_suffix('-')
        .filter(|head| head.ends_with(['-', '_']))
        .unwrap_or(head)
}

/// Whether the name holds a UUID of Curator's kind, so that no later node can have it again.
pub(in crate::recipe) fn is_unique(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Whether a contender is likely to be the tagged client's.
pub(in crate::recipe) fn has_tag(name: &str, tag: u32) -> bool {
    name.strip_prefix(PREFIX)
        .and_then(|rest| u32::from_str_radix(rest.get(..8)?, 16).ok())
        == Some(tag)
}

/// `None` for the node of an older release, or of another library.
pub(in crate::recipe) fn terms(name: &str) -> Option<Terms> {
    let uuid = name.strip_prefix(PREFIX)?;
    let second = u16::from_str_radix(uuid.get(9..13)?, 16).ok()?;
    (uuid.get(13..15)? == "-8").then_some(Terms {
        has_deadline: second & HAS_DEADLINE != 0,
        permits: second & !HAS_DEADLINE,
    })
}

/// The last segment of `path`.
pub(in crate::recipe) fn of_path(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Whether the directory's counter had run out, so that this number says nothing about order.
pub(in crate::recipe) fn is_exhausted(sequence: i32) -> bool {
    !(0..i32::MAX).contains(&sequence)
}

/// A contender's place in its queue.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::recipe) struct Entry {
    pub name: Arc<str>,
    pub role: Role,
    /// Lower is earlier. Only a downgraded writer's two nodes share one.
    pub rank: i128,
}

impl Entry {
    /// `None` for a child that is no contender. Nodes made after the sequence ran out come after
    /// all others, in the order of the transactions that made them, which `czxid` must then give.
    pub(in crate::recipe) fn parse(
        name: &Arc<str>,
        czxid: impl FnOnce() -> Option<i64>,
    ) -> Option<Entry> {
        let (role, sequence) =
            parse(name).filter(|(role, _)| !matches!(role, Role::Witness | Role::Note))?;
        let rank = if is_exhausted(sequence) {
            i128::from(i32::MAX) + i128::from(czxid()?)
        } else {
            i128::from(sequence)
        };
        let name = name.clone();
        Some(Entry { name, role, rank })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMS: Terms = Terms {
        has_deadline: true,
        permits: 1000,
    };

    #[test]
    fn every_name_that_the_server_can_give_reads_back() {
        for role in MARKERS
            .map(|(role, _)| role)
            .into_iter()
            .chain([Role::Party(12)])
        {
            for sequence in [0, 7, i32::MAX, i32::MIN, -1] {
                let name = format!("{}{sequence:010}", role.fresh_prefix(0xab, TERMS));
                assert_eq!(terms(&name), Some(TERMS));
                assert!(has_tag(&name, 0xab) && !has_tag(&name, 0xac));
                assert_eq!(parse(&name), Some((role, sequence)), "{name}");
                assert!(
                    crate::path::clean(&format!("/{name}"), true).is_err(),
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn foreign_names_are_contenders_and_other_children_are_not() {
        assert_eq!(parse("9f__lock__0000000003"), Some((Role::Lock, 3)));
        assert_eq!(parse("9f__rlock__0000000004"), Some((Role::Read, 4)));
        assert_eq!(parse("job-lock-0000000001"), Some((Role::Lock, 1)));
        assert_eq!(parse("lock-0000000002"), Some((Role::Lock, 2)));
        assert_eq!(
            terms("_c_6ba7b810-9dad-41d1-80b4-00c04fd430c8-lock-0000000001"),
            None
        );
        for other in [
            "",
            "0",
            "_value",
            "locks",
            "é",
            "_c_x-lock-",
            "_c_x-lock-12",
            "block-0000000001",
        ] {
            assert_eq!(parse(other), None, "{other}");
        }
    }
}
