//! The members of an ensemble, as it lists them in `/zookeeper/config`:
//!
//! ```text
//! server.1=zk1:2888:3888:participant;0.0.0.0:2181
//! server.2=zk2:2888:3888:observer
//! version=300000a2f
//! ```
//!
//! Before the semicolon is where the other servers reach a member, and after it is where clients
//! do. A member whose `clientPort` is in its static file has no such part.

use std::net::IpAddr;

use super::hosts::{Host, MAX_HOSTS, parse_host};

/// It lies outside any chroot.
pub(crate) const MEMBERSHIP_PATH: &str = "/zookeeper/config";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Membership {
    /// The zxid of the reconfiguration that made this list, or 0 if the node gives none.
    pub(super) version: i64,
    /// Where the members take clients, without TLS.
    pub(super) hosts: Vec<Host>,
    /// Each member's whole line, sorted.
    members: Vec<String>,
}

impl Membership {
    /// `None` if `data` lists no member, as on a standalone server.
    pub(crate) fn parse(data: &[u8]) -> Option<Membership> {
        let lines = str::from_utf8(data).ok()?.lines().map(str::trim);
        let version = lines.clone().find_map(|it| it.strip_prefix("version="));
        let version = version.and_then(|hex| i64::from_str_radix(hex, 16).ok());
        let members = lines.filter(|line| line.starts_with("server."));
        let mut members: Vec<String> = members.map(String::from).collect();
        if members.is_empty() {
            return None;
        }
        members.sort();
        let mut hosts = Vec::new();
        for host in members.iter().filter_map(|it| client_hosts(it)).flatten() {
            if hosts.len() < MAX_HOSTS && !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        Some(Membership {
            version: version.unwrap_or(0),
            hosts,
            members,
        })
    }

    /// Whether a server that shows this same list can be taken for one of this ensemble.
    ///
    /// Until its first reconfiguration, an ensemble's version is 0 or the start of a leader's
    /// term. All the ensembles that were set up from one template then show the same list.
    pub(super) fn is_distinctive(&self) -> bool {
        let count_within_term = self.version & 0xffff_ffff;
        self.version > 0 && count_within_term != 0
    }
}

/// `None` if the line has no usable client part.
fn client_hosts(line: &str) -> Option<Vec<Host>> {
    let mut parts = line.split_once('=')?.1.split(';').map(str::trim);
    let (for_servers, for_clients) = (parts.next()?, parts.next()?);
    let (name, port) = for_clients
        .rsplit_once(':')
        .unwrap_or(("0.0.0.0", for_clients));
    let at_client_port = |name: &str| parse_host(&format!("{name}:{port}")).ok();
    let host = at_client_port(name)?;
    if !is_wildcard(&host) {
        return Some(vec![host]);
    }
    // The member listens on all its addresses, and may have several for the other servers.
    let names = for_servers.split('|').filter_map(leading_name);
    let hosts = names.filter_map(at_client_port);
    Some(hosts.filter(|host| !is_wildcard(host)).collect())
}

/// The name in `name:2888:3888`, with its brackets if it is an IPv6 address.
fn leading_name(address: &str) -> Option<&str> {
    match address.find(']') {
        Some(end) => Some(&address[..=end]),
        None => address.split(':').next(),
    }
}

fn is_wildcard(host: &Host) -> bool {
    let ip = host.name.parse::<IpAddr>();
    ip.is_ok_and(|ip| ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Membership {
        Membership::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn a_member_is_dialled_where_it_takes_clients_or_not_at_all() {
        for (member, expected) in [
            ("a:1:2:participant;b:3", "b:3"),
            ("a:1:2:observer;[::1]:3", "[::1]:3"),
            ("a:1:2:participant;0.0.0.0:3", "a:3"),
            ("a:1:2;3", "a:3"),
            ("[::1]:1:2:participant;[0:0:0:0:0:0:0:0]:3", "[::1]:3"),
            ("a:1:2|b:1:2|a:4:5:participant;0.0.0.0:3", "a:3,b:3"),
            ("a:1:2:participant;b:3;b:4", "b:3"),
            ("a:1:2:participant;;b:4", ""),
            ("a:1:2:participant", ""),
            ("0.0.0.0:1:2:participant;0.0.0.0:3", ""),
            ("a:1:2;b:0", ""),
            ("a:1:2;b:65536", ""),
            ("a:1:2;b", ""),
            ("é];3", ""),
        ] {
            let hosts = parse(&format!("server.1={member}\nversion=1")).hosts;
            let hosts: Vec<_> = hosts.iter().map(Host::to_string).collect();
            assert_eq!(hosts.join(","), expected, "{member}");
        }
    }

    #[test]
    fn a_node_without_members_is_no_list() {
        for data in [&b""[..], b"version=100000000", b"server.1=\xff"] {
            assert_eq!(Membership::parse(data), None);
        }
    }

    #[test]
    fn a_long_list_is_cut_short() {
        let lines = (0..1000).map(|id| format!("server.{id}=zk{id}:1:2;3\n"));
        assert_eq!(parse(&String::from_iter(lines)).hosts.len(), MAX_HOSTS);
    }

    #[test]
    fn lists_are_equal_in_any_order_but_only_in_one_version() {
        let list = parse("server.1=a:1:2;3\nserver.2=b:1:2\nversion=a");
        assert_eq!(list, parse("server.2=b:1:2\nserver.1=a:1:2;3\nversion=a"));
        assert_ne!(list, parse("server.1=a:1:2;3\nserver.2=b:1:2\nversion=b"));
        assert_ne!(list, parse("server.1=a:1:2;3\nserver.2=c:1:2\nversion=a"));
    }

    #[test]
    fn only_a_reconfiguration_makes_a_list_distinctive() {
        let of = |version| parse(&format!("server.1=a:1:2;3\nversion={version}"));
        assert!(of("10000002a").is_distinctive());
        for version in ["0", "100000000", "700000000", "-1", "soon"] {
            assert!(!of(version).is_distinctive(), "{version}");
        }
    }
}
