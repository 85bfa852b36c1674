//! The table as text for people: `--help TOPIC`, and the reference in `docs/reference/configuration.md`.

use super::directive::{self, Directive, Flags, Support};

/// Describes the directives that have `subject` in their name or topic.
pub(crate) fn help(subject: &str) -> String {
    let subject = subject.to_lowercase();
    let is_wanted = |row: &&Directive| {
        row.topic.to_lowercase().contains(&subject)
            || row.names.iter().any(|name| name.contains(&subject))
    };
    let entries: Vec<_> = directive::all().iter().filter(is_wanted).map(help_entry).collect();
    if entries.is_empty() { "No directive matches.".into() } else { entries.join("\n\n") }
}

fn help_entry(row: &Directive) -> String {
    let status = match row.support {
        Support::Works => "",
        Support::Ignored => "No effect. ",
        Support::Unsupported => "Only the default is accepted. ",
    };
    let default = if row.default.is_empty() { "" } else { "; default " };
    let names = row.names.join(", ");
    format!("{names}\n  {status}{}\n  Takes {}{default}{}", meaning(row), row.values, row.default)
}

/// The description, and when the directive may be set.
fn meaning(row: &Directive) -> String {
    let restriction = match row.support {
        Support::Works if row.flags.contains(Flags::IMMUTABLE) => " Start-up only.",
        Support::Works if row.flags.contains(Flags::PROTECTED) => " Protected.",
        _ => "",
    };
    format!("{}{restriction}", row.description.trim())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/configuration.md");
    const MARKER: &str =
        "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p pinion-config manual -->\n";

    fn code(text: &str) -> String {
        if text.is_empty() { String::new() } else { format!("`{text}`") }
    }

    fn names(row: &Directive) -> String {
        row.names.iter().map(|name| code(name)).collect::<Vec<_>>().join(", ")
    }

    fn rows(support: Support) -> Vec<&'static Directive> {
        directive::all().iter().filter(|row| row.support == support).collect()
    }

    /// A table for each topic.
    fn working() -> String {
        let mut page = String::new();
        for topic in rows(Support::Works).chunk_by(|a, b| a.topic == b.topic) {
            page += &format!("\n## {}\n\n", topic[0].topic);
            page += "| Directive | Values | Default | Meaning |\n|---|---|---|---|\n";
            for row in topic {
                let cells = [names(row), row.values.clone(), code(row.default), meaning(row)];
                page += &format!("| {} |\n", cells.join(" | "));
            }
        }
        page
    }

    /// One table, with a line for each reason.
    fn by_reason(support: Support, cell: fn(&Directive) -> String) -> String {
        let mut groups: Vec<(String, Vec<String>)> = Vec::new();
        for row in rows(support) {
            match groups.iter_mut().find(|(reason, _)| *reason == meaning(row)) {
                Some((_, cells)) => cells.push(cell(row)),
                None => groups.push((meaning(row), vec![cell(row)])),
            }
        }
        let line =
            |(why, cells): &(String, Vec<String>)| format!("| {} | {why} |\n", cells.join(", "));
        format!("| Directives | Why |\n|---|---|\n{}", groups.iter().map(line).collect::<String>())
    }

    fn reference() -> String {
        let with_default = |row: &Directive| {
            let default = if row.default.is_empty() { "\"\"" } else { row.default };
            code(&format!("{} {default}", row.name()))
        };
        format!(
            "{}\n## Accepted, with no effect\n\n\
             These are checked and CONFIG GET reports them, so existing files and tools work.\n\n{}\n\
             ## Not supported\n\nOnly the value shown is accepted. `loadmodule` takes only `rejson.so` and `redisbloom.so`, which are built in.\n\n{}",
            working(),
            by_reason(Support::Ignored, names),
            by_reason(Support::Unsupported, with_default),
        )
    }

    #[test]
    fn the_page_matches_the_table() {
        let page = fs::read_to_string(PAGE).unwrap();
        let (introduction, _) = page.split_once(MARKER).expect("the page has its marker");
        let wanted = [introduction, MARKER, &reference()].concat();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(PAGE, &wanted).unwrap();
        }
        assert!(fs::read_to_string(PAGE).unwrap() == wanted, "the page is stale. {MARKER}");
    }

    #[test]
    fn help_finds_aliases_and_topics() {
        assert!(help("LUA-TIME").starts_with("busy-reply-threshold, lua-time-limit\n"));
        assert!(help("snapshots").contains("dbfilename"));
        assert!(help("activerehashing").contains("No effect."));
    }
}
