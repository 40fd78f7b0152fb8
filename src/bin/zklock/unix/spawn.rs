//! Starting the command with the signals that it would have had without us in between.
//!
//! `Command::spawn` would pass on the signals that we block. Unblocking them around that call would
//! let one kill us before the watchdog knows of the command. `posix_spawn` changes only the child.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{env, io, iter};

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{SIGPIPE, SIGTTIN, SIGTTOU};
use nix::unistd::Pid;

/// Starts `command` in a new process group, with the signals in `mask` blocked.
///
/// Only its program, arguments and variables are used.
pub fn spawn(command: &Command, mask: SigSet, has_terminal: bool) -> io::Result<Pid> {
    let words = iter::once(command.get_program()).chain(command.get_args());
    let words = words.map(c_string).collect::<io::Result<Vec<_>>>()?;
    let variables = environment(command)?;
    let attributes = attributes(mask, has_terminal)?;
    let files = PosixSpawnFileActions::init()?;
    let start = |words: &[CString]| posix_spawnp(&words[0], &files, &attributes, words, &variables);

    Ok(match start(&words) {
        // flock(1) runs a script that has no `#!` line, and so does a shell's `exec`.
        Err(Errno::ENOEXEC) => {
            let shell = [c"/bin/sh", c"-c", cr#"exec "$0" "$@""#].map(CString::from);
            start(&[&shell[..], &words].concat())
        }
        started => started,
    }?)
}

fn attributes(mut mask: SigSet, has_terminal: bool) -> nix::Result<PosixSpawnAttr> {
    // Every Rust program ignores SIGPIPE, and the command would inherit that.
    let mut defaults = SigSet::from(SIGPIPE);
    // A command asks for the terminal by being stopped for touching it. So if there is one to
    // lend, those signals must work, though a shell ignores them in `$(...)`.
    if has_terminal {
        for signal in [SIGTTIN, SIGTTOU] {
            defaults.add(signal);
            mask.remove(signal);
        }
    }
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_pgroup(Pid::from_raw(0))?;
    attributes.set_sigmask(&mask)?;
    attributes.set_sigdefault(&defaults)?;
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    Ok(attributes)
}

/// Our own variables with `command`'s changes to them, each as `NAME=value`.
fn environment(command: &Command) -> io::Result<Vec<CString>> {
    let mut variables = BTreeMap::from_iter(env::vars_os());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.to_owned(), value.to_owned()),
            None => variables.remove(name),
        };
    }
    let entries = variables.into_iter();
    entries
        .map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))))
        .collect()
}

fn c_string(text: &OsStr) -> io::Result<CString> {
    Ok(CString::new(text.as_bytes())?)
}
