//! Code that is generic over multi-locks.

use zklock::{Client, Members, Result, ZkMultiLock, ZkMutex, ZkRwLock};

use crate::support::patiently;

fn with_all<L: Members, R>(members: L, work: impl FnOnce(L::Guards<'_>) -> R) -> Result<R> {
    let all = ZkMultiLock::new(members)?;
    all.lock_with(patiently()).map(work)
}

#[test]
fn one_function_takes_a_tuple_or_a_vec() {
    let client = Client::in_memory();
    let [a, b] = ["/a", "/b"].map(|path| ZkMutex::stored(&client, path, 10).unwrap());
    let rate = ZkRwLock::new(&client, "/rate", 3).unwrap();
    with_all((&a, rate.reader()), |(mut a, rate)| *a *= *rate).unwrap();
    let sum = with_all(vec![&a, &b], |guards| {
        guards.iter().map(|it| **it).sum::<i32>()
    });
    assert_eq!(sum.unwrap(), 40);
}
