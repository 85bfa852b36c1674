//! What a page tells its reader to do. In Start and the guides a block is run, is saved as a file,
//! or says why it cannot be run. Any other is an error, so that none is skipped unnoticed.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

pub enum Step {
    Save { name: String, text: String },
    Run(Example),
}

/// A command, and what the page says that it prints.
pub struct Example {
    pub command: String,
    pub output: String,
}

impl Example {
    pub fn fails(&self) -> bool {
        self.command.ends_with("# fails")
    }

    pub fn repeats(&self) -> bool {
        self.command.ends_with("# repeat until")
    }

    /// Whether `printed` is the page's output, in which `...` stands for any text.
    pub fn shows(&self, printed: &str) -> bool {
        let parts: Vec<_> = trim_lines(&self.output).split("...").map(regex::escape).collect();
        let pattern = Regex::new(&format!("(?s)^{}$", parts.join(".*"))).unwrap();
        pattern.is_match(&trim_lines(printed))
    }
}

/// Drops what a page cannot show: white space at the ends of lines, such as INFO's carriage returns.
fn trim_lines(text: &str) -> String {
    text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

/// The steps of the page at `path`, which starts below `docs`.
pub fn steps(path: &str, markdown: &str) -> Vec<Step> {
    let is_tutorial = path.starts_with("start/") || path.starts_with("guides/");
    let mut steps = Vec::new();
    for (info, text) in code_blocks(markdown) {
        match info.split_whitespace().collect::<Vec<_>>()[..] {
            ["console"] => steps.extend(examples(path, &text).into_iter().map(Step::Run)),
            [_, "file:", name] => steps.push(Step::Save { name: name.into(), text }),
            [_, "not-run:", _, ..] => println!("{path}: {info}"),
            _ => assert!(!is_tutorial, "{path}: mark this block `file:` or `not-run:`\n{text}"),
        }
    }
    steps
}

/// The words after each opening fence, and the block's text.
fn code_blocks(markdown: &str) -> Vec<(String, String)> {
    let mut events = Parser::new(markdown);
    let mut blocks = Vec::new();
    while let Some(event) = events.next() {
        let info = match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => info.into_string(),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => String::new(),
            _ => continue,
        };
        let mut text = String::new();
        while let Some(Event::Text(part)) = events.next() {
            text += &part;
        }
        blocks.push((info, text));
    }
    blocks
}

fn examples(path: &str, block: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    for line in block.lines() {
        match (line.strip_prefix("$ "), examples.last_mut()) {
            (Some(command), _) => {
                examples.push(Example { command: command.into(), output: String::new() });
            }
            (None, Some(last)) if last.command.ends_with('\\') => {
                last.command += &format!("\n{line}");
            }
            (None, Some(last)) => last.output += &format!("{line}\n"),
            (None, None) => panic!("{path}: a console block must start with `$ `\n{block}"),
        }
    }
    examples
}

#[test]
fn only_dots_match_other_text() {
    let example = Example { command: String::new(), output: "(a) ...\nb\n".into() };
    assert!(example.shows("(a) 1\r\n2\r\nb\r\n"));
    assert!(!example.shows("a 1\nb\n"));
    assert!(!example.shows("(a) 1\nb\nc\n"));
}

#[test]
#[should_panic(expected = "mark this block")]
fn a_guide_cannot_skip_a_block_silently() {
    steps("guides/new.md", "```sh\ntrue\n```\n");
}
