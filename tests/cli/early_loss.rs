//! The lock is lost after its grant, but before the command has started.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use kit::stage::Task;
use nix::libc;

use crate::common::{eventually, observer, unique_path};
use crate::program::{HOLD, Running, await_contenders, lines_of, run, zklock};

/// Fills the pipe, so that its next writer blocks.
fn fill(pipe: &str) {
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    let mut pipe = options.open(pipe).unwrap();
    while pipe.write(b"\n").is_ok() {}
}

/// Whether the main thread is inside a write to standard error.
fn is_logging(process: u32) -> bool {
    let call = fs::read_to_string(format!("/proc/{process}/syscall")).unwrap();
    call.starts_with(&format!("{} 0x2 ", libc::SYS_write))
}

/// With `-v` the program logs its grant, and a full pipe holds it up there.
#[test]
fn the_command_is_not_started() {
    let path = unique_path("early-loss");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    // A command that did start could be stopped before it left a trace. A try at starting one that
    // does not exist shows in the exit status.
    let waiter = Running::start(&mut zklock(&["run", "-v", &path, "--", "/no/such/program"]));
    let pipe = format!("/proc/{}/fd/2", waiter.id());
    let mut log = BufReader::new(File::open(&pipe).unwrap());
    let reading = Task::spawn(move || {
        let mut lines = log.by_ref().lines().map(Result::unwrap);
        assert!(lines.any(|line| line.contains("waits for")));
        log
    });
    let log = reading.join();
    fill(&pipe);
    holder.release();
    eventually("it logs its grant", || is_logging(waiter.id()));

    // An evicted client ends its lease first, and then deletes its node.
    observer().set_data(&observer().queue(&path)[0], b"__EVICT__");
    await_contenders(&path, 0);
    let lines = lines_of(log);
    let said = Task::spawn(move || lines.iter().collect::<String>()).join();
    assert!(said.contains("lost before the command started"), "{said}");
    waiter.end().exited(75);
}
