//! Stops and starts the threads of a server's JVM, over the Java Debug Wire Protocol. A thread that
//! is stopped is the same as one that is slow, for exactly as long as a script needs.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use scripts::PATIENCE;

/// Each is a command set, and a command of it.
const CLASSES_BY_SIGNATURE: [u8; 2] = [1, 2];
const ALL_THREADS: [u8; 2] = [1, 4];
const SUSPEND_ALL: [u8; 2] = [1, 8];
const RESUME_ALL: [u8; 2] = [1, 9];
const FIELDS: [u8; 2] = [2, 4];
const METHODS: [u8; 2] = [2, 5];
const BYTECODES: [u8; 2] = [6, 3];
const VALUES: [u8; 2] = [9, 2];
const NAME: [u8; 2] = [11, 1];
const SUSPEND: [u8; 2] = [11, 2];
const RESUME: [u8; 2] = [11, 3];
const STATUS: [u8; 2] = [11, 4];
const OWNED_MONITORS: [u8; 2] = [11, 8];
const SET_EVENT: [u8; 2] = [15, 1];
const CLEAR_EVENT: [u8; 2] = [15, 2];

const HEADER: usize = 11;
const REPLY_FLAG: u8 = 0x80;
const BREAKPOINT: u8 = 2;
/// HotSpot's size for the id of a thread, a class, a field or a method.
const ID: usize = 8;

pub struct Debugger {
    stream: TcpStream,
    is_at_breakpoint: bool,
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    bytes.split_off(..count).expect("a longer packet")
}

fn take_int(bytes: &mut &[u8]) -> usize {
    u32::from_be_bytes(take(bytes, 4).try_into().unwrap()) as usize
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = take_int(bytes);
    take(bytes, length)
}

impl Debugger {
    /// For a JVM that has called in. It does not start before this.
    pub fn greet(mut stream: TcpStream) -> io::Result<Debugger> {
        let mut greeting = *b"JDWP-Handshake";
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(&greeting)?;
        stream.read_exact(&mut greeting)?;
        Ok(Debugger {
            stream,
            is_at_breakpoint: false,
        })
    }

    pub fn freeze(&mut self) -> io::Result<()> {
        self.ask(SUSPEND_ALL, &[]).map(drop)
    }

    pub fn thaw(&mut self) -> io::Result<()> {
        self.ask(RESUME_ALL, &[]).map(drop)
    }

    /// The id of the newest thread whose name begins with `prefix`. A follower that loses its leader
    /// while it is still joining leaves its threads behind, idle and with the same names as the next
    /// ones (`ZooKeeperServer.canShutdown`).
    pub fn thread(&mut self, prefix: &str) -> io::Result<Vec<u8>> {
        let (_, serial_number) = self.member(FIELDS, "java/lang/Thread", "tid")?;
        let mut found = Vec::new();
        for thread in self.ask(ALL_THREADS, &[])?[4..].chunks(ID) {
            // One that has ended since has no name.
            if let Ok(name) = self.ask(NAME, thread)
                && name[4..].starts_with(prefix.as_bytes())
            {
                let one_field = [thread, &1_u32.to_be_bytes(), &serial_number].concat();
                // The answers differ only in a big-endian number, so they sort as that does.
                found.push((self.ask(VALUES, &one_field)?, thread.to_vec()));
            }
        }
        let newest = found.into_iter().max().map(|(_, thread)| thread);
        newest.ok_or_else(|| io::Error::other(format!("no thread is called {prefix}")))
    }

    /// Stops the thread if it is waiting for work, when it holds no lock that others need.
    pub fn try_stop(&mut self, thread: &[u8]) -> io::Result<bool> {
        const WAITING: usize = 4;
        self.ask(SUSPEND, thread)?;
        let status = take_int(&mut &*self.ask(STATUS, thread)?);
        let monitors = take_int(&mut &*self.ask(OWNED_MONITORS, thread)?);
        let is_idle = status == WAITING && monitors == 0;
        if !is_idle {
            self.resume(thread)?;
        }
        Ok(is_idle)
    }

    /// Waits until the thread enters the method, and leaves it stopped there.
    pub fn stop_in(&mut self, thread: &[u8], class: &str, method: &str) -> io::Result<()> {
        let method = self.method(class, method)?;
        self.stop_at(thread, &method, 0)
    }

    /// The same, but just before the method's first `synchronized` block.
    pub fn stop_before_lock(&mut self, thread: &[u8], class: &str, method: &str) -> io::Result<()> {
        const MONITOR_ENTER: u8 = 0xc2;
        let method = self.method(class, method)?;
        let code = self.ask(BYTECODES, &method[1..])?;
        let offset = code[4..].iter().position(|&it| it == MONITOR_ENTER);
        self.stop_at(thread, &method, offset.expect("it takes a lock") as u64)
    }

    fn stop_at(&mut self, thread: &[u8], method: &[u8], offset: u64) -> io::Result<()> {
        const SUSPEND_THREAD: u8 = 1;
        const ONLY_IN_THREAD: u8 = 3;
        const ONLY_AT: u8 = 7;
        let location = [method, &offset.to_be_bytes()].concat();
        let mut event = vec![BREAKPOINT, SUSPEND_THREAD];
        event.extend(2_u32.to_be_bytes());
        event.extend([&[ONLY_AT], &*location, &[ONLY_IN_THREAD], thread].concat());
        self.is_at_breakpoint = false;
        let id = self.ask(SET_EVENT, &event)?;
        while !self.is_at_breakpoint {
            self.read_packet()?;
        }
        self.ask(CLEAR_EVENT, &[&[BREAKPOINT], &*id].concat())?;
        Ok(())
    }

    pub fn resume(&mut self, thread: &[u8]) -> io::Result<()> {
        self.ask(RESUME, thread).map(drop)
    }

    /// The kind of the class, its id, and that of the method.
    fn method(&mut self, class: &str, method: &str) -> io::Result<Vec<u8>> {
        let (tagged_class, id) = self.member(METHODS, class, method)?;
        Ok([tagged_class, id].concat())
    }

    /// Looks through one of the class's lists, `FIELDS` or `METHODS`. Returns the class's kind and id,
    /// and the member's id.
    fn member(
        &mut self,
        list: [u8; 2],
        class: &str,
        wanted: &str,
    ) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let signature = format!("L{class};");
        let length = u32::to_be_bytes(signature.len() as u32);
        let found = self.ask(
            CLASSES_BY_SIGNATURE,
            &[&length, signature.as_bytes()].concat(),
        )?;
        let tagged_class = &found[4..][..1 + ID];
        let members = self.ask(list, &tagged_class[1..])?;
        let rest = &mut &*members;
        for _ in 0..take_int(rest) {
            let (id, name) = (take(rest, ID), take_text(rest));
            let (_signature, _modifiers) = (take_text(rest), take_int(rest));
            if name == wanted.as_bytes() {
                return Ok((tagged_class.into(), id.into()));
            }
        }
        Err(io::Error::other(format!("{class} has no {wanted}")))
    }

    /// Only one command is under way at a time, so all have the same id.
    fn ask(&mut self, command: [u8; 2], data: &[u8]) -> io::Result<Vec<u8>> {
        let length = u32::to_be_bytes((HEADER + data.len()) as u32);
        let (id, flags) = (1_u32.to_be_bytes(), [0]);
        let packet = [&length[..], &id, &flags, &command, data].concat();
        self.stream.write_all(&packet)?;
        loop {
            if let Some(reply) = self.read_packet()? {
                return Ok(reply);
            }
        }
    }

    /// A reply's data, or `None` for an event.
    fn read_packet(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut header = [0; HEADER];
        self.stream.read_exact(&mut header)?;
        let mut data = vec![0; take_int(&mut &header[..]) - HEADER];
        self.stream.read_exact(&mut data)?;
        let [.., flags, high, low] = header;
        if flags != REPLY_FLAG {
            // The event's kind comes after a policy and a count.
            self.is_at_breakpoint |= data[5] == BREAKPOINT;
            return Ok(None);
        }
        match u16::from_be_bytes([high, low]) {
            0 => Ok(Some(data)),
            code => Err(io::Error::other(format!("JDWP error {code}"))),
        }
    }
}
