//! A client's settings from environment variables.

use std::env::{self, VarError};
use std::fmt::Display;
use std::fs;
use std::time::Duration;

use super::Client;
use super::builder::ClientBuilder;
use crate::acl::Acl;
use crate::error::{Error, Result};
use crate::retry::Retry;
use crate::zk;

impl ClientBuilder {
    /// The settings in the environment. Only `ZK_CONNECT` must be set, and an empty variable counts
    /// as unset. The builder's methods can change the result.
    ///
    /// | Variable | Sets |
    /// |---|---|
    /// | `ZK_CONNECT` | the [connect string](Client::builder) |
    /// | `ZK_SESSION_TIMEOUT`, `ZK_CONNECT_TIMEOUT` | [`session_timeout`](Self::session_timeout) and [`connection_timeout`](Self::connection_timeout): seconds, or with a unit, as in `500ms` |
    /// | `ZK_RETRY` | `forever`, or how long a call waits for a server; see [`Retry`] |
    /// | `ZK_IDENTITY` | [`identity`](Self::identity) |
    /// | `ZK_USER`, with `ZK_PASSWORD` or `ZK_PASSWORD_FILE` | [`digest_auth`](Self::digest_auth) |
    /// | `ZK_SASL_USER`, with `ZK_SASL_PASSWORD` or `ZK_SASL_PASSWORD_FILE` | [`sasl_digest`](Self::sasl_digest) |
    /// | `ZK_KERBEROS_SERVICE`; `ZK_KERBEROS_KEYTAB` with `ZK_KERBEROS_PRINCIPAL` | `kerberos`; without a keytab it uses the ticket cache |
    /// | `ZK_ACL` | [`acl`](Self::acl): `open` or `creator` |
    /// | `ZK_TLS_CA`; `ZK_TLS_CERT` with `ZK_TLS_KEY` | `tls`: the PEM files |
    /// | `ZK_DIRECT` | [`direct`](Self::direct): `true` or `false`, `1` or `0` |
    /// | `ZK_FOLLOW_RECONFIGURATION` | [`follow_reconfiguration`](Self::follow_reconfiguration): `true` or `false`, `1` or `0` |
    /// | `ZK_MAX_NODE_PATH_BYTES` | [`max_node_path_bytes`](Self::max_node_path_bytes) |
    ///
    /// A password file holds the password on its first line. It is UTF-8, or UTF-16 with a
    /// byte-order mark.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), naming the variable that is missing or
    /// malformed, or that needs a feature which this build lacks.
    pub fn from_env() -> Result<ClientBuilder> {
        let servers = text("ZK_CONNECT")?.ok_or_else(|| {
            bad(
                "ZK_CONNECT",
                "is not set; give the servers, like \"zk1:2181,zk2:2181\"",
            )
        })?;
        zk::parse_connect_string(&servers)
            .map_err(|it| bad("ZK_CONNECT", format!("has an {it}")))?;
        let mut builder = Client::builder(&servers);
        if let Some(timeout) = parsed("ZK_SESSION_TIMEOUT", duration)? {
            builder = builder.session_timeout(timeout);
        }
        if let Some(timeout) = parsed("ZK_CONNECT_TIMEOUT", duration)? {
            builder = builder.connection_timeout(timeout);
        }
        if let Some(retry) = parsed("ZK_RETRY", retry)? {
            builder = builder.retry(retry);
        }
        if let Some(identity) = text("ZK_IDENTITY")? {
            builder = builder.identity(&identity);
        }
        if let Some(acl) = parsed("ZK_ACL", acl)? {
            builder = builder.acl(acl);
        }
        if parsed("ZK_DIRECT", flag)? == Some(true) {
            builder = builder.direct();
        }
        if parsed("ZK_FOLLOW_RECONFIGURATION", flag)? == Some(true) {
            builder = builder.follow_reconfiguration();
        }
        let bytes = |text: &str| text.parse().map_err(|_| "a number of bytes");
        if let Some(bytes) = parsed("ZK_MAX_NODE_PATH_BYTES", bytes)? {
            builder = builder.max_node_path_bytes(bytes);
        }
        if let Some((user, password)) = credentials("ZK")? {
            builder = builder.digest_auth(user, password);
        }
        if let Some((user, password)) = credentials("ZK_SASL")? {
            builder = builder.sasl_digest(user, password);
        }
        with_kerberos(with_tls(builder)?)
    }
}

fn with_tls(builder: ClientBuilder) -> Result<ClientBuilder> {
    match (text("ZK_TLS_CA")?, pair("ZK_TLS_CERT", "ZK_TLS_KEY")?) {
        (None, None) => Ok(builder),
        (None, Some(_)) => Err(bad("ZK_TLS_CA", "is not set, and ZK_TLS_CERT needs it")),
        #[cfg(feature = "tls")]
        (Some(ca), None) => Ok(builder.tls(zk::Tls::new(ca))),
        #[cfg(feature = "tls")]
        (Some(ca), Some((chain, key))) => {
            Ok(builder.tls(zk::Tls::new(ca).client_certificate(chain, key)))
        }
        #[cfg(not(feature = "tls"))]
        (Some(_), _) => Err(bad("ZK_TLS_CA", "needs zklock's feature `tls`")),
    }
}

fn with_kerberos(builder: ClientBuilder) -> Result<ClientBuilder> {
    let service = text("ZK_KERBEROS_SERVICE")?;
    let keytab = pair("ZK_KERBEROS_KEYTAB", "ZK_KERBEROS_PRINCIPAL")?;
    let name = match (&service, &keytab) {
        (None, None) => return Ok(builder),
        (Some(_), _) => "ZK_KERBEROS_SERVICE",
        (None, Some(_)) => "ZK_KERBEROS_KEYTAB",
    };
    if text("ZK_SASL_USER")?.is_some() {
        return Err(bad(
            name,
            "and ZK_SASL_USER are both set; choose one mechanism",
        ));
    }
    #[cfg(feature = "kerberos")]
    {
        let mut kerberos = zk::Kerberos::new();
        if let Some(service) = service {
            kerberos = kerberos.service(service.trim());
        }
        if let Some((keytab, principal)) = keytab {
            kerberos = kerberos.keytab(keytab, principal.trim());
        }
        Ok(builder.kerberos(kerberos))
    }
    #[cfg(not(feature = "kerberos"))]
    Err(bad(name, "needs zklock's feature `kerberos`"))
}

/// Reads `PREFIX_USER` and its password.
fn credentials(prefix: &str) -> Result<Option<(String, String)>> {
    let [user, password, file] =
        ["USER", "PASSWORD", "PASSWORD_FILE"].map(|it| format!("{prefix}_{it}"));
    match (text(&user)?, text(&password)?, text(&file)?) {
        // The command takes the user from a flag, so a password alone may be meant for that.
        (None, _, None) => Ok(None),
        (None, _, Some(_)) => Err(bad(&user, format!("is not set, and {file} needs it"))),
        (Some(_), None, None) => Err(bad(&user, format!("needs {password} or {file}"))),
        (Some(user), Some(password), None) => Ok(Some((user, password))),
        (Some(user), _, Some(path)) => {
            let unreadable = |error| {
                bad(
                    &file,
                    format!("names {path:?}, which cannot be read: {error}"),
                )
            };
            let password = fs::read(&path).and_then(|bytes| crate::text::password(&bytes));
            Ok(Some((user, password.map_err(unreadable)?)))
        }
    }
}

/// Two variables that go together.
fn pair(first: &str, second: &str) -> Result<Option<(String, String)>> {
    match (text(first)?, text(second)?) {
        (Some(_), None) => Err(bad(second, format!("is not set, and {first} needs it"))),
        (None, Some(_)) => Err(bad(first, format!("is not set, and {second} needs it"))),
        (first, second) => Ok(first.zip(second)),
    }
}

fn text(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        // The error's own text would quote the value, which may be a password.
        Err(VarError::NotUnicode(_)) => Err(bad(name, "is not valid UTF-8")),
    }
}

/// `parse` fails with what it expected.
fn parsed<T>(name: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Option<T>> {
    let parse = |value: String| {
        let result = parse(&value.trim().to_lowercase());
        result.map_err(|expected| bad(name, format!("must be {expected}, not {value:.100?}")))
    };
    text(name)?.map(parse).transpose()
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration
        .filter(|it| !it.is_zero())
        .ok_or("a time above zero, like 15 (seconds) or 500ms")
}

fn retry(text: &str) -> Result<Retry, &'static str> {
    match text {
        "forever" => Ok(Retry::forever()),
        _ => duration(text)
            .map(Retry::lasting)
            .map_err(|_| "forever, or a time like 60s"),
    }
}

fn acl(text: &str) -> Result<Acl, &'static str> {
    match text {
        "open" => Ok(Acl::Open),
        "creator" => Ok(Acl::CreatorOnly),
        _ => Err("open or creator"),
    }
}

fn flag(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("true or false"),
    }
}

fn bad(name: &str, flaw: impl Display) -> Error {
    Error::invalid(format_args!("the environment variable {name} {flaw}"))
}
