//! Password files and the ACL file are followed while the server runs.

use std::fs;

use pinion_tests::{Server, Setup, wait_until};

fn with_password_files(password: &str) -> Setup {
    let setup = Setup::pinion(1).file("password", password).set("requirepass-file", "password");
    setup.set("requirepass-alternate-file", "alternate").set("masterauth-file", "password")
}

fn write(server: &Server, file: &str, text: &str) {
    fs::write(server.dir().join(file), text).unwrap();
}

fn accepts(server: &Server, login: &str) -> bool {
    server.connect().call(&format!("AUTH {login}")).as_error().is_none()
}

fn await_log(server: &Server, text: &str) {
    wait_until(text, || server.log().contains(text));
}

#[test]
fn a_password_is_rotated_on_servers_and_a_sentinel_with_no_restart() {
    let master = with_password_files("old\n").without_sync_delay().start();
    let replica = with_password_files("old\r\n").replica_of(&master).start();
    let monitor = format!("sentinel monitor m 127.0.0.1 {} 1\n", master.port());
    let sentinel = with_password_files("old").config(monitor).args(["--sentinel"]).start();
    let all = [&master, &replica, &sentinel];
    let mut operator = master.connect();
    operator.run("AUTH old");

    all.iter().for_each(|server| write(server, "alternate", "new\n"));
    wait_until("both are taken", || all.iter().all(|it| accepts(it, "new") && accepts(it, "old")));
    for server in all {
        write(server, "password", "new\n");
        fs::remove_file(server.dir().join("alternate")).unwrap();
    }
    wait_until("the old one is refused", || all.iter().all(|server| !accepts(server, "old")));

    for kind in ["replica", "pubsub"] {
        operator.run(&format!("CLIENT KILL TYPE {kind}"));
    }
    operator.wait_for_info("connected_slaves", 1);
    operator.wait_for_reply("PUBSUB NUMSUB __sentinel__:hello", r#"["__sentinel__:hello", 1]"#);
    let saved = fs::read_to_string(sentinel.dir().join("server.conf")).unwrap();
    assert!(
        !saved.contains("pass") && !saved.contains("auth") && !saved.contains("user"),
        "{saved}"
    );
}

#[test]
fn an_emptied_password_file_leaves_the_old_password() {
    let server = with_password_files("old").start();
    write(&server, "password", "");
    await_log(&server, "password: it holds no password");
    server.connect().check("PING", "-NOAUTH Authentication required.");
    assert!(accepts(&server, "old"));
}

#[test]
fn the_acl_file_is_followed_unless_it_is_wrong_or_would_open_the_server() {
    let users = |password| format!("user default off\nuser app on >{password} +ping\n");
    let setup = Setup::pinion(1).file("users", users("old")).set("aclfile", "users");
    let server = setup.set("aclfile-auto-reload", "yes").start();
    write(&server, "users", &users("new"));
    wait_until("the new password is taken", || accepts(&server, "app new"));
    assert!(!accepts(&server, "app old"));
    for (text, reason) in [("user app nonsense", "users:1"), ("", "without a password")] {
        write(&server, "users", text);
        await_log(&server, reason);
        assert!(accepts(&server, "app new"));
    }
}
