//! A loopback server that speaks just enough of the protocol to say something wrong.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const PING: i32 = 11;
const CHECK: i32 = 13;
const MULTI: i32 = 14;

/// Makes the bytes that answer the request with this xid.
pub type Answer = fn(i32) -> Vec<u8>;

pub fn ints(numbers: &[i32]) -> Vec<u8> {
    numbers.iter().flat_map(|n| n.to_be_bytes()).collect()
}

pub fn frame(body: &[u8]) -> Vec<u8> {
    [&ints(&[body.len() as i32]), body].concat()
}

/// A handshake that grants session 1 for `timeout` milliseconds.
pub fn grant(timeout: i32) -> Vec<u8> {
    frame(&[ints(&[0, timeout, 0, 1]), frame(&[7; 16]), vec![0]].concat())
}

pub fn reply(xid: i32, error: i32, body: &[u8]) -> Vec<u8> {
    frame(&[&ints(&[xid, 0, 1, error]), body].concat())
}

/// It serves until the process ends.
pub struct Mock {
    pub address: String,
    answered: Arc<AtomicUsize>,
}

impl Mock {
    /// Opens each connection with `handshake`, and gives heartbeats their proper reply. Every
    /// other request gets what `answer` makes of its xid.
    pub fn start(handshake: Vec<u8>, answer: Answer) -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let answered = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&answered);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (handshake, count) = (handshake.clone(), Arc::clone(&count));
                thread::spawn(move || serve(stream, &handshake, answer, &count));
            }
        });
        Mock { address, answered }
    }

    /// How many requests `answer` has answered.
    pub fn answered(&self) -> usize {
        self.answered.load(Ordering::SeqCst)
    }
}

fn serve(
    mut stream: TcpStream,
    handshake: &[u8],
    answer: Answer,
    answered: &AtomicUsize,
) -> io::Result<()> {
    receive(&mut stream)?;
    stream.write_all(handshake)?;
    loop {
        let request = receive(&mut stream)?;
        let int = |at: usize| i32::from_be_bytes(request[at..at + 4].try_into().unwrap());
        let checks_root = request.windows(10).any(|text| text == b"/zookeeper");
        let bytes = match int(4) {
            PING => reply(int(0), 0, &[]),
            MULTI if checks_root => {
                let header = |op, done, error| [ints(&[op]), vec![done], ints(&[error])].concat();
                reply(
                    int(0),
                    0,
                    &[header(CHECK, 0, 0), header(-1, 1, -1)].concat(),
                )
            }
            _ => {
                answered.fetch_add(1, Ordering::SeqCst);
                answer(int(0))
            }
        };
        stream.write_all(&bytes)?;
    }
}

fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut body)?;
    Ok(body)
}
