//! Files and the command line.

use super::*;

#[test]
fn a_line_means_what_it_means_to_redis() {
    for (text, name, wanted) in [
        ("requirepass #abc", "requirepass", "#abc"),
        ("requirepass a#b", "requirepass", "a#b"),
        (r#"requirepass "a \" #\x41\n""#, "requirepass", "a \" #A\n"),
        (r"requirepass 'a \' #\n'", "requirepass", r"a ' #\n"),
        ("maxmemory 1k", "maxmemory", "1000"),
        ("maxmemory 2GB", "maxmemory", "2147483648"),
        ("slave-priority 5\nreplica-priority 6", "slave-priority", "6"),
        ("slaveof a 1", "replicaof", "a 1"),
        ("replicaof a 1\nreplicaof NO ONE", "replicaof", ""),
        ("save 900 1\nsave 60 5 30 9", "save", "900 1 60 5 30 9"),
        ("save 900 1\nsave \"\"\nsave \"60 5\"", "save", "60 5"),
        ("bind 127.0.0.1 -::1", "bind", "127.0.0.1 -::1"),
        ("bind \"\"", "bind", ""),
        ("loadmodule /modules/rejson.so\nloadmodule ./redisbloom.so", "bf-initial-size", "100"),
        ("loadmodule redisbloom.so error_rate 0.1 INITIAL_SIZE 7", "bf-initial-size", "7"),
        ("loadmodule redisbloom.so bf-initial-size 8", "bf-initial-size", "8"),
        ("bf-initial-size 9\nloadmodule redisbloom.so INITIAL_SIZE 7", "bf-initial-size", "9"),
        ("unixsocketperm 0770", "unixsocketperm", "770"),
    ] {
        assert_eq!(value(&Site::new(text).load(), name), wanted, "{text}");
    }
}

#[test]
fn files_load_as_people_save_them() {
    for text in [
        "port 7000 # don't \"change\nsave 9 1\t#comment\nrequirepass #abc #comment",
        "\u{feff}port 7000\r\n\r\nsave 9 1\r\nrequirepass #abc\r\n",
        "# old Mac\rport 7000\rsave 9 1\rrequirepass #abc\r",
        "  PORT\t7000  \n\t# it's indented\nSave 9 1\nRequirePass '#abc' # \"",
    ] {
        let config = Site::new(text).load();
        let found = ["port", "save", "requirepass"].map(|name| value(&config, name));
        assert_eq!(found, ["7000", "9 1", "#abc"], "{text}");
    }
}

#[test]
fn hashes_and_passwords_in_repeated_lines_are_not_comments() {
    let hash = "f".repeat(64);
    let config = Site::new(format!(
        "user a on #{hash} #123 -get # note\nuser b off #note\nrename-command KEYS #x #note\n\
         sentinel auth-pass m #abc #note\nsentinel monitor m h 1 2 #note"
    ))
    .load_with(&["--sentinel"])
    .unwrap();
    assert_eq!(config.user, [words(&format!("a on #{hash} #123 -get")), words("b off")]);
    assert_eq!(config.rename_command, [("keys".into(), "#x".into())]);
    let lines: Vec<_> = config.sentinel.into_iter().map(|(_, words)| words).collect();
    assert_eq!(lines, [words("auth-pass m #abc"), words("monitor m h 1 2")]);
    assert_eq!(config.port, 26379);
}

#[test]
fn a_wrong_line_is_refused_with_its_place() {
    for (line, wanted) in [
        ("dir./", "'dir./': Bad directive or wrong number of arguments; did you mean 'dir'?"),
        ("maxmemroy 1", "did you mean 'maxmemory'?"),
        ("maxmemory-policy=allkeys-lru", "did you mean 'maxmemory-policy'?"),
        ("port 70000", "'port 70000': argument must be between 0 and 65535 inclusive"),
        ("threads 129", "between 1 and 128"),
        ("save #900 1", "Invalid save parameters"),
        ("bind 127.0.0.1, ::1", "separated by spaces"),
        ("logfile \"a", "Unbalanced quotes"),
        ("dir $SITE/redis.conf", "Not a directory"),
        ("rdma-port 6380", "RDMA is not supported. Only \"0\" is accepted."),
        ("loadmodule /modules/redisearch.so", "redisearch.so: Pinion loads no modules."),
        ("loadmodule redisbloom.so COLOUR red", "no such option"),
        ("loadmodule redisbloom.so INITIAL_SIZE 0", "in the range"),
        ("sentinel monitor m h 1 2", "not in sentinel mode"),
        ("include $SITE/none", "can't read $SITE/none: No such file or directory"),
    ] {
        let error = Site::new(format!("# first\r\n\r\n{line}\r\n")).error();
        assert!(
            error.starts_with("$SITE/redis.conf, line 3: ") && error.contains(wanted),
            "{error}"
        );
    }
    assert!(Site::new(b"\xff\xfep\0o\0").error().contains("UTF-16"));
}

#[test]
fn errors_hold_no_secrets() {
    for line in [
        "requirepass hunter2 x",
        "requirepass # hunter2",
        "requirepass \"hunter2",
        "requirepass\"hunter2",
        "requirepass=hunter2",
        "requirepas hunter2",
        "requirepas=hunter2",
        "password=hunter2",
        "port=1;requirepass=hunter2",
        "primaryauth hunter2 x",
        "port 1 requirepass hunter2",
        "user a \">hunter2",
        "sentinel auth-pass m hunter2",
        "loadmodule redistimeseries.so OSS_GLOBAL_PASSWORD hunter2",
        "hunter2",
    ] {
        let error = Site::new(line).error();
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert!(!start(&["--port", "--requirepass", "hunter2"]).err().unwrap().contains("hunter2"));
}

#[test]
fn includes_are_read_in_place_and_in_order() {
    let site = Site::new("port 1\ndir $SITE\ninclude conf.d/*.conf\ninclude none/*\ntimeout 3");
    site.write("conf.d/b.conf", "port 3\ntimeout 2");
    site.write("conf.d/a.conf", "port 2");
    site.write("conf.d/.c.conf", "not a directive");
    let config = site.load();
    assert_eq!((config.port, config.timeout), (3, 3));
    assert_eq!(config.file, Some(site.path("redis.conf")));

    site.write("conf.d/a.conf", "\nport x");
    assert!(site.error().starts_with("$SITE/conf.d/a.conf, line 2: "));
    site.write("conf.d/a.conf", "include redis.conf");
    assert!(site.error().ends_with("includes itself"));
}

#[test]
fn a_relative_dir_starts_at_the_previous_one() {
    let site = Site::new("dir $SITE\ndir ./data/");
    site.write("data/file", "");
    assert_eq!(site.load().dir, site.path("data"));
}

#[test]
fn the_log_is_on_unless_the_server_is_a_pure_cache() {
    for (text, wanted) in [
        ("", true),
        ("save 1 1", true),
        ("save \"\"", false),
        ("save \"\"\nsave 1 1", true),
        ("appendonly yes\nsave \"\"", true),
        ("appendonly no", false),
    ] {
        assert_eq!(Site::new(text).load().appendonly, wanted, "{text}");
    }
}

#[test]
fn a_default_is_not_given_even_if_another_directive_chose_it() {
    let config = Site::new("slave-priority 100\nsave \"\"").load();
    assert!(config.is_given("replica-priority") && !config.is_given("appendonly"));
    assert!(set(&config, &[("appendonly", "no")]).unwrap().is_given("appendonly"));
}

#[test]
fn options_follow_the_rules_of_redis() {
    let site = Site::new("save 900 1\nport 1");
    for (options, name, wanted) in [
        (&["--port", "2"][..], "port", "2"),
        (&["--maxmemory '1kb'", "--port 2"], "maxmemory", "1024"),
        (&["loglevel", "verbose"], "loglevel", "verbose"),
        (&["--requirepass", "--a b", "--port", "2"], "requirepass", "--a b"),
        (&["--requirepass", "#\"\\\n"], "requirepass", "#\"\\\n"),
        (&["--save", "100", "100"], "save", "900 1 100 100"),
        (&["--save", ""], "save", ""),
        (&["--save", "--port", "2"], "save", ""),
        (&["--port", "2", "--save"], "save", ""),
        (&["--replicaof", "host 7"], "replicaof", "host 7"),
        (&["--shutdown-on-sigint", "force", "nosave"], "shutdown-on-sigint", "nosave force"),
    ] {
        assert_eq!(value(&site.load_with(options).unwrap(), name), wanted, "{options:?}");
    }
}

#[test]
fn wrong_options_are_refused() {
    for (options, wanted) in [
        (&["--invalid"][..], "command line: '--invalid': Bad directive or wrong number of"),
        (&["--maxmemroy", "1"], "'--maxmemroy': Bad directive"),
        (&["--requirepas", "s3cret"], "'--requirepas': Bad directive"),
        (&["--requirepass=s3cret"], "put a space before its value"),
        (&["--requirepasss3cret"], "'--requirepass...': Bad directive"),
        (&["--maxmemory", "101%"], "percentage argument must be less or equal to 100"),
        (&["--port"], "'port': wrong number of arguments"),
        (&["--port", "1", "2"], r#"'port "1" "2"': wrong number of arguments"#),
        (&["--port", "--a", "--timeout", "1"], r#"'port "--a"': argument couldn't be parsed"#),
        (&["--shutdown-on-sigint"], "argument(s) must be one of the following"),
        (&["--replicaof", "a", "b"], "Invalid master port"),
        (&["--sentinel"], "a sentinel keeps its state in a file"),
    ] {
        let error = start(options).err().unwrap();
        assert!(error.contains(wanted) && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn help_and_version_start_nothing() {
    let run = |arg: &str| Config::from_args([arg.into()].into_iter()).unwrap();
    assert!(matches!(run("--help"), Startup::Help(text) if text.contains("Usage:")));
    assert!(matches!(run("-v"), Startup::Version));
}

#[test]
fn bind_wildcards_resolve() {
    let config = start(&["--bind", "* -::* ::1"]).unwrap();
    let resolved = config.bind.iter().map(|address| address.resolve(7).unwrap().to_string());
    assert_eq!(resolved.collect::<Vec<_>>(), ["0.0.0.0:7", "[::]:7", "[::1]:7"]);
}
