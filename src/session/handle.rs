//! Keeps a session open and its threads running. The threads never hold this, so dropping it closes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::background::Background;
use super::core::Session;
use super::settings::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::debug;
use crate::parker::Parker;
use crate::reporter::Reporter;

/// The longest that `close` waits for calls to return, and then spends on cleaning up after them.
const LAST_CLEANUPS: Duration = Duration::from_secs(1);

pub(crate) struct Handle {
    pub session: Arc<Session>,
    /// `None` once closed.
    threads: Mutex<Option<Threads>>,
}

struct Threads {
    background: JoinHandle<()>,
    reporter: Arc<Reporter>,
}

impl Handle {
    /// Starts the threads, which begin to connect.
    pub(crate) fn start(settings: &Arc<Settings>) -> io::Result<Handle> {
        let reporter = Reporter::get_or_start()?;
        let session = Arc::new(Session::open(settings)?);
        let (shared, builder) = (
            session.clone(),
            thread::Builder::new().name("zklock-background".into()),
        );
        match builder.spawn(move || Background::run(shared)) {
            Ok(background) => {
                let threads = Mutex::new(Some(Threads {
                    background,
                    reporter,
                }));
                Ok(Handle { session, threads })
            }
            Err(error) => {
                session.link.close();
                Err(error)
            }
        }
    }

    /// Waits for the first connection, for up to the connection timeout from `began`.
    pub(crate) fn await_connection(&self, began: Instant) -> Result<()> {
        let (settings, status) = (&self.session.settings, &self.session.status);
        let timeout = settings.config.connection_timeout;
        let (deadline, parker) = (began.checked_add(timeout), Arc::<Parker>::default());
        let failed = |kind, cause: String| {
            Err(Error::new(
                kind,
                format_args!("cannot connect to ZooKeeper at {cause}"),
            ))
        };
        status.parkers.with(&parker, || {
            loop {
                let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
                match status.connection.outage().map(|outage| outage.failure) {
                    _ if status.connection.epoch().is_some() => return Ok(()),
                    Some(it) if it.denied => return failed(ErrorKind::PermissionDenied, it.cause),
                    Some(it) if is_late => return failed(ErrorKind::Unavailable, it.cause),
                    None if is_late => {
                        let cause = format!("{}: no answer for {timeout:.1?}", settings.servers);
                        return failed(ErrorKind::Unavailable, cause);
                    }
                    _ => parker.park(deadline),
                }
            }
        })
    }

    pub(crate) fn close(&self) {
        // Held throughout, so that a second caller returns only when the first is done.
        let mut running = self.threads.lock();
        let Some(threads) = running.take() else {
            return;
        };
        let session = &self.session;
        // The leases end first: closing the session hands their locks to others.
        session.status.close();
        session.timers.run_all();
        self.await_calls();
        // The session takes its nodes with it, but not a poison mark or a directory.
        *session.ends_by.lock() = Some(Instant::now() + LAST_CLEANUPS);
        session.status.background.unpark();
        let _ = threads.background.join();
        session.link.close();
        // Those that were set during the close may hold the session.
        session.timers.run_all();
        drop(running);
        debug!("closed the client of {}", session.settings.servers);
        threads.reporter.finish();
    }

    fn await_calls(&self) {
        let (deadline, parker) = (Instant::now() + LAST_CLEANUPS, Arc::<Parker>::default());
        self.session.status.parkers.with(&parker, || {
            while self.session.calls.load(SeqCst) > 0 && Instant::now() < deadline {
                parker.park(Some(deadline));
            }
        });
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.session.process.has_forked() {
            // Dropping the socket would end the parent's connection.
            std::mem::forget((self.session.clone(), self.threads.get_mut().take()));
        } else {
            self.close();
        }
    }
}
