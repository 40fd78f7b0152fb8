//! Unpacks Debian packages into a cache directory, without root and without installing them.
//!
//! This file uses only std, so that `tests/kit` can include it with `#[path]`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, ffi::OsString};

/// Returns a directory that holds the files of `packages` as `/` would, fetching them if it must.
/// Their dependencies are not fetched. `name` labels the set in the cache and in messages.
pub fn fetch(name: &str, packages: &[&str]) -> io::Result<PathBuf> {
    let list = packages.join(" ");
    let fetched = cache().and_then(|cache| {
        let root = cache.join(format!("{name}-{:08x}", checksum(&list)));
        if !root.exists() {
            fetch_once(&cache, &root, packages)?;
        }
        Ok(root)
    });
    fetched.map_err(|e| io::Error::new(e.kind(), format!("cannot fetch {list}: {e}")))
}

fn cache() -> io::Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from)
        .or_else(|| env::home_dir().map(|home| home.join(".cache")))
        .ok_or_else(|| io::Error::other("there is no home directory; set XDG_CACHE_HOME"))?;
    std::path::absolute(base.join("zklock"))
}

/// FNV-1a: unlike std's hasher it is the same under every toolchain.
fn checksum(text: &str) -> u32 {
    let step = |sum: u32, byte: u8| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    text.bytes().fold(0x811c_9dc5, step)
}

fn fetch_once(cache: &Path, root: &Path, packages: &[&str]) -> io::Result<()> {
    let lock = fs::create_dir_all(cache)
        .and_then(|()| File::create(cache.join("lock")))
        .map_err(|e| {
            let text = format!("cannot write to {cache:?} ({e}); set XDG_CACHE_HOME");
            io::Error::new(e.kind(), text)
        })?;
    lock.lock()?;
    if root.exists() {
        return Ok(());
    }
    // Not `eprintln!`, which the test harness would swallow.
    let list = packages.join(" ");
    let _ = writeln!(io::stderr(), "zklock: fetching {list} into {root:?}, once");

    let work = cache.join("partial");
    let _ = fs::remove_dir_all(&work);
    // The rename makes the set appear whole or not at all.
    let done = unpack(&work, packages).and_then(|unpacked| fs::rename(unpacked, root));
    let _ = fs::remove_dir_all(&work);
    done
}

fn unpack(work: &Path, packages: &[&str]) -> io::Result<PathBuf> {
    let (debs, root) = (work.join("debs"), work.join("root"));
    fs::create_dir_all(work.join("lists/partial"))?;
    fs::create_dir_all(&debs)?;
    // One dead source fails `update` though the others served, so `download` is the judge.
    let updated = run(apt_get(work)?.arg("update"));
    let downloaded = run(apt_get(work)?
        .arg("download")
        .args(packages)
        .current_dir(&debs));
    downloaded.map_err(|e| updated.err().unwrap_or(e))?;
    for deb in fs::read_dir(&debs)? {
        run(Command::new("dpkg").arg("-x").arg(deb?.path()).arg(&root))?;
    }
    Ok(root)
}

/// The machine's sources with lists of our own, since a fresh machine has none.
fn apt_get(work: &Path) -> io::Result<Command> {
    // The hooks of `update` would touch the system's own caches.
    let config = work.join("apt.conf");
    fs::write(&config, "#clear APT::Update;\n")?;
    let mut command = Command::new("apt-get");
    command.arg("-q").arg("-c").arg(config);
    for (option, dir) in [("Dir::State::Lists=", "lists"), ("Dir::Cache=", ".")] {
        let mut setting = OsString::from(option);
        setting.push(work.join(dir));
        command.arg("-o").arg(setting);
    }
    Ok(command)
}

fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|e| io::Error::new(e.kind(), format!("cannot run {program}: {e}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let text = format!("{program} failed: {}", said.trim());
    Err(io::Error::other(text))
}
