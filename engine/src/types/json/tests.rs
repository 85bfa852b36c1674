//! Random edits of documents that cross the limits of the packed form, beside `serde_json`'s tree.

use fastrand::Rng;
use serde_json::{Value, json};

use super::edit::Editor;
use super::text::{self, Layout, Printer};
use super::tree::{Garbage, Item, Location, Node, Ref, Str, View};
use super::{Json, stored};
use crate::types::Contents;
use crate::types::extension::{Damaged, Decoder};
use crate::{Settings, Standalone};

fn random_value(rng: &mut Rng, depth: usize) -> Value {
    let len = if rng.u8(..6) == 0 { rng.usize(..200) >> (2 * (2 - depth)) } else { rng.usize(..4) };
    match rng.u8(..if depth == 0 { 6 } else { 10 }) {
        0 => [json!(null), json!(true), json!(false), json!(u64::MAX)][rng.usize(..4)].clone(),
        1 | 2 => json!(rng.i64(..) >> rng.u8(..64)),
        3 => json!([rng.f64(), rng.f32().into(), f64::from(rng.i16(..)) / 8.0][rng.usize(..3)]),
        4 => json!("é\"\n".repeat(rng.usize(..3))),
        5 => json!("x".repeat(rng.usize(..2100) >> rng.u8(..12))),
        6 | 7 => (0..len).map(|_| random_value(rng, depth - 1)).collect(),
        _ => (0..len).map(|_| (random_name(rng), random_value(rng, depth - 1))).collect(),
    }
}

fn random_name(rng: &mut Rng) -> String {
    format!("name\t{}", rng.u16(..300))
}

fn to_node(value: &Value) -> Node {
    text::parse(&value.to_string(), None).unwrap()
}

fn print(value: Ref) -> String {
    let mut printer = Printer::new(Layout::default(), usize::MAX);
    printer.print(value).unwrap();
    String::from_utf8(printer.text().to_vec()).unwrap()
}

fn to_model(value: Ref) -> Value {
    serde_json::from_str(&print(value)).unwrap()
}

/// Makes one edit of a container in both trees.
fn edit(rng: &mut Rng, editor: &mut Editor, mut model: &mut Value) {
    let mut location = Location::new();
    while editor.at(&location).len() > 0 && rng.u8(..3) > 0 {
        let container = editor.at(&location);
        let position = rng.usize(..container.len());
        let item = container.item(position);
        if item.value.shape().is_none() {
            break;
        }
        model = match container.is_object() {
            true => &mut model[item.name().as_str()],
            false => &mut model[position],
        };
        location.push(position);
    }
    if let Value::Object(members) = model {
        let name = random_name(rng);
        let value = random_value(rng, 1);
        let found = editor.at(&location).find(name.as_bytes()).map(|(position, _)| position);
        assert_eq!(found.is_some(), members.contains_key(&name));
        match found {
            Some(position) if rng.bool() => {
                editor.remove(&location, position);
                members.remove(&name);
                return;
            }
            Some(position) => {
                location.push(position);
                editor.replace(&location, to_node(&value).as_ref());
            }
            None => {
                let name = Node::scalar(View::String(Str::new(&name)));
                editor.push(&location, Item::member(&name, to_node(&value).as_ref()));
            }
        }
        members.insert(name, value);
    } else if let Value::Array(elements) = model {
        let start = rng.usize(..=elements.len());
        let end = start + (rng.usize(..=elements.len() - start) >> rng.u8(..8));
        let count = rng.usize(..150) >> rng.u8(..8);
        let depth = rng.usize(..2);
        let values: Vec<Value> = (0..count).map(|_| random_value(rng, depth)).collect();
        let nodes: Vec<Node> = values.iter().map(to_node).collect();
        let items: Vec<Item> = nodes.iter().map(|node| Item::element(node.as_ref())).collect();
        editor.splice(&location, start..end, &items);
        elements.splice(start..end, values);
    }
}

/// Gives the fields of a stored form from a list of numbers and strings.
struct Fields<'a>(std::slice::Iter<'a, Result<u64, &'a [u8]>>);

impl<'a> Decoder<'a> for Fields<'a> {
    fn unsigned(&mut self) -> Result<u64, Damaged> {
        self.0.next().and_then(|field| field.ok()).ok_or(Damaged("no number"))
    }

    fn signed(&mut self) -> Result<i64, Damaged> {
        self.unsigned().map(u64::cast_signed)
    }

    fn float(&mut self) -> Result<f32, Damaged> {
        Err(Damaged("no float"))
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        self.unsigned().map(f64::from_bits)
    }

    fn string(&mut self) -> Result<std::borrow::Cow<'a, [u8]>, Damaged> {
        self.0.next().and_then(|field| field.err()).map(Into::into).ok_or(Damaged("no string"))
    }
}

fn load(version: u16, fields: &[Result<u64, &[u8]>]) -> Result<String, Damaged> {
    stored::load(&mut Fields(fields.iter()), version).map(|root| print(root.as_ref()))
}

#[test]
fn edits_agree_with_a_plain_tree_and_leave_clones_alone() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut model = if seed % 2 == 0 { json!([random_value(rng, 2)]) } else { json!({}) };
        let mut root = to_node(&model);
        for _ in 0..4 {
            let clone = root.clone();
            let text_before = print(root.as_ref());
            let garbage = &mut Garbage::default();
            (0..40).for_each(|_| edit(rng, &mut Editor::new(&mut root, garbage), &mut model));
            assert_eq!(to_model(root.as_ref()), model, "seed {seed}");
            assert_eq!(root.as_ref().size(), to_node(&model).as_ref().size(), "seed {seed}");
            assert_eq!(print(clone.as_ref()), text_before, "seed {seed}");
        }
        let loaded = load(4, &[Err(&stored::to_cbor(root.as_ref()))]);
        assert_eq!(loaded, Ok(print(root.as_ref())), "seed {seed}");
    }
}

#[test]
fn a_repeated_name_keeps_its_first_place_and_its_last_value() {
    for count in [1, 3, 64, 65, 500] {
        let members =
            |value: &str| (0..count).map(|n| format!("\"{n}\":{value}")).collect::<Vec<_>>();
        let repeated =
            [members("0"), members("[1]").into_iter().rev().collect()].concat().join(",");
        let root = text::parse(&format!("{{{repeated}}}"), None).unwrap();
        assert_eq!(print(root.as_ref()), format!("{{{}}}", members("[1]").join(",")));
    }
}

#[test]
fn older_stored_forms_load() {
    let text = &br#"{"a":[1.5,-2,true,null,"s"]}"#[..];
    let tree: [&[Result<u64, &[u8]>]; 2] = [
        &[Ok(32), Ok(1), Ok(128), Err(b"a"), Ok(64), Ok(5), Ok(4), Ok(1.5f64.to_bits())],
        &[Ok(8), Ok(-2i64 as u64), Ok(16), Err(b"1"), Ok(1), Ok(2), Err(b"s")],
    ];
    for (version, fields) in [
        (0, &tree.concat()[..]),
        (2, &[Err(text), Ok(0)]),
        (2, &[Err(text), Ok(1), Err(b"index"), Err(b"field")]),
        (3, &[Err(text)]),
    ] {
        assert_eq!(load(version, fields).unwrap().as_bytes(), text);
    }
}

#[test]
fn damaged_cbor_is_refused() {
    let nested = |depth| [vec![0x81; depth], vec![0]].concat();
    assert!(load(4, &[Err(&nested(127))]).is_ok());
    for cbor in [
        &nested(128)[..],
        b"",
        b"\x00\x00",
        b"\x9b\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\x61\xff",
        b"\xa1\x01\x01",
        b"\xf9\x7e\x00",
        b"\x3b\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\xd8\x55\x43abc",
    ] {
        assert!(load(4, &[Err(cbor)]).is_err(), "{}", cbor.escape_ascii());
    }
}

#[test]
fn a_document_takes_less_than_its_text_and_only_a_large_one_is_freed_elsewhere() {
    let user = |id: usize| json!({"id": id * 1000, "name": "Ada Lovelace", "tags": ["a", "b"], "ok": true});
    for (count, is_slow_to_free) in [(1, false), (100, false), (10_000, true)] {
        let model = json!({"users": (0..count).map(user).collect::<Value>()});
        let document = Json(Some(to_node(&model)));
        assert!(document.heap_bytes(0) < model.to_string().len(), "{count}");
        assert_eq!(document.is_slow_to_free(), is_slow_to_free);
    }
    assert!(to_node(&json!(["x".repeat(1 << 20)])).is_slow_to_free());
}

#[test]
fn a_document_cannot_outgrow_what_a_snapshot_holds() {
    let mut engine = Standalone::new(1, Settings::default(), 0);
    let slots = format!("[{}]", ["0"; 4000].join(","));
    engine.run(&format!("JSON.SET k $ [{slots},{slots},{slots}]"));
    // The copies share their runs, so this takes little memory.
    let value = format!("'[\"{}\"]'", "x".repeat(100_000));
    let both = format!("JSON.MSET k $[1][*] {value} k $[2][*] {value}");
    const REFUSAL: &str = "-ERR the document would be too large";
    assert_eq!(engine.run(&format!("JSON.SET k $[0][*] {value}")), "+OK");
    assert_eq!(engine.run(&both), REFUSAL);
    assert_eq!(engine.run(&format!("JSON.MERGE k $[1][*] {value}")), "+OK");
    assert_eq!(engine.run(&format!("JSON.SET k $[2][*] {value}")), REFUSAL);
    assert_eq!(engine.run(&format!("JSON.ARRAPPEND k $[0][*] {value}")), REFUSAL);
}

#[test]
fn requests_past_the_limits_are_refused_and_change_nothing() {
    let settings = Settings { max_string_len: 100_000, ..Settings::default() };
    let mut engine = Standalone::new(1, settings, 0);
    let document = format!("{}{}1{}", "[".repeat(127), "1,".repeat(300), "]".repeat(127));
    assert_eq!(engine.run(&format!("JSON.SET k $ {document}")), "+OK");
    let long = "x".repeat(1000);
    for (request, error) in [
        (format!("JSON.SET k $ [{document}]"), "recursion limit exceeded"),
        ("JSON.ARRAPPEND k $..* []".into(), "recursion limit exceeded"),
        ("JSON.DEL k $..*..*..*..*..*".into(), "too many steps"),
        ("JSON.DEL k $..[?$..[?$..[?$..[?@==2]]]]".into(), "too many steps"),
        (format!("JSON.DEL k ${}", ".a".repeat(10_001)), "too complex"),
        (format!("JSON.DEL k $[?{}1{}]", "(".repeat(65), ")".repeat(65)), "too complex"),
        (format!("JSON.DEL k ${}{}", "[?@".repeat(9), "]".repeat(9)), "too complex"),
        ("JSON.DEL k \"$[?@=~'(a{999}){999}']\"".into(), "expression is too large"),
        (format!("JSON.GET k INDENT {long}"), "reply would be too long"),
        ("JSON.RESP k $..*..*".into(), "reply would be too long"),
        (format!("JSON.SET k $..[?@==1] '\"{long}\"'"), "would be too large"),
    ] {
        let reply = engine.run(&request);
        assert!(reply.starts_with('-') && reply.contains(error), "{request:.60}: {reply:.60}");
        assert_eq!(engine.run("JSON.GET k"), format!("\"{document}\""));
    }
}

#[test]
fn bson_that_is_nested_too_deeply_is_refused() {
    let nested = |depth: usize| {
        let mut bytes = Vec::new();
        for level in (1..=depth).rev() {
            bytes.extend((8 * level as u32 + 5).to_le_bytes());
            bytes.extend(b"\x03a\0");
        }
        bytes.extend(5_u32.to_le_bytes());
        bytes.resize(bytes.len() + 1 + depth, 0);
        super::bson::to_json(&bytes)
    };
    assert_eq!(nested(2).unwrap(), r#"{"a":{}}"#);
    assert!(text::parse(&nested(super::MAX_NESTING).unwrap(), None).is_ok());
    assert_eq!(nested(100_000), Err(super::TOO_DEEP));
}
