//! Code that is generic over multi-locks.

use zklock::{Client, Members, Result, ZkMultiLock, ZkMutex, ZkRwLock};

use crate::support::patiently;

fn with_all<'a, L: Members, R>(
    all: &'a ZkMultiLock<L>,
    work: impl FnOnce(L::Guards<'a>) -> R,
) -> Result<R> {
    all.lock_with(patiently()).map(work)
}

#[test]
fn one_function_takes_a_tuple_or_a_vec() {
    let client = Client::in_memory();
    let [a, b] = ["/a", "/b"].map(|path| ZkMutex::stored(&client, path, 10).unwrap());
    let rate = ZkRwLock::new(&client, "/rate", 3).unwrap();
    let tuple = ZkMultiLock::new((&a, rate.reader())).unwrap();
    with_all(&tuple, |(mut a, rate)| *a *= *rate).unwrap();
    let list = ZkMultiLock::new(vec![&a, &b]).unwrap();
    let sum = with_all(&list, |guards| guards.iter().map(|it| **it).sum::<i32>());
    assert_eq!(sum.unwrap(), 40);
}
