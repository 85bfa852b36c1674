//! A shell on a machine of its own. Pages name fixed ports and start daemons, so it has a network
//! namespace with only loopback, and a process namespace whose members all die with it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use pinion_tests::{Process, Program, Tool, wait_for};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

/// Gives the programs their installed names. They are mounted, not linked, because `pinion` looks
/// for the server beside its own real path. `redis-cli` formats replies for a terminal where a
/// reader's would: unless its output is piped or captured.
const INSTALL: &str = r#"
    ip link set lo up &&
    touch "$ROOT"/bin/{pinion,pinion-server} &&
    mount --bind "$TOOL" "$ROOT/bin/pinion" &&
    mount --bind "$SERVER" "$ROOT/bin/pinion-server" &&
    PATH=$ROOT/bin:${REDIS%/*}:$PATH &&
    redis-cli() {
        if [ /dev/stdout -ef "$SCREEN" ]; then FAKETTY=1 command redis-cli "$@"; else command redis-cli "$@"; fi
    }"#;

pub struct Terminal {
    // First, so that the servers die before their directories are deleted.
    _shell: Process,
    keyboard: File,
    root: TempDir,
    commands_run: usize,
}

impl Terminal {
    pub fn open() -> Self {
        let root = tempfile::tempdir().unwrap();
        for folder in ["bin", "home"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        let pipe = root.path().join("keyboard");
        mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        // Opened for reading too, since opening it only to write would wait for the shell.
        let keyboard = File::options().read(true).write(true).open(&pipe).unwrap();

        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc", "bash"]);
        command.arg(pipe).current_dir(root.path().join("home"));
        command.env("ROOT", root.path()).env("TERM", "dumb").env_remove("REDISCLI_AUTH");
        command.env("TOOL", Tool::new(["help"]).into_command().get_program());
        command.env("SERVER", Program::Pinion.server()).env("REDIS", Program::Redis.server());

        let mut terminal =
            Self { _shell: Process::spawn(command), keyboard, root, commands_run: 0 };
        let (succeeded, output) = terminal.run(INSTALL);
        assert!(succeeded, "cannot set up the namespaces: {output}");
        terminal
    }

    /// The directory in which the shell starts.
    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// Whether `command` succeeded, and its standard output and standard error, mixed.
    pub fn run(&mut self, command: &str) -> (bool, String) {
        // Each command has a file of its own, which a job that it leaves running may go on writing.
        self.commands_run += 1;
        let name = self.commands_run.to_string();
        let script = format!(
            "SCREEN=$ROOT/{name}\n{{ {command}\n}} >\"$SCREEN\" 2>&1\necho $? >\"$SCREEN.status\"\n"
        );
        self.keyboard.write_all(script.as_bytes()).unwrap();

        let screen = self.root.path().join(name);
        let status = wait_for(&format!("`{command}` ends"), || {
            fs::read_to_string(screen.with_extension("status")).ok().filter(|s| s.ends_with('\n'))
        });
        (status == "0\n", fs::read_to_string(screen).unwrap())
    }
}
