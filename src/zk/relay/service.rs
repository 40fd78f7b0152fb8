//! The driver's end of the relay: TCP, with the crate's socket served between the waits.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::admission::Admission;
use super::shared::Shared;
use crate::parker::Parker;
use crate::zk::codec::op;
use crate::zk::hosts::Host;
use crate::zk::jute::Inbox;
use crate::zk::network::{Answer, Network, Opened, Socket, Waker};
use crate::zk::pending::Pending;
use crate::zk::reply::Reply;
use crate::zk::request::Request;
use crate::zk::server_codec;
use crate::zk::stream::Stream;
use crate::zk::tcp::{GUEST, Tcp};
use crate::zk::wire::{Order, Wire};

pub(super) struct Service {
    tcp: Tcp,
    admission: Option<Admission>,
    /// The socket to the crate, from its admission until it hangs up.
    socket: Option<Stream>,
    inbox: Inbox,
    outbox: Vec<u8>,
    /// The xid and opcode of the request that the server has yet to answer.
    current: Option<(i32, i32, Pending)>,
    /// Nobody sleeps on this: the driver delivers the reply itself, before its next `wait`.
    parker: Arc<Parker>,
    wire: Arc<Wire>,
    shared: Arc<Shared>,
}

impl Service {
    pub(super) fn new(
        tcp: Tcp,
        admission: Admission,
        wire: Arc<Wire>,
        shared: Arc<Shared>,
    ) -> Service {
        Service {
            tcp,
            admission: Some(admission),
            socket: None,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            current: None,
            parker: Arc::default(),
            wire,
            shared,
        }
    }

    /// Passes on the reply, the next request and the events, as far as they have come.
    fn serve(&mut self, may_read: bool) -> io::Result<()> {
        let Some(socket) = &mut self.socket else {
            return Ok(());
        };
        while may_read && socket.read(&mut self.inbox.bytes)? {}
        loop {
            if let Some((xid, op, pending)) = &self.current {
                let Some(replies) = pending.take() else { break };
                // The crate's count of xids would in time run into the negative, reserved ones.
                server_codec::write_reply(&mut self.outbox, (*xid).max(0), 0, *op, &replies[0]);
                self.current = None;
            }
            let Some(mut frame) = self.inbox.next_frame()? else {
                break;
            };
            let (xid, op, call) = (frame.int()?, frame.int()?, self.shared.call());
            let request = match server_codec::read_request(op, &mut frame)? {
                Some(Request::Get { path, .. }) if call.is_large => Request::GetLarge { path },
                // The driver keeps the real session alive, and closes it.
                Some(Request::CloseSession) | None => {
                    server_codec::write_reply(&mut self.outbox, xid, 0, op::PING, &Reply::Done);
                    continue;
                }
                Some(request) => request,
            };
            let requests = [request].into_iter();
            let pending = self
                .wire
                .send(call.epoch, requests, Order::Strict, &self.parker);
            self.current = Some((xid, op, pending));
        }
        self.shared.take_events(&mut self.outbox);
        socket.write(&mut self.outbox)
    }

    fn serve_or_hang_up(&mut self, may_read: bool) {
        if self.serve(may_read).is_err() {
            self.socket = None;
        }
    }
}

impl Network for Service {
    fn waker(&self) -> Waker {
        self.tcp.waker()
    }

    fn seed(&self) -> u64 {
        self.tcp.seed()
    }

    fn start(&mut self) -> io::Result<()> {
        let admission = self.admission.take().ok_or(io::ErrorKind::AlreadyExists)?;
        let socket = admission.admit(&mut self.tcp.poll, GUEST, &mut self.outbox)?;
        self.socket = Some(Stream::new(socket)?);
        self.serve(true)
    }

    fn look_up(&mut self, index: usize, host: &Host) {
        self.tcp.look_up(index, host);
    }

    fn next_answer(&mut self) -> Option<Answer> {
        self.tcp.next_answer()
    }

    fn connect(&mut self, host: &Host, address: SocketAddr) -> io::Result<Option<Opened>> {
        self.tcp.connect(host, address)
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        self.serve_or_hang_up(false);
        let server_has_news = self.tcp.wait(timeout)?;
        if self.tcp.events.iter().any(|event| event.token() == GUEST) {
            self.serve_or_hang_up(true);
        }
        Ok(server_has_news)
    }

    /// The crate reconnects in a hot loop if its socket closes first, so this waits for it to go.
    fn stop(&mut self) {
        while self.socket.is_some() && self.wait(Duration::from_millis(100)).is_ok() {
            self.serve_or_hang_up(true);
        }
    }
}
