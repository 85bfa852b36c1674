//! Follows the manual as a reader would, so that no page shows a command or an output that is untrue.
//! `tests/README.md` tells authors how to write a page for it.

mod page;
mod terminal;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use page::{Example, Step};
use pinion_tests::TIMEOUT;
use terminal::Terminal;

#[test]
fn every_page_prints_what_it_shows() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("docs");
    let wanted = env::var("PINION_PAGE").unwrap_or_default();
    let pattern = format!("{}/**/*.md", glob::Pattern::escape(docs.to_str().unwrap()));
    let mut commands = 0;
    // The pages mostly wait for syncs and elections, so they run side by side.
    thread::scope(|scope| {
        for path in glob::glob(&pattern).unwrap().map(Result::unwrap) {
            let name = path.strip_prefix(&docs).unwrap().display().to_string();
            if !name.contains(&wanted) {
                continue;
            }
            let steps = page::steps(&name, &fs::read_to_string(&path).unwrap());
            let count = steps.iter().filter(|step| matches!(step, Step::Run(_))).count();
            commands += count;
            if count > 0 {
                thread::Builder::new().name(name).spawn_scoped(scope, || follow(steps)).unwrap();
            }
        }
    });
    assert!(commands > 0, "no page with {wanted:?} in its path has a command to run");
}

fn follow(steps: Vec<Step>) {
    let mut terminal = Terminal::open();
    for step in steps {
        match step {
            Step::Save { name, text } => fs::write(terminal.home().join(name), text).unwrap(),
            Step::Run(example) => check(&mut terminal, &example),
        }
    }
}

fn check(terminal: &mut Terminal, example: &Example) {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let (succeeded, output) = terminal.run(&example.command);
        if succeeded != example.fails() && example.shows(&output) {
            return;
        }
        assert!(
            example.repeats() && Instant::now() < deadline,
            "$ {}\n--- the page shows:\n{}--- it {} with:\n{output}",
            example.command,
            example.output,
            if succeeded { "succeeded" } else { "failed" },
        );
        // Each try starts a process, which would starve the servers if it had no pause.
        thread::sleep(Duration::from_millis(200));
    }
}
