//! Pinion has Redis's commands, and describes them to clients as Redis does.

use std::collections::BTreeMap;

use pinion_tests::{Connection, Setup, Value};

/// What is said of one command, by the name of each fact.
type Facts = BTreeMap<&'static str, String>;

fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    pairs(map).iter().find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| value)
}

fn pairs(map: &Value) -> &[(Value, Value)] {
    let Value::Map(pairs) = map else { panic!("not a map: {map}") };
    pairs
}

/// The members of a set in order, without one of them.
fn sorted_without(set: &Value, unwanted: &[&str]) -> String {
    let members = set.as_items().unwrap().iter();
    let members = members.filter(|member| !unwanted.contains(&member.as_str().unwrap()));
    let mut members: Vec<_> = members.map(Value::to_string).collect();
    members.sort();
    members.join(" ")
}

fn add_infos(infos: &Value, table: &mut BTreeMap<String, Facts>) {
    for info in infos.as_items().unwrap() {
        let [name, arity, flags, first, last, step, categories, tips, specs, subcommands] =
            info.as_items().unwrap()
        else {
            panic!("not ten elements: {info}")
        };
        let name = name.as_str().unwrap().to_lowercase();
        // No command of Pinion's is refused during a sync, or for subscribing when memory is short.
        let mut unwanted = vec!["no_async_loading"];
        unwanted.extend(name.ends_with("subscribe").then_some("denyoom"));
        // Pinion also takes Valkey's CLUSTER REPLICATE NO ONE.
        let arity = arity.as_integer().unwrap();
        let arity = if name == "cluster|replicate" { arity.abs() } else { arity };
        let mut facts = Facts::from([
            ("arity", arity.to_string()),
            ("flags", sorted_without(flags, &unwanted)),
            ("key positions", format!("{first} {last} {step}")),
            ("tips", sorted_without(tips, &[])),
        ]);
        let of_specs = |part| {
            let specs = specs.as_items().unwrap().iter();
            format!(
                "{:?}",
                specs.map(|spec| field(spec, part).unwrap().to_string()).collect::<Vec<_>>()
            )
        };
        facts.extend(["begin_search", "find_keys"].map(|part| (part, of_specs(part))));
        // Redis gives its vector set commands no category, and says that all of them write their key.
        if !facts["flags"].contains("module") {
            facts.insert("categories", sorted_without(categories, &[]));
            facts.insert("key flags", of_specs("flags"));
        }
        table.insert(name, facts);
        add_infos(subcommands, table);
    }
}

fn add_docs(docs: &Value, table: &mut BTreeMap<String, Facts>) {
    for (name, doc) in pairs(docs) {
        let facts = table.get_mut(&name.as_str().unwrap().to_lowercase()).unwrap();
        for fact in ["since", "deprecated_since", "module"] {
            facts.extend(field(doc, fact).map(|value| (fact, value.to_string())));
        }
        if !facts.contains_key("module") {
            facts.insert("group", field(doc, "group").unwrap().to_string());
        }
        field(doc, "subcommands").into_iter().for_each(|docs| add_docs(docs, table));
    }
}

fn table(mut client: Connection) -> BTreeMap<String, Facts> {
    client.run("HELLO 3");
    let mut table = BTreeMap::new();
    add_infos(&client.run("COMMAND"), &mut table);
    add_docs(&client.run("COMMAND DOCS"), &mut table);
    table
}

#[test]
fn each_command_of_redis_is_there_and_is_described_alike() {
    let redis = table(Setup::redis().start().connect());
    let pinion = table(Setup::pinion(1).start().connect());
    assert!(redis.len() > 400, "Redis lists only {} commands", redis.len());

    let mut differences = Vec::new();
    for (name, expected) in &redis {
        let actual = pinion.get(name);
        if actual != Some(expected) {
            differences.push(format!("{name}\n  Redis: {expected:?}\n  Pinion: {actual:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
