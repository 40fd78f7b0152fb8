//! A lock that writes often deletes its node with the write, and a witness settles a lost reply.

use super::*;

/// Enough writes in a row to be given a witness.
const STREAK: usize = 17;

/// Two clients each add an entry while `fault` strikes the one that has a witness. Returns what each
/// was told, and how often its entry is stored.
fn write_during(fault: fn(Route), a: &Client, b: &Client) -> [(Result<(), ErrorKind>, usize); 2] {
    let log = |client| ZkMutex::stored(client, "/log", Vec::new()).unwrap();
    let (ours, route) = (log(a), Route::of(a));
    (0..STREAK).for_each(|entry| *ours.lock().unwrap() = vec![entry]);
    assert!(Cluster::contenders()[0].contains("-witness-"));
    let writers = [(ours, STREAK), (log(b), STREAK + 1)].map(|(log, entry)| {
        let write = move || {
            let mut guard = log.lock()?;
            guard.push(entry);
            guard.unlock()
        };
        (entry, thread::spawn(move || kind(write())))
    });
    join(sometime(300, move || fault(route)));
    let results = writers.map(|(entry, writer)| (entry, writer.join().unwrap()));
    let stored = log(b).peek().unwrap();
    results.map(|(entry, result)| (result, stored.iter().filter(|&&it| it == entry).count()))
}

#[test]
fn a_write_that_deletes_its_node_lands_once_across_a_reconnect() {
    explore(|a, b| assert_eq!(write_during(Route::flap, a, b), [(Ok(()), 1); 2]));
}

#[test]
fn a_writer_that_loses_its_node_and_its_witness_learns_the_truth() {
    explore(|a, b| {
        let fault = [Route::expire, |_| Cluster::delete_contenders()][sim::pick(2)];
        for outcome in write_during(fault, a, b) {
            match outcome {
                (Ok(()), 1) | (Err(ErrorKind::Lost), 0) => {}
                (Err(ErrorKind::UnknownOutcome), 0 | 1) => {}
                lie => panic!("the result, and how often it was stored: {lie:?}"),
            }
        }
    });
}

#[test]
fn a_write_that_fails_with_its_delete_poisons_before_the_next_thread_enters() {
    explore(|a, _| {
        let count = Arc::new(ZkMutex::stored(a, "/count", 0).unwrap());
        (1..=STREAK).for_each(|entry| *count.lock().unwrap() = entry);
        let mut guard = count.lock().unwrap();
        *guard = 0;
        let next = count.clone();
        let next = sometime(30, move || next.lock().map(|seen| *seen));
        let deleter = sometime(30, Cluster::delete_contenders);
        drop(guard);
        deleter.join().unwrap();
        let seen = next.join().unwrap().map_err(|error| error.kind());
        assert!(
            [Ok(0), Err(ErrorKind::Poisoned)].contains(&seen),
            "{seen:?}"
        );
    });
}
