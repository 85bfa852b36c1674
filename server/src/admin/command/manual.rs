//! Makes `docs/reference/commands.md` from the declarations.

use std::collections::BTreeMap;
use std::path::Path;

use pinion_engine::Registry;

use super::docs::group_name;
use crate::admin::debug;
use crate::config::Config;

const INTRODUCTION: &str = "\
# Commands

Every command that Pinion has, in the groups of `COMMAND DOCS`. `[…]` is optional, `|` separates choices, and `...`
repeats. A command with subcommands also has `HELP`. `COMMAND INFO name` gives a command's flags, keys and ACL categories.

This page is made from the commands' declarations: `UPDATE_DOCS=1 cargo test -p pinion-server --lib manual`.
";

fn row(name: &str, syntax: &str, summary: &str) -> String {
    let usage = format!("{} {syntax}", name.replace('|', " ").to_ascii_uppercase());
    format!("| `{}` | {summary} |\n", usage.trim_end().replace('|', "\\|"))
}

fn page(commands: &Registry) -> String {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for command in commands.all() {
        let only_groups = !command.subcommands.is_empty() && !command.arity.allows(1);
        if !only_groups && !command.name.ends_with("|help") {
            let row = row(command.name, command.syntax, command.summary);
            groups.entry(command.group).or_default().insert(command.name.replace('|', " "), row);
        }
    }
    let table = |title: &str, rows: String| {
        format!("\n## {title}\n\n| Command | What it does |\n|---|---|\n{rows}")
    };
    let mut page = INTRODUCTION.to_owned();
    for (group, rows) in groups {
        page += &table(group_name(group), rows.into_values().collect());
    }
    let debug_rows = debug::subcommands();
    let debug_rows =
        debug_rows.map(|sub| row(&format!("debug|{}", sub.name), sub.syntax, sub.summary));
    page + &table("DEBUG", debug_rows.collect())
}

#[test]
fn the_manual_is_up_to_date() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/commands.md");
    let page = page(crate::assembly::commands::registry(&Config::default()).unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "docs/reference/commands.md is stale: run this test with UPDATE_DOCS=1");
}
