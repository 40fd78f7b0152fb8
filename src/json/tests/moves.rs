//! Objects that move, are exchanged or are removed.

use std::mem;

use fastrand::Rng;

use super::*;

const MOVED: &str = "moved, or exchanged";

type Shelves = BTreeMap<char, Item>;

const SHELVES: &str = "{'a':{'id':1,'n':5,'x':'a'},'b':{'id':2,'n':6,'x':'b'}}";

fn swap<T: Clone>(map: &mut BTreeMap<char, T>) {
    let (a, b) = (map[&'a'].clone(), map[&'b'].clone());
    map.extend([('a', b), ('b', a)]);
}

#[test]
fn an_object_that_moves_is_refused() {
    let rename = |shelves: &mut Shelves| {
        let item = shelves.remove(&'a').unwrap();
        shelves.insert('c', item);
    };
    assert_refuses(SHELVES, rename, MOVED);
    assert_refuses(SHELVES, swap::<Item>, MOVED);
    let finish = |lists: &mut BTreeMap<String, Items>| {
        let item = lists.get_mut("todo").unwrap().remove(0);
        lists.insert("done".into(), vec![Item { n: 0, ..item }]);
    };
    assert_refuses(&format!("{{'todo':{ITEMS}}}"), finish, MOVED);

    #[derive(Serialize, Deserialize)]
    enum Stage {
        Pending(Item),
        Running(Item),
    }
    let start = |stage: &mut Stage| *stage = Stage::Running(Item { id: 1, n: 5 });
    assert_refuses("{'Pending':{'id':1,'n':5,'x':1}}", start, MOVED);
}

#[test]
fn an_object_that_takes_the_place_of_another_does_not_get_its_fields() {
    #[derive(Serialize, Deserialize)]
    struct Queue {
        running: Option<Item>,
        todo: Items,
    }
    for next in ["{'id':2,'n':6}", "{'id':2,'n':5}"] {
        let stored = format!("{{'running':{{'id':1,'n':5,'x':1}},'todo':[{next}]}}");
        assert_refuses(&stored, |it: &mut Queue| it.running = it.todo.pop(), MOVED);
        let replace = |it: &mut Queue| it.running = Some(Item { id: 9, n: 9 });
        assert_refuses(&stored, replace, MOVED);
    }
}

#[test]
fn values_that_coincide_are_no_move_if_the_ids_stay() {
    assert_writes(
        SHELVES,
        |shelves: &mut Shelves| shelves.values_mut().for_each(|item| item.n = 11 - item.n),
        "{'a':{'id':1,'n':6,'x':'a'},'b':{'id':2,'n':5,'x':'b'}}",
    );
}

#[test]
fn an_object_without_an_id_can_change_all_its_values_but_not_swap_them() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Account {
        balance: u32,
        at: u32,
    }
    let stored = "{'a':{'balance':1,'at':1,'x':1},'b':{'balance':2,'at':2,'x':2}}";
    assert_writes(
        stored,
        |all: &mut BTreeMap<char, Account>| all.extend([('a', Account { balance: 2, at: 3 })]),
        "{'a':{'balance':2,'at':3,'x':1},'b':{'balance':2,'at':2,'x':2}}",
    );
    assert_refuses(stored, swap::<Account>, MOVED);
}

#[test]
fn a_field_that_could_not_be_told_from_an_alias_is_reported_as_dropped() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "t")]
    enum Mixed {
        A {
            #[serde(alias = "x")]
            n: u32,
        },
        B {
            n: u32,
        },
    }
    let rows = (0..300).map(|n| format!("{{'t':'A','x':{n}}},{{'t':'B','n':{n},'x':0}}"));
    let stored = quoted(&format!("[{}]", Vec::from_iter(rows).join(",")));
    let carried = carry(&stored, |_: &mut Vec<Mixed>| {}).unwrap();
    let kept = carried.bytes.iter().filter(|&&byte| byte == b'x').count();
    assert!(kept < 300 && kept + carried.dropped >= 300);
    assert_eq!(carried.dropped_names, ["[].x"]);
}

/// A job has its number either in `id`, which the library knows by name, or in `serial`.
#[derive(Clone, Serialize, Deserialize)]
struct Job {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    serial: Option<u32>,
    name: String,
    tries: u32,
    limits: Limits,
}

#[derive(Clone, Serialize, Deserialize)]
struct Limits {
    hours: u32,
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Pending(Job),
    Running(Job),
}

#[derive(Default, Serialize, Deserialize)]
struct Board {
    todo: Vec<Job>,
    done: Vec<Job>,
    workers: BTreeMap<u32, Job>,
    running: Option<Job>,
    stage: Option<Stage>,
}

/// Makes boards, and changes them as a program that knows only `Job` would.
struct Player {
    random: Rng,
    has_ids: bool,
    jobs_made: u32,
}

impl Player {
    fn new(seed: u64) -> Player {
        Player {
            random: Rng::with_seed(seed),
            has_ids: seed.is_multiple_of(2),
            jobs_made: 0,
        }
    }

    fn job(&mut self) -> Job {
        self.jobs_made += 1;
        let (number, hours) = (self.jobs_made, self.random.u32(..2));
        Job {
            id: self.has_ids.then_some(number),
            serial: (!self.has_ids).then_some(number),
            name: format!("job {number}"),
            tries: self.random.u32(..3),
            limits: Limits { hours },
        }
    }

    /// A board as a newer program stores it: most jobs, and their limits, have an `owner`, which is
    /// the job's number.
    fn stored(&mut self) -> Value {
        let mut board = Board::default();
        for _ in 0..self.random.u32(1..9) {
            let job = self.job();
            self.put(&mut board, job);
        }
        let mut stored = serde_json::to_value(board).unwrap();
        for (number, job) in jobs(&mut stored) {
            if self.random.u8(..4) > 0 {
                job["owner"] = number.into();
                job["limits"]["owner"] = number.into();
            }
        }
        stored
    }

    /// Returns the job that had the place.
    fn put(&mut self, board: &mut Board, job: Job) -> Option<Job> {
        let stage = match self.random.u8(..6) {
            0 | 1 => {
                let list = [&mut board.todo, &mut board.done];
                let list = self.random.choice(list).unwrap();
                list.insert(self.random.usize(..=list.len()), job);
                return None;
            }
            2 => return board.workers.insert(self.random.u32(..3), job),
            3 => return board.running.replace(job),
            4 => Stage::Pending(job),
            _ => Stage::Running(job),
        };
        let (Stage::Pending(old) | Stage::Running(old)) = board.stage.replace(stage)?;
        Some(old)
    }

    fn take(&mut self, board: &mut Board) -> Option<Job> {
        let list = match self.random.u8(..5) {
            0 => &mut board.todo,
            1 => &mut board.done,
            2 => return board.workers.remove(&self.random.u32(..3)),
            3 => return board.running.take(),
            _ => {
                let (Stage::Pending(job) | Stage::Running(job)) = board.stage.take()?;
                return Some(job);
            }
        };
        let index = self.random.choice(0..list.len())?;
        Some(list.remove(index))
    }

    fn edit_plainly(&mut self, board: &mut Board, may_push: bool) {
        match self.random.u8(..4) {
            0 if may_push => board.todo.push(self.job()),
            1 => drop(board.workers.insert(100 + self.jobs_made, self.job())),
            2 => drop(self.take(board)),
            _ => {
                let listed = board.todo.iter_mut().chain(&mut board.done);
                let all = listed.chain(board.workers.values_mut());
                if let Some(job) = self
                    .random
                    .choice(Vec::from_iter(all.chain(&mut board.running)))
                {
                    job.tries = self.random.u32(..4);
                }
            }
        }
    }

    /// Without ids, a new job in the place of an old one passes for an edit, so none is put there.
    fn edit_wildly(&mut self, board: &mut Board) {
        match self.random.u8(..8) {
            0 => mem::swap(&mut board.todo, &mut board.done),
            1 if self.has_ids => {
                let job = self.job();
                self.put(board, job);
            }
            2 | 3 => {
                let mut moving = self.take(board);
                while let Some(mut job) = moving {
                    job.tries += self.random.u32(..2);
                    moving = self.put(board, job).filter(|_| self.random.bool());
                }
            }
            _ => self.edit_plainly(board, self.has_ids),
        }
    }
}

/// Every job in a board, with its number.
fn jobs(value: &mut Value) -> Vec<(u64, &mut Value)> {
    let number = value.get("id").or(value.get("serial"));
    if let Some(number) = number.and_then(Value::as_u64) {
        return vec![(number, value)];
    }
    match value {
        Value::Array(all) => all.iter_mut().flat_map(jobs).collect(),
        Value::Object(all) => all.values_mut().flat_map(jobs).collect(),
        _ => Vec::new(),
    }
}

/// The two `owner` fields of each job, by its number.
fn owners(mut board: Value) -> BTreeMap<u64, [Option<u64>; 2]> {
    let of = |job: &Value| [job["owner"].as_u64(), job["limits"]["owner"].as_u64()];
    let jobs = jobs(&mut board).into_iter();
    jobs.map(|(number, job)| (number, of(job))).collect()
}

/// Each job that remains has just the fields that it had, and each other field is reported.
#[track_caller]
fn assert_accounted_for(seed: u64, stored: &Value, carried: &Carried) {
    let written: Value = serde_json::from_slice(&carried.bytes).unwrap();
    let context = format!("seed {seed}, from {stored} to {written}");
    let mut gone = owners(stored.clone());
    for (number, found) in owners(written) {
        assert_eq!(found, gone.remove(&number).unwrap_or_default(), "{context}");
    }
    let lost = gone.values().flatten().flatten().count();
    assert_eq!(carried.dropped, lost, "{context}");
    assert_eq!(carried.dropped_names.is_empty(), lost == 0, "{context}");
}

#[test]
fn no_field_is_lost_without_a_word_or_lands_on_another_object() {
    let (mut written, mut reported, mut refused) = (0, 0, 0);
    for seed in 0..2000 {
        let mut player = Player::new(seed);
        let stored = player.stored();
        let outcome = carry(&stored.to_string(), |board: &mut Board| {
            (0..player.random.u8(1..5)).for_each(|_| player.edit_wildly(board));
        });
        match outcome {
            Ok(carried) => {
                assert_accounted_for(seed, &stored, &carried);
                written += 1;
                reported += usize::from(carried.dropped > 0);
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::InvalidInput);
                refused += 1;
            }
        }
    }
    assert!(written > 1000 && reported > 100 && refused > 100);
}

#[test]
fn an_ordinary_edit_is_never_refused() {
    for seed in 0..2000 {
        let mut player = Player::new(seed);
        let stored = player.stored();
        let outcome = carry(&stored.to_string(), |board| {
            player.edit_plainly(board, true)
        });
        let carried = outcome.unwrap_or_else(|error| panic!("seed {seed}, {stored}: {error}"));
        assert_accounted_for(seed, &stored, &carried);
    }
}
