//! A loopback port that gives each connection a thread.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

/// The port is closed when `drop` returns. Connections already made are left alone.
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    /// An error from `serve` only ends that connection.
    pub(super) fn start(
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Listener> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = socket.local_addr()?;
        let stopped = Arc::new(AtomicBool::new(false));
        let (serve, stop) = (Arc::new(serve), Arc::clone(&stopped));
        let thread = builder().spawn(move || {
            let running = |_: &_| !stop.load(Ordering::SeqCst);
            for stream in socket.incoming().take_while(running).flatten() {
                let serve = Arc::clone(&serve);
                let _ = builder().spawn(move || serve(stream));
            }
        })?;
        Ok(Listener {
            address,
            stopped,
            thread: Some(thread),
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Only a connection wakes a thread from `accept`.
        if let (Ok(_), Some(thread)) = (TcpStream::connect(self.address), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

pub(super) fn builder() -> thread::Builder {
    thread::Builder::new().name("fault-proxy".to_owned())
}
