//! The connect string.

use std::fmt;
use std::net::Ipv6Addr;

use crate::error::{Error, Result};
use crate::path;

const DEFAULT_PORT: u16 = 2181;
pub(super) const MAX_HOSTS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Host {
    /// A DNS name or an IP address, without brackets.
    pub name: String,
    pub port: u16,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]:{}", self.name, self.port)
        } else {
            write!(f, "{}:{}", self.name, self.port)
        }
    }
}

/// The hosts, and the chroot or an empty string.
pub(crate) fn parse_connect_string(servers: &str) -> Result<(Vec<Host>, String)> {
    let invalid = |flaw: &str| {
        Error::invalid(format_args!(
            "invalid connect string: {flaw}; write it like \"zk1:2181,zk2:2181/chroot\""
        ))
    };
    if servers.contains("://") {
        return Err(invalid("it takes no URL scheme"));
    }
    let (list, chroot) = servers.split_at(servers.find('/').unwrap_or(servers.len()));
    // A password may stand before an '@' or in a URL's query, and must not be quoted.
    let no_credentials = || invalid("it takes no credentials, which go in digest_auth");
    let after_at_sign = chroot.split_once('@').map(|(_, rest)| rest);
    if list.contains('@') || after_at_sign.is_some_and(|rest| rest.contains(':')) {
        return Err(no_credentials());
    }
    let refuse = |entry: &str, flaw| match entry.split_inclusive(['?', ';', '&']).next() {
        Some(start) if after_at_sign.is_none() => invalid(&format!("{start:.300?} {flaw}")),
        _ => no_credentials(),
    };
    let entries = list
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty());
    let hosts = entries
        .map(|entry| parse_host(entry).map_err(|flaw| refuse(entry, flaw)))
        .collect::<Result<Vec<_>>>()?;
    if hosts.is_empty() {
        return Err(invalid("the list of servers is empty"));
    }
    if hosts.len() > MAX_HOSTS {
        return Err(invalid(&format!("it names more than {MAX_HOSTS} servers")));
    }
    if chroot
        .split_once(',')
        .is_some_and(|(_, rest)| rest.contains([':', '/']))
    {
        return Err(invalid("the chroot comes once, after the last server"));
    }
    if let Some(stray) = stray_character(chroot.trim_end().trim_end_matches('/')) {
        return Err(invalid(&format!(
            "the chroot has a stray {stray:?}, with which it would name other locks than without"
        )));
    }
    let chroot = match chroot.trim_end().trim_end_matches('/') {
        "" => "",
        chroot => path::clean(chroot, true).map_err(|error| {
            Error::invalid(format_args!("bad chroot in the connect string: {error}"))
        })?,
    };
    Ok((hosts, chroot.into()))
}

/// Finds what is likely to have been pasted along with a chroot: a list's separator, a quote, a
/// URL's query, a comment, an unexpanded variable, a sentence's full stop, or something invisible.
///
/// ZooKeeper allows all of these in a path, so a client that has one would lock in a tree of its
/// own. Dropping it silently would be no safer, as older processes may be using that tree.
fn stray_character(chroot: &str) -> Option<char> {
    let is_stray = |(at, c): &(usize, char)| {
        let (before, after) = (&chroot[..*at], &chroot[at + c.len_utf8()..]);
        match c {
            // One between words is meant, unless another server with the same chroot follows it.
            ' ' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
                    || after
                        .split(' ')
                        .any(|word| word.find('/').is_some_and(|at| word[at..] == *before))
            }
            // A Windows variable. A name of two letters is more likely percent-encoding.
            '%' => after.split_once('%').is_some_and(|(name, _)| {
                name.len() > 2 && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
            }),
            ':' => after.is_empty() || after.starts_with(|c: char| c.is_ascii_digit()),
            '.' | '!' => after.chars().all(|c| c == '.') && !before.ends_with(['/', '.']),
            // These shape the letters of some scripts and emoji, and are invisible after ASCII.
            '\u{200c}' | '\u{200d}' | '\u{fe0f}' => before.ends_with(|c: char| c.is_ascii()),
            // Typographic quotes, full-width separators and characters without a width.
            '«' | '»' | '，' | '；' | '、' | '。' | '\u{ad}' | '\u{feff}' => true,
            '\u{2000}'..='\u{200b}' | '\u{200e}'..='\u{206f}' => true,
            _ => c.is_whitespace() || ",;?#&|\"'`\\<>()[]{}$".contains(*c),
        }
    };
    chroot.char_indices().find(is_stray).map(|(_, c)| c)
}

pub(super) fn parse_host(entry: &str) -> Result<Host, &'static str> {
    let (name, port) = if let Some(rest) = entry.strip_prefix('[') {
        let (address, rest) = rest.split_once(']').ok_or("lacks its closing bracket")?;
        address
            .parse::<Ipv6Addr>()
            .map_err(|_| "is not an IPv6 address")?;
        match rest.trim() {
            "" => (address, None),
            rest => (
                address,
                Some(
                    rest.strip_prefix(':')
                        .ok_or("needs a colon before its port")?,
                ),
            ),
        }
    } else {
        if entry.matches(':').count() > 1 {
            return Err("has several colons: put commas between servers and [] around IPv6");
        }
        let (name, port) = entry
            .split_once(':')
            .map_or((entry, None), |(n, p)| (n.trim(), Some(p)));
        let allowed = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
        if !name.chars().all(allowed)
            || name.chars().all(|c| c.is_ascii_digit())
            || name.len() > 255
        {
            return Err("has no valid host name");
        }
        (name, port)
    };
    let port = port.map_or(Some(DEFAULT_PORT), |port| port.trim().parse().ok());
    Ok(Host {
        name: name.into(),
        port: port
            .filter(|&port| port != 0)
            .ok_or("needs a port from 1 to 65535")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_default_ports_and_trailing_marks_read_as_the_clean_form() {
        let (hosts, chroot) = parse_connect_string(" a : 1, b ,[::1]:3, /x/é/ \n").unwrap();
        let hosts: Vec<_> = hosts.iter().map(Host::to_string).collect();
        assert_eq!(hosts, ["a:1", "b:2181", "[::1]:3"]);
        assert_eq!(chroot, "/x/é");
    }

    #[test]
    fn an_unusual_chroot_that_is_meant_stays_as_it_is() {
        for chroot in [
            "/my app/my-locks",
            "/v1.2/50%",
            "/caf%C3%A9",
            "/team@home",
            "/می\u{200c}رود",
        ] {
            assert_eq!(
                parse_connect_string(&format!("a{chroot}")).unwrap().1,
                chroot
            );
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_never_a_password() {
        for (servers, cause) in [
            (" , ", "empty"),
            ("a:0", "port"),
            ("a:1 b:2", "commas"),
            ("::1", "IPv6"),
            (":2181", "host name"),
            ("zk://a", "scheme"),
            ("a/x,b/x", "once"),
            ("a/x/../y", "chroot"),
            ("a/x,", "stray ','"),
            ("a/x,b", "stray ','"),
            ("a/x;", "stray ';'"),
            ("a/x\"", "stray"),
            ("a/x # prod", "stray ' '"),
            ("a/x?timeout=5", "stray '?'"),
            ("a/x:2181", "stray ':'"),
            ("a/x.", "stray '.'"),
            ("a/x\u{200b}", "stray"),
            ("a/${ENV}", "stray '$'"),
            ("a/%ENV%", "stray '%'"),
            ("a/x b/x", "stray ' '"),
            ("a/x...", "stray '.'"),
            ("a/x\u{200d}", "stray"),
            ("a:1?password=hunter2", "port"),
            ("me:hunter2/x@a", "digest_auth"),
            ("me:hunter2@a", "digest_auth"),
            ("me:hunter2/x@a:2181", "digest_auth"),
        ] {
            let message = parse_connect_string(servers).unwrap_err().to_string();
            assert!(message.contains(cause), "{servers}: {message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
