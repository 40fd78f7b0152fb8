//! Which types cross threads.

use std::cell::Cell;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::rc::Rc;

use zklock::*;

/// The inherent constant exists only for a type with the bound, and then hides the trait's.
macro_rules! check {
    ($expected:literal, $bound:path: $($type:ty),+) => {{
        struct Probe<T>(PhantomData<T>);
        #[allow(dead_code)]
        trait Otherwise {
            const HAS: bool = false;
        }
        impl<T> Otherwise for Probe<T> {}
        #[allow(dead_code)]
        impl<T: $bound> Probe<T> {
            const HAS: bool = true;
        }
        $(assert_eq!([Probe::<$type>::HAS], [$expected], stringify!($type: $bound));)+
    }};
}

macro_rules! is {
    ($($claim:tt)+) => { check!(true, $($claim)+) };
}

macro_rules! is_not {
    ($($claim:tt)+) => { check!(false, $($claim)+) };
}

trait Shareable: Send + Sync + Debug + 'static {}
impl<T: Send + Sync + Debug + 'static> Shareable for T {}

#[test]
fn handles_are_shareable() {
    is!(Shareable: Client, Lease, Cancel, Wait, Error, ZkSemaphore, ZkCondvar, ZkBarrier);
    is!(Clone: Client, Lease, Cancel, Wait);
    is!(std::error::Error: Error);
    is!(Into<std::io::Error>: Error);
    is!(Send: ZkPermit);
}

#[test]
fn locks_cross_threads_under_the_bounds_of_std() {
    is!(Shareable: ZkMutex<Cell<u8>>, ZkMutex<Cell<u8>, Stored>, ZkReentrantMutex<Cell<u8>>);
    is!(Shareable: ZkRwLock<u8>, ZkRwLock<u8, Stored>, ZkOnceLock<u8>);
    is!(Send: ZkRwLock<Cell<u8>>, ZkOnceLock<Cell<u8>>);
    is_not!(Sync: ZkRwLock<Cell<u8>>, ZkOnceLock<Cell<u8>>);
    is_not!(Send: ZkMutex<Rc<u8>>, ZkRwLock<Rc<u8>>, ZkReentrantMutex<Rc<u8>>);
    is_not!(Sync: ZkMutex<Rc<u8>>, ZkRwLock<Rc<u8>>, ZkReentrantMutex<Rc<u8>>);
}

#[test]
fn guards_stay_on_their_thread_and_print_as_their_value() {
    type Mutex<T> = ZkMutexGuard<'static, T>;
    type Read<T> = ZkRwLockReadGuard<'static, T>;
    type Write<T> = ZkRwLockWriteGuard<'static, T>;
    type Reentrant<T> = ZkReentrantMutexGuard<'static, T>;
    is_not!(Send: Mutex<u8>, Read<u8>, Write<u8>, Reentrant<u8>, ZkMutexGuard<'static, u8, Stored>);
    is_not!(Sync: Mutex<Cell<u8>>, Read<Cell<u8>>, Write<Cell<u8>>, Reentrant<Cell<u8>>);
    is_not!(std::ops::DerefMut: Read<u8>, Reentrant<u8>);
    is!(Debug: Mutex<u8>, Read<u8>, Write<u8>, Reentrant<u8>);
    is!(Display: Mutex<u8>, Read<u8>, Write<u8>, Reentrant<u8>);
}
