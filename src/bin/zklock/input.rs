//! Durations, variables and files, as people really write them.

use std::env;
use std::io::{self, Read};
use std::time::Duration;

use crate::failure::Failure;
use crate::output::complain;

/// More than any password or stored value takes, even as UTF-16.
const MAX_BYTES: u64 = 4_000_000;

/// A number of seconds, or a time with units.
pub fn duration(text: &str) -> Result<Duration, String> {
    if let Ok(seconds) = text.trim().parse() {
        return Duration::try_from_secs_f64(seconds).map_err(|cause| cause.to_string());
    }
    let duration = humantime::parse_duration(text)
        .map_err(|_| "expected seconds, or a time such as 500ms, 10m, 1h30m or 2d")?;
    // This is no error, because a crontab may well say `1M` and mean it.
    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| unit == "M") {
        complain(format_args!(
            "warning: in '{text}', M means months; write m for minutes, or months to be rid of this warning"
        ));
    }
    Ok(duration)
}

/// The text of an environment variable, if it is set.
pub fn variable(name: &str) -> Result<Option<String>, Failure> {
    // The error leaves the value out, because it may be a password.
    let not_text = |_| Failure::usage(format_args!("{name} is not UTF-8"));
    let value = env::var_os(name);
    value.map(|v| v.into_string().map_err(not_text)).transpose()
}

/// An option's value, or else that of the variable which stands in for it.
///
/// The variables are those of `ClientBuilder::from_env`, and as there an empty one is unset.
pub fn or_variable<T: Clone>(
    option: &Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Failure> {
    if option.is_some() {
        return Ok(option.clone());
    }
    let Some(text) = variable(name)?.filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let invalid = |problem| Failure::usage(format!("invalid value '{text}' in {name}: {problem}"));
    parse(&text).map(Some).map_err(invalid)
}

/// The parser for a name or a path, which any text is.
pub fn as_is<T: From<String>>(text: &str) -> Result<T, String> {
    Ok(text.to_owned().into())
}

/// All of a password file or a value file.
pub fn bytes(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES).read_to_end(&mut bytes)? as u64 == MAX_BYTES {
        return Err(io::Error::other("it is too large"));
    }
    Ok(bytes)
}
