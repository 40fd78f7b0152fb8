//! Replaces the C library's resolver in this test binary, so that no look-up leaves the process.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::net::Ipv4Addr;
use std::time::Duration;
use std::{mem, ptr, thread};

use nix::libc;
use parking_lot::Mutex;

/// How a name is answered. Without addresses, the look-up fails.
#[derive(Clone, Default)]
pub struct Answer {
    pub addresses: Vec<Ipv4Addr>,
    pub takes: Duration,
}

static ANSWERS: Mutex<BTreeMap<String, Answer>> = Mutex::new(BTreeMap::new());

pub fn set(name: &str, answer: Answer) {
    ANSWERS.lock().insert(name.to_owned(), answer);
}

#[repr(C)]
struct Record {
    info: libc::addrinfo,
    address: libc::sockaddr_in,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    _service: *const c_char,
    _hints: *const libc::addrinfo,
    first: *mut *mut libc::addrinfo,
) -> c_int {
    // SAFETY: std always passes a name.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let answer = ANSWERS.lock().get(&*name).cloned().unwrap_or_default();
    thread::sleep(answer.takes);
    let mut list = ptr::null_mut();
    for address in answer.addresses.iter().rev() {
        // SAFETY: both structures are plain C data, for which zeros are valid.
        let record: &mut Record = Box::leak(Box::new(unsafe { mem::zeroed() }));
        record.address.sin_family = libc::AF_INET as _;
        record.address.sin_addr.s_addr = address.to_bits().to_be();
        record.info.ai_family = libc::AF_INET;
        record.info.ai_addrlen = size_of::<libc::sockaddr_in>() as _;
        record.info.ai_addr = (&raw mut record.address).cast();
        record.info.ai_next = list;
        list = &raw mut record.info;
    }
    // SAFETY: the caller gave this pointer for the result.
    unsafe { first.write(list) };
    if list.is_null() { libc::EAI_AGAIN } else { 0 }
}

/// The few records of a test run are simply leaked.
#[unsafe(no_mangle)]
extern "C" fn freeaddrinfo(_list: *mut libc::addrinfo) {}
