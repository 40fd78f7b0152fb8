//! The process is paused between a look-up and its connect, and the name moves meanwhile.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::thread;

use nix::libc;
use parking_lot::Mutex;

use crate::QUICK;
use crate::common::{eventually, unique_path};
use crate::service::Service;
use crate::stage::{SHORT, builder, mutex, patiently};

const OLD: usize = 0;
const NEW: usize = 1;

type Pause = Box<dyn FnOnce() + Send>;

/// What happens first to the next thread that connects to an address.
static PAUSES: Mutex<BTreeMap<SocketAddrV4, Pause>> = Mutex::new(BTreeMap::new());

/// Stands in for the C library's. No signal could be timed to land just here.
#[unsafe(no_mangle)]
unsafe extern "C" fn connect(
    socket: c_int,
    address: *const libc::sockaddr,
    length: libc::socklen_t,
) -> c_int {
    // SAFETY: the caller passes an address, whose family says which structure it is.
    let inet = unsafe {
        let is_inet = c_int::from((*address).sa_family) == libc::AF_INET;
        is_inet.then(|| address.cast::<libc::sockaddr_in>().read_unaligned())
    };
    if let Some(inet) = inet {
        let ip = Ipv4Addr::from_bits(u32::from_be(inet.sin_addr.s_addr));
        let pause = PAUSES
            .lock()
            .remove(&SocketAddrV4::new(ip, u16::from_be(inet.sin_port)));
        if let Some(pause) = pause {
            pause();
        }
    }
    // SAFETY: these are the caller's own arguments.
    unsafe { libc::syscall(libc::SYS_connect, socket, address, length) as c_int }
}

#[test]
fn no_session_is_opened_on_an_address_that_was_confirmed_before_a_pause() {
    let service = Arc::new(Service::start(2));
    service.publish(&[OLD], QUICK);
    let old = service.addresses[OLD].tap.clone();
    let moving = service.clone();
    let pause = move || {
        moving.publish(&[NEW], QUICK);
        // Longer than any step of connecting may take.
        thread::sleep(SHORT);
    };
    PAUSES
        .lock()
        .insert(old.address.parse().unwrap(), Box::new(pause));
    let client = builder(&service.connect_string, SHORT)
        .connect_lazy()
        .unwrap();

    let lock = mutex(&client, &unique_path("paused"));
    drop(lock.lock_with(patiently()).unwrap());
    eventually("the old address is dialled", || {
        old.counts().connections == 1
    });
    assert_eq!(old.counts().new_sessions, 0);
}
