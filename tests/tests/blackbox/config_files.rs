//! Starting from a configuration file, and refusing a wrong one.

use std::fs;
use std::process::Command;

use pinion_tests::{Connection, Process, Program, Setup, TIMEOUT};

#[track_caller]
fn check_setting(client: &mut Connection, name: &str, value: &str) {
    client.check(&format!("CONFIG GET {name}"), &format!("[{name:?}, {value:?}]"));
}

#[track_caller]
fn check_refusal(setup: Setup, fragments: &[&str]) {
    let message = setup.start_failure();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{message}");
}

#[test]
fn a_file_as_tutorials_write_it_is_accepted() {
    let file = "\u{feff}MAXMEMORY 100MB # a cache\r\n\r\n  # indented\r\nslave-priority 7\r\n";
    let server = Setup::pinion(2).config(file).start();
    let mut client = server.connect();
    check_setting(&mut client, "maxmemory", "104857600");
    check_setting(&mut client, "replica-priority", "7");
}

#[test]
fn a_value_that_starts_with_a_hash_is_not_a_comment() {
    let server = Setup::pinion(2).config("requirepass #abc\n").start();
    let mut client = server.connect();
    client.check("GET k", "-NOAUTH Authentication required.");
    client.check("AUTH #abc", "+OK");
}

#[test]
fn later_lines_and_then_the_command_line_win() {
    let setup = Setup::pinion(2)
        .file("more.conf", "timeout 200\nmaxclients 200\ndatabases 200\n")
        .config("timeout 100\ninclude more.conf\nmaxclients 300\ndatabases 300\n");
    let server = setup.set("databases", 4).start();
    let mut client = server.connect();
    check_setting(&mut client, "timeout", "200");
    check_setting(&mut client, "maxclients", "300");
    check_setting(&mut client, "databases", "4");
}

#[test]
fn a_wrong_line_is_refused_with_its_place_and_the_nearest_directive() {
    for (line, advice) in [("dir./", "dir"), ("maxmemroy 1gb", "maxmemory")] {
        let message = Setup::pinion(2).config(format!("timeout 0\n\n{line}\n")).start_failure();
        assert!(message.contains("server.conf, line 3"), "{message}");
        assert!(message.contains(&format!("'{advice}'")), "{message}");
    }
}

#[test]
fn a_wrong_value_is_refused_with_its_place() {
    for line in
        ["maxmemory lots", "appendonly maybe", "timeout -1", "timeout", "requirepass \"open"]
    {
        check_refusal(Setup::pinion(2).config(format!("\n{line}\n")), &["server.conf, line 2"]);
    }
    let nested =
        Setup::pinion(2).config("include more.conf\n").file("more.conf", "\n\ntimeout x\n");
    check_refusal(nested, &["more.conf, line 3"]);
}

#[test]
fn a_missing_file_or_an_endless_include_is_refused() {
    check_refusal(Setup::pinion(2).config_file("absent.conf"), &["absent.conf"]);
    check_refusal(Setup::pinion(2).config("include absent.conf\n"), &["absent.conf"]);
    check_refusal(Setup::pinion(2).config("include server.conf\n"), &["server.conf"]);
}

#[test]
fn a_wrong_argument_is_refused() {
    check_refusal(Setup::pinion(2).set("maxmemroy", "1gb"), &["maxmemroy", "maxmemory"]);
    check_refusal(Setup::pinion(2).set("io-backend", "select"), &["io-backend", "epoll"]);
    check_refusal(Setup::pinion(2).set("dir", "absent"), &["absent"]);
}

#[test]
fn a_rewritten_file_keeps_comments_and_gives_the_same_settings() {
    let password = r#""a \"b\" #c\ntimeout 9""#;
    let mut server = Setup::pinion(2).config("# Our cache.\nmaxmemory 1gb\n").start();
    let mut client = server.connect();
    client.run(&format!("CONFIG SET maxmemory 2gb requirepass {password}"));
    client.run("CONFIG REWRITE");
    server.restart(&Setup::pinion(2).config_file("server.conf"));
    let mut client = server.connect();
    client.check(&format!("AUTH {password}"), "+OK");
    check_setting(&mut client, "maxmemory", "2147483648");
    check_setting(&mut client, "timeout", "0");
    assert!(fs::read_to_string(server.dir().join("server.conf")).unwrap().contains("# Our cache."));
}

#[test]
fn help_and_version_print_and_exit() {
    for (flag, fragment) in [("--help", "Usage"), ("--version", env!("CARGO_PKG_VERSION"))] {
        let mut command = Command::new(Program::Pinion.server());
        command.arg(flag);
        let mut process = Process::spawn(command);
        assert!(process.wait(TIMEOUT).success());
        assert!(process.output().contains(fragment));
    }
}

#[test]
fn the_docker_entry_point_refuses_a_password_that_the_file_overrides() {
    let server = Setup::pinion(1).config("requirepass old\n").start();
    server.connect().pipeline(["AUTH old", "ACL SETUSER default -keys", "CONFIG REWRITE"]);
    let dir = server.dir();
    fs::copy(dir.join("server.conf"), dir.join("pinion.conf")).unwrap();
    std::os::unix::fs::symlink("/bin/true", dir.join("pinion-server")).unwrap();
    let start = |password| {
        let mut command = Command::new("sh");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/docker/entrypoint"));
        command.env("PATH", format!("{}:/usr/bin:/bin", dir.display()));
        command.current_dir(dir).env("PINION_PASSWORD", password).output().unwrap()
    };
    assert!(start("old").status.success());
    let refusal = start("new");
    assert!(!refusal.status.success());
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("'user default' line"));
}

#[test]
fn a_rewrite_adds_none_of_pinions_own_directives() {
    for setup in [Setup::new(Program::Pinion), Setup::pinion(1).set("io-backend", "epoll")] {
        let server = setup.config("").start();
        server.connect().check("CONFIG REWRITE", "+OK");
        let text = fs::read_to_string(server.dir().join("server.conf")).unwrap();
        assert!(!text.contains("threads") && !text.contains("io-backend"), "{text}");
    }
}

#[test]
fn users_of_an_included_file_are_as_they_were_left_after_a_rewrite_and_a_restart() {
    let users = |password| {
        format!("user kept on >{password} +ping\nuser changed on >a\nuser deleted on >a +@all\n")
    };
    let mut server = Setup::pinion(1).file("users", users("a")).config("include users\n").start();
    for request in ["ACL SETUSER changed <a >b", "ACL DELUSER deleted", "ACL SETUSER new on >a"] {
        server.connect().run(request);
    }
    for password in ["b", "c"] {
        server.connect().check("CONFIG REWRITE", "+OK");
        // The included file still decides for a user that nobody has changed.
        server.restart(&Setup::pinion(1).file("users", users(password)).config_file("server.conf"));
        let accepts =
            |login: &str| server.connect().call(&format!("AUTH {login}")).as_error().is_none();
        assert!(accepts(&format!("kept {password}")) && accepts("changed b") && accepts("new a"));
        assert!(!accepts("kept a") && !accepts("changed a") && !accepts("deleted a"));
    }
}
