//! Counts what passes between clients and a server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// A server's message begins with this number if it tells of a watch that fired.
const NOTIFICATION: [u8; 4] = (-1i32).to_be_bytes();

/// A loopback proxy that runs until the program ends.
pub struct Meter {
    pub address: String,
    wake_ups: Arc<AtomicUsize>,
    requests: Arc<AtomicUsize>,
}

impl Meter {
    pub fn start(server: &str) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let meter = Self {
            address: listener.local_addr()?.to_string(),
            wake_ups: Arc::default(),
            requests: Arc::default(),
        };
        let server = server.to_owned();
        let (wake_ups, requests) = (meter.wake_ups.clone(), meter.requests.clone());
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (client, _) = listener.accept()?;
                let server = TcpStream::connect(&server)?;
                count(&client, &server, &[], requests.clone())?;
                count(&server, &client, &NOTIFICATION, wake_ups.clone())?;
            }
        });
        Ok(meter)
    }

    /// The wake-ups and the requests so far.
    pub fn read(&self) -> (usize, usize) {
        (self.wake_ups.load(Relaxed), self.requests.load(Relaxed))
    }
}

/// Forwards messages, and counts those that begin with `prefix`.
fn count(
    from: &TcpStream,
    to: &TcpStream,
    prefix: &'static [u8],
    counter: Arc<AtomicUsize>,
) -> io::Result<()> {
    let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
    to.set_nodelay(true)?;
    thread::spawn(move || {
        let mut length = [0; 4];
        while from.read_exact(&mut length).is_ok() {
            let mut message = vec![0; u32::from_be_bytes(length) as usize];
            from.read_exact(&mut message)?;
            counter.fetch_add(usize::from(message.starts_with(prefix)), Relaxed);
            to.write_all(&[&length[..], &message].concat())?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
