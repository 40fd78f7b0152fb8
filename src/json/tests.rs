use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

mod moves;

fn path() -> LockPath {
    LockPath::new("", "/stock").unwrap()
}

/// What a lock that keeps unknown fields would write after `change`.
fn carry<T: Serialize + DeserializeOwned>(
    stored: &str,
    change: impl FnOnce(&mut T),
) -> Result<Carried> {
    let mut value: T = decode(stored.as_bytes(), &path())?;
    let before = encode(&value, &path())?;
    change(&mut value);
    let after = encode(&value, &path())?;
    carry_unknown_fields::<T>(stored.as_bytes(), &before, &after, &path())
}

fn write<T: Serialize + DeserializeOwned>(
    stored: &str,
    change: impl FnOnce(&mut T),
) -> Result<String> {
    Ok(String::from_utf8(carry(stored, change)?.bytes).unwrap())
}

/// The tests' JSON has single quotes.
fn quoted(text: &str) -> String {
    text.replace('\'', "\"")
}

#[track_caller]
fn assert_writes<T: Serialize + DeserializeOwned>(
    stored: &str,
    change: impl FnOnce(&mut T),
    expected: &str,
) {
    assert_eq!(write(&quoted(stored), change).unwrap(), quoted(expected));
}

#[track_caller]
fn assert_refuses<T: Serialize + DeserializeOwned>(
    stored: &str,
    change: impl FnOnce(&mut T),
    reason: &str,
) {
    let error = write(&quoted(stored), change).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains(reason), "{error}");
}

fn unknown<T: Serialize + DeserializeOwned>(stored: &str) -> Vec<String> {
    unknown_fields::<T>(quoted(stored).as_bytes())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
struct Item {
    id: u32,
    n: u32,
}

type Items = Vec<Item>;

const ITEMS: &str = "[{'id':1,'n':5,'x':'a'},{'id':2,'n':6,'x':'b'},{'id':3,'n':7,'x':'c'}]";

#[test]
fn a_decode_error_names_the_field_and_the_fix() {
    let text = |stored: &str| {
        let error = decode::<BTreeMap<String, Items>>(quoted(stored).as_bytes(), &path());
        let error = error.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData);
        error.to_string()
    };
    for (stored, words) in [
        ("{'a':[{'id':1}]}", ["`a[0]`", "`n`", "#[serde(default)]"]),
        ("{'a':[{'id':1,'n':'x'}]}", ["`a[0].n`", "u32", "deploy"]),
        ("{} junk", ["/stock", "not JSON", "left as it is"]),
        ("", ["/stock", "not JSON", "left as it is"]),
    ] {
        let text = text(stored);
        assert!(words.iter().all(|word| text.contains(word)), "{text}");
    }
    let long = text(&format!("{{'\\n\\u001b':'{}'}}", "é".repeat(100_000)));
    assert!(long.len() < 1000 && !long.contains(char::is_control));
}

#[test]
fn what_would_not_read_back_is_refused() {
    assert!(encode(&vec![Some(f32::NAN)], &path()).is_err());
    assert!(encode(&Some(None::<u8>), &path()).is_err());
    assert!(encode(&HashMap::from([((1, 2), 3)]), &path()).is_err());
    assert!(check_storable::<u8>(b"256", &path()).is_err());
    let text = |bytes: usize| serde_json::to_vec(&"x".repeat(bytes - 2)).unwrap();
    assert!(check_storable::<String>(&text(MAX_BYTES), &path()).is_ok());
    assert!(check_storable::<String>(&text(MAX_BYTES + 1), &path()).is_err());
}

#[test]
fn names_are_few_short_and_printable() {
    assert_eq!(unknown::<Items>(ITEMS), ["[].x"]);
    assert!(unknown::<Item>(" { 'n': 1, 'id': 2 } ").is_empty());
    assert!(unknown::<Item>("junk").is_empty());
    let long = "é".repeat(500);
    let fields: String = (0..50).map(|n| format!(",'{n}\\n{long}':0")).collect();
    let names = unknown::<Item>(&format!("{{'id':1,'n':1{fields}}}"));
    assert_eq!(names.len(), MAX_NAMED);
    assert!(names[3].starts_with("3\\né") && names[3].chars().count() < 210);
}

#[test]
fn numbers_stay_exact() {
    let odd = "[123456789012345678901234567890123456789012,1e999,0.10000000000000000000001,-0]";
    #[derive(Serialize, Deserialize)]
    struct Wide {
        big: u128,
        real: f64,
    }
    assert_writes(
        &format!("{{'odd':{odd},'big':{},'real':5e-324}}", u128::MAX),
        |wide: &mut Wide| wide.big -= 1,
        &format!("{{'big':{},'real':5e-324,'odd':{odd}}}", u128::MAX - 1),
    );
}

#[test]
fn a_field_stays_while_its_object_does() {
    type Shelves = BTreeMap<u8, Option<Item>>;
    assert_writes(
        "{'1':{'id':1,'n':1,'x':1},'2':{'id':2,'n':2,'x':2},'3':{'\\'':{},'id':3,'n':3}}",
        |shelves: &mut Shelves| {
            shelves.remove(&1);
            shelves.insert(2, None);
            shelves.insert(3, Some(Item { id: 3, n: 9 }));
            shelves.insert(4, Some(Item::default()));
        },
        "{'2':null,'3':{'id':3,'n':9,'\\'':{}},'4':{'id':0,'n':0}}",
    );
    #[derive(Serialize, Deserialize)]
    struct Empty {}
    assert_writes("{'a':1,'b':2}", |_: &mut Empty| {}, "{'a':1,'b':2}");
}

#[test]
fn fields_that_are_read_are_not_unknown() {
    #[derive(Serialize, Deserialize)]
    struct Renamed {
        #[serde(alias = "old")]
        new: Item,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<Value>,
        #[serde(default, skip_serializing)]
        legacy: u8,
    }
    #[derive(Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        inner: Renamed,
    }
    let stored = "{'old':{'id':1,'n':2,'x':3},'note':null,'legacy':4,'y':5}";
    let expected = "{'new':{'id':1,'n':4,'x':3},'y':5}";
    let migrate = |value: &mut Renamed| value.new.n = value.legacy.into();
    assert_writes(stored, migrate, expected);
    assert_writes(stored, |flat: &mut Flat| migrate(&mut flat.inner), expected);
    assert_eq!(unknown::<Renamed>(stored), ["old.x", "y"]);
    assert_eq!(unknown::<Flat>(stored), ["old.x", "y"]);
}

#[test]
fn a_flattened_map_knows_every_field() {
    #[derive(Serialize, Deserialize)]
    struct Open {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    assert!(unknown::<Open>("{'x':1,'id':2}").is_empty());
    let clear = |open: &mut Open| open.rest.clear();
    assert_writes("{'x':1,'id':2}", clear, "{'id':2}");
}

#[test]
fn a_field_in_an_object_that_is_not_written_back_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "is_zero")]
        item: Item,
    }
    fn is_zero(item: &Item) -> bool {
        item.n == 0
    }
    let stored = "{'item':{'id':0,'n':0,'x':1}}";
    assert_eq!(unknown::<Sparse>(stored), ["item.x"]);
    assert_refuses(stored, |_: &mut Sparse| {}, "`item.x`");
}

macro_rules! state {
    ($name:ident $(, $($tagging:tt)+)?) => {
        #[derive(Serialize, Deserialize)]
        $(#[serde($($tagging)+)])?
        enum $name {
            Open { n: u8 },
            Shut { by: u8 },
        }
    };
}
state!(External);
state!(Internal, tag = "t");
state!(Adjacent, tag = "t", content = "c");
state!(Untagged, untagged);

#[test]
fn fields_are_kept_within_a_variant_and_never_moved_to_another() {
    let stored = "{'Open':{'n':1,'x':2}}";
    let expected = "{'Open':{'n':3,'x':2}}";
    assert_writes(stored, |s| *s = External::Open { n: 3 }, expected);
    assert_writes(
        stored,
        |s| *s = External::Shut { by: 3 },
        "{'Shut':{'by':3}}",
    );

    let stored = "{'t':'Open','n':1,'x':2}";
    let expected = "{'t':'Open','n':3,'x':2}";
    assert_eq!(unknown::<Internal>(stored), ["x"]);
    assert_writes(stored, |s| *s = Internal::Open { n: 3 }, expected);
    assert_refuses(stored, |s| *s = Internal::Shut { by: 3 }, "variant");

    let stored = "{'c':{'n':1,'x':2},'t':'Open'}";
    let expected = "{'t':'Open','c':{'n':3,'x':2}}";
    assert_writes(stored, |s| *s = Adjacent::Open { n: 3 }, expected);
    assert_refuses(stored, |s| *s = Adjacent::Shut { by: 3 }, "variant");

    let stored = "{'n':1,'x':2}";
    assert_writes(stored, |s| *s = Untagged::Open { n: 3 }, "{'n':3,'x':2}");
    assert_refuses(stored, |s| *s = Untagged::Shut { by: 3 }, "variant");
}

#[test]
fn one_key_can_be_an_alias_in_one_variant_and_unknown_in_another() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "t")]
    enum Mixed {
        A {
            #[serde(alias = "x")]
            n: u8,
        },
        B {
            n: u8,
        },
    }
    assert_writes(
        "[{'t':'A','x':1},{'t':'B','n':2,'x':3}]",
        |_: &mut Vec<Mixed>| {},
        "[{'t':'A','n':1},{'t':'B','n':2,'x':3}]",
    );
}

#[test]
fn many_aliases_do_not_hide_an_unknown_field() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "t")]
    enum Row {
        A {
            #[serde(alias = "old")]
            n: u32,
        },
    }
    let rows = |key: &str| {
        let row = |n| format!("{{'t':'A','{key}':{n},'x':{n}}}");
        format!("[{}]", (0..300).map(row).collect::<Vec<_>>().join(","))
    };
    assert_writes(&rows("old"), |_: &mut Vec<Row>| {}, &rows("n"));
}

#[test]
fn elements_keep_their_fields_through_pushes_removals_and_edits() {
    assert_writes(
        ITEMS,
        |items: &mut Items| {
            items.remove(0);
            items[0].n = 60;
            items.push(Item { id: 4, n: 8 });
        },
        "[{'id':2,'n':60,'x':'b'},{'id':3,'n':7,'x':'c'},{'id':4,'n':8}]",
    );
    assert_writes(
        ITEMS,
        |items: &mut Items| items.iter_mut().for_each(|item| item.n = 0),
        "[{'id':1,'n':0,'x':'a'},{'id':2,'n':0,'x':'b'},{'id':3,'n':0,'x':'c'}]",
    );
    assert_writes(ITEMS, Items::clear, "[]");
}

#[test]
fn arrays_whose_elements_cannot_be_followed_are_refused() {
    assert_refuses(ITEMS, |items: &mut Items| items.swap(0, 2), "reordered");
    let replace = |items: &mut Items| items[1] = Item { id: 9, n: 9 };
    assert_refuses(ITEMS, replace, "which element");
    // This is an exchange of the counts, or else a swap that exchanged the ids.
    let exchange = |items: &mut Items| (items[0].n, items[1].n) = (6, 5);
    assert_refuses(ITEMS, exchange, "which element");

    #[derive(Serialize, Deserialize)]
    struct Count {
        n: u8,
    }
    let add_one = |all: &mut Vec<Count>| all.iter_mut().for_each(|count| count.n += 1);
    assert_refuses("[{'n':1},{'n':2,'x':1}]", add_one, "which element");
}

#[test]
fn equal_elements_can_be_removed_only_if_their_unknown_fields_are_equal_too() {
    let pop = |items: &mut Items| items.truncate(1);
    let same = "[{'id':1,'n':1,'x':1},{'id':1,'n':1,'x':1}]";
    assert_writes(same, pop, "[{'id':1,'n':1,'x':1}]");
    let different = "[{'id':1,'n':1,'x':1},{'id':1,'n':1,'x':2}]";
    assert_refuses(different, pop, "which element");
    assert_writes(different, |_: &mut Items| {}, different);
}

#[test]
fn a_set_keeps_each_field_with_its_element() {
    assert_writes(
        "[{'id':2,'n':0,'x':'b'},{'id':1,'n':0,'x':'a'}]",
        |set: &mut BTreeSet<Item>| assert!(set.insert(Item::default())),
        "[{'id':0,'n':0},{'id':1,'n':0,'x':'a'},{'id':2,'n':0,'x':'b'}]",
    );
    assert_eq!(unknown::<HashSet<Item>>(ITEMS), ["[].x"]);
}

#[test]
fn deep_and_large_unknown_fields_are_handled() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let stored = format!("{{'id':1,'n':1,'x':{deep}}}");
    assert_writes(&stored, |_: &mut Item| {}, &stored);
    let full = format!("{{'id':1,'n':1,'x':'{}'}}", "x".repeat(MAX_BYTES - 21));
    assert_refuses(&full, |item: &mut Item| item.n = 10, "too large");
}

/// A newer program has given every item a field `x`, equal to its id. Whatever an older one does to
/// the list, each item keeps its own `x`, or the write is refused.
#[test]
fn random_changes_never_lose_or_misplace_a_field() {
    let mut written = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let item = |id| json!({"id": id, "n": random.u32(..4), "x": id});
        let stored = Value::from_iter((0..seed % 7).map(item)).to_string();
        let mut expected = Vec::new();
        let outcome = write(&stored, |items: &mut Items| {
            for step in 0..random.u32(1..4) {
                let (len, id) = (items.len(), 100 + step);
                match random.u8(..7) {
                    // A new item that shared a count with a removed one would be that one, edited.
                    0 | 1 => items.insert(random.usize(..=len), Item { id, n: id }),
                    _ if len == 0 => {}
                    2 | 3 => drop(items.remove(random.usize(..len))),
                    4 | 5 => {
                        let item = &mut items[random.usize(..len)];
                        item.n = item.n / 4 * 4 + random.u32(..4);
                    }
                    _ => items.swap(random.usize(..len), random.usize(..len)),
                }
            }
            expected.extend(items.iter().map(|&Item { id, n }| match id {
                100.. => json!({"id": id, "n": n}),
                _ => json!({"id": id, "n": n, "x": id}),
            }));
        });
        match outcome {
            Ok(text) => {
                let found: Vec<Value> = serde_json::from_str(&text).unwrap();
                assert_eq!(found, expected, "seed {seed}, from {stored}");
                written += 1;
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidInput),
        }
    }
    assert!(written > 1500, "only {written} changes were accepted");
}

fn random_json(random: &mut fastrand::Rng, depth: u8) -> Value {
    let count = random.usize(..4);
    match random.u8(..if depth == 0 { 2 } else { 5 }) {
        0 => json!(random.u8(..3)),
        1 => json!(["é", "\"", "}"][random.usize(..3)]),
        2 => (0..count).map(|_| random_json(random, depth - 1)).collect(),
        _ => (0..count)
            .map(|_| {
                (
                    random.char('a'..='d').to_string(),
                    random_json(random, depth - 1),
                )
            })
            .collect(),
    }
}

#[test]
fn random_documents_survive_a_type_that_knows_part_of_them() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Partial {
        List(Vec<Partial>),
        Known {
            #[serde(skip_serializing_if = "Option::is_none")]
            a: Option<Box<Partial>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            b: Option<Box<Partial>>,
        },
        Leaf(Value),
    }
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let document = random_json(&mut random, 4);
        let stored = format!(" {document:#} ");
        let kept = write(&stored, |_: &mut Partial| {});
        let kept = kept.unwrap_or_else(|error| panic!("{error}: {document}"));
        assert_eq!(kept.parse::<Value>().unwrap(), document, "seed {seed}");

        let other = serde_json::from_value(random_json(&mut random, 4)).unwrap();
        let expected = serde_json::to_string::<Partial>(&other).unwrap();
        if let Ok(text) = write(&stored, |value: &mut Partial| *value = other) {
            assert_eq!(reencode::<Partial>(text.as_bytes()), Some(expected));
        }
    }
}
