//! The program under a shell with job control, on a pseudo-terminal.

use std::fs::File;
use std::io::Write;
use std::process::{Child, Command};

use crossbeam_channel::Receiver;
use nix::pty::openpty;

use crate::common::{PATIENCE, unique_path};
use crate::parents::CONTAINER;
use crate::program::{PROGRAM, command_line, lines_of};

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

struct Terminal {
    keyboard: File,
    screen: Receiver<String>,
    shell: Child,
}

impl Terminal {
    /// In `script`, `locked TEXT` runs the shell script TEXT under a lock.
    fn run(script: &str) -> Terminal {
        let prelude = "shopt -s expand_aliases; alias locked='\"$0\" run \"$1\" -- sh -c'";
        let mut command = command_line(&["setsid"]);
        command.args(["--ctty", "env", "--default-signal", "bash", "-mc"]);
        command.arg(format!("{prelude}\n{script}")).arg(PROGRAM);
        command.arg(unique_path("terminal"));
        Terminal::start(command)
    }

    fn start(mut command: Command) -> Terminal {
        let pty = openpty(None, None).unwrap();
        let device = || pty.slave.try_clone().unwrap();
        command.stdin(device()).stdout(device()).stderr(device());
        let keyboard = File::from(pty.master);
        Terminal {
            screen: lines_of(keyboard.try_clone().unwrap()),
            shell: command.spawn().unwrap(),
            keyboard,
        }
    }

    fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Skips to the next line that ends in `text`.
    #[track_caller]
    fn shows(&self, text: &str) {
        let mut skipped = Vec::new();
        while let Ok(line) = self.screen.recv_timeout(PATIENCE) {
            if line.trim_end().ends_with(text) {
                return;
            }
            skipped.push(line);
        }
        panic!("no {text:?} in {skipped:?}");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn the_command_can_read_the_terminal_and_a_calling_script_gets_it_back() {
    let terminal =
        Terminal::run(r#"set +m; locked 'read a; echo "got $a"'; read b; echo "then $b""#);
    terminal.press("one\n");
    terminal.shows("got one");
    terminal.press("two\n");
    terminal.shows("then two");
}

#[test]
fn the_command_gets_the_terminal_though_its_parent_ignores_job_control() {
    // An interactive shell does this in `$(...)`.
    let ignore = "set +m; trap '' TSTP TTIN TTOU";
    let terminal = Terminal::run(&format!(r#"{ignore}; locked 'read a; echo "got $a"'; :"#));
    terminal.press("one\n");
    terminal.shows("got one");
}

#[test]
fn a_pager_in_the_pipeline_keeps_the_terminal() {
    let pager = r#"{ read line; read key </dev/tty; echo "$line and $key"; }"#;
    let terminal = Terminal::run(&format!("locked 'yes page' | {pager}; :"));
    terminal.press("q\n");
    terminal.shows("page and q");
}

#[test]
fn ctrl_c_ends_the_command_and_the_loop_around_it() {
    let command = "locked 'echo started; exec sleep 100'";
    let script =
        format!("set +m; trap 'echo \"left in round $n\"' EXIT; for n in 1 2; do {command}; done");
    let terminal = Terminal::run(&script);
    terminal.shows("started");
    terminal.press(CTRL_C);
    terminal.shows("left in round 1");
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_gives_the_command_the_terminal_again() {
    let command = r#"locked 'read a; echo "got $a"; read b; echo "got $b"; exit 3'"#;
    let terminal = Terminal::run(&format!(
        "{command}; echo \"stopped $?\"; fg; echo \"ended $?\""
    ));
    terminal.press("one\n");
    terminal.shows("got one");
    terminal.press(CTRL_Z);
    terminal.shows("stopped 148");
    terminal.press("two\n");
    terminal.shows("got two");
    terminal.shows("ended 3");
}

#[test]
fn a_background_job_that_reads_the_terminal_stops_until_fg() {
    let command = r#"locked 'read a; echo "got $a"'"#;
    let terminal = Terminal::run(&format!("{command} & wait $!; echo \"stopped $?\"; fg; :"));
    terminal.shows("stopped 148");
    terminal.press("one\n");
    terminal.shows("got one");
}

#[test]
#[ignore = "needs user namespaces, which some systems forbid"]
fn ctrl_z_does_not_strand_the_command_of_a_containers_process_1() {
    // As in `docker run -it`, zklock leads the terminal's session, and no shell could say `fg`.
    let script = r#"read a; echo "got $a"; read b; echo "got $b""#;
    let path = unique_path("terminal");
    let mut command = command_line(&CONTAINER.split(' ').collect::<Vec<_>>());
    command.args(["setsid", "--ctty", "env", "--default-signal"]);
    command.args([PROGRAM, "run", &path, "sh", "-c", script]);
    let terminal = Terminal::start(command);
    terminal.press("one\n");
    terminal.shows("got one");
    terminal.press(CTRL_Z);
    terminal.press("two\n");
    terminal.shows("got two");
}
