//! An in-memory ensemble that can also be reached on a loopback port.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::{fmt, thread};

use parking_lot::Mutex;

use super::listener::Listener;
use crate::zk::Ensemble;
use crate::{Client, ClientBuilder};

/// The ensemble behind [`Client::in_memory`], with a loopback port through which another ZooKeeper
/// client can look at its nodes and change them. It needs no Java.
///
/// It knows only the requests that this crate makes, checks no ACL, and never expires a session.
/// Dropping it closes the port, but not the connections that are open.
///
/// ```
/// use zklock::testing::MemoryServer;
/// use zklock::{Client, ZkMutex};
///
/// let server = MemoryServer::start()?;
/// let mutex = ZkMutex::new(&server.client()?, "/job", ())?;
/// let _guard = mutex.lock()?;
/// assert_eq!(Client::connect(server.address())?.contenders("/job")?.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct MemoryServer {
    ensemble: Ensemble,
    address: String,
    _listener: Listener,
}

impl MemoryServer {
    /// Starts a new, empty ensemble.
    ///
    /// # Errors
    ///
    /// If no port can be bound.
    pub fn start() -> io::Result<MemoryServer> {
        let ensemble = Ensemble::default();
        let served = ensemble.clone();
        let listener = Listener::start(move |stream| serve(&served, &stream))?;
        Ok(MemoryServer {
            ensemble,
            address: listener.address.to_string(),
            _listener: listener,
        })
    }

    /// Where other clients connect, as `127.0.0.1:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// An in-memory client with a session of its own. It does not use the port.
    ///
    /// # Errors
    ///
    /// If the client's threads cannot start.
    pub fn client(&self) -> crate::Result<Client> {
        ClientBuilder::in_memory(self.ensemble.clone()).connect()
    }
}

/// Copies bytes both ways, until either side hangs up.
fn serve(ensemble: &Ensemble, mut stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    // The ensemble calls the waker under its own lock, so the waker must not block.
    let (wake, woken) = crossbeam_channel::bounded(1);
    let socket = Mutex::new(ensemble.connect(Arc::new(move || _ = wake.try_send(()))));
    // Disconnects when the client has hung up.
    let (connected, hung_up) = crossbeam_channel::bounded::<()>(0);
    thread::scope(|scope| {
        let socket = &socket;
        thread::Builder::new().spawn_scoped(scope, move || {
            let (_connected, mut buffer) = (connected, [0; 8192]);
            while let Ok(count @ 1..) = stream.read(&mut buffer) {
                let _ = socket.lock().write(&mut buffer[..count].to_vec());
            }
        })?;
        loop {
            crossbeam_channel::select! {
                recv(woken) -> _ => {}
                recv(hung_up) -> _ => break,
            }
            // The ensemble's last reply comes together with its hang-up.
            let mut replies = Vec::new();
            let read = socket.lock().read(&mut replies);
            if stream.write_all(&replies).and(read).is_err() {
                break;
            }
        }
        stream.shutdown(Shutdown::Both)
    })
}

impl fmt::Debug for MemoryServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryServer").field(&self.address).finish()
    }
}
