//! A server that accepts a DIGEST-MD5 login, and then gives a wrong proof of its own.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

const PROOF: &[u8] = b"rspauth=";

/// Returns the address of a proxy to `target` that changes one digit of each proof.
pub fn spoil_proof(target: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let target = target.to_owned();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&target).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| {
                    (
                        pass_replies(&server, &client),
                        client.shutdown(Shutdown::Both),
                    )
                });
                let _ = io::copy(&mut &client, &mut &server);
                let _ = server.shutdown(Shutdown::Both);
            });
        }
    });
    address
}

fn pass_replies(mut server: &TcpStream, mut client: &TcpStream) -> io::Result<()> {
    loop {
        let mut length = [0; 4];
        server.read_exact(&mut length)?;
        let mut reply = vec![0; u32::from_be_bytes(length) as usize];
        server.read_exact(&mut reply)?;
        if let Some(start) = reply.windows(PROOF.len()).position(|bytes| bytes == PROOF) {
            let digit = &mut reply[start + PROOF.len()];
            *digit = if *digit == b'0' { b'1' } else { b'0' };
        }
        client.write_all(&[&length, &reply[..]].concat())?;
    }
}
