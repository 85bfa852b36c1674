//! Scripts under a host that refuses things, and that kills them.

use std::sync::{Arc, LazyLock};

use pinion_resp::{OwnedRequest, Protocol, Reply, Request};

use super::{assert_fails, printed};
use crate::keyspace::shard_of;
use crate::{
    Caller, CallerFlags, Command, Context, Error, Flag, Host, Moment, Outputs, Registered,
    Registry, Settings, Shard, Shared, commands,
};

/// Replies with its argument, which is RESP.
const RAW: Command = Command {
    name: "raw",
    flags: &[Flag::NoScript],
    run: |_, mut args, reply| args.bytes().map(|bytes| reply.raw(bytes)),
    ..Command::BASE
};

static COMMANDS: LazyLock<Registry> = LazyLock::new(|| Registry::new(commands::all().chain([RAW])));

/// Its clock gains a second at each reading.
#[derive(Default)]
struct Mock {
    nanos: u64,
    is_replica: bool,
    is_stale: bool,
    /// Present if it kills a busy script.
    shared: Option<Arc<Shared>>,
    /// The outcomes of killing the wrong kind and then the right kind.
    kills: Vec<Result<(), Error>>,
    stats: Vec<u8>,
    endings: usize,
}

impl Host for Mock {
    fn nanos(&mut self) -> u64 {
        self.nanos += 1_000_000_000;
        self.nanos
    }

    fn permit(
        &mut self,
        _: &Caller,
        command: &Registered,
        _: Request,
        _: bool,
    ) -> Result<(), Error> {
        if command.name == "del" { Err(Error::fixed("NOPERM No deleting")) } else { Ok(()) }
    }

    fn write_refusal(&mut self, _: &Caller) -> Option<Error> {
        self.is_replica.then_some(Error::READ_ONLY)
    }

    fn is_stale(&mut self) -> bool {
        self.is_stale
    }

    fn script_is_busy(&mut self, _: &Caller, is_function: bool) -> Vec<crate::Errand> {
        if let Some(shared) = self.shared.take() {
            shared.scripts.write_function_stats(&mut Reply::new(&mut self.stats, Protocol::Resp2));
            self.kills = vec![shared.scripts.kill(!is_function), shared.scripts.kill(is_function)];
        }
        Vec::new()
    }

    fn script_ended(&mut self) -> Vec<crate::Errand> {
        self.endings += 1;
        Vec::new()
    }
}

/// The first shard of a server.
struct Rig {
    shards: [Box<Shard>; 1],
    outputs: Outputs,
    host: Mock,
    moment: Moment,
}

impl Rig {
    fn new(shard_count: usize) -> Self {
        let shared = Shared::new(&COMMANDS, shard_count, 1);
        let settings = Settings { records_effects: true, ..Settings::default() };
        let shards = [Box::new(Shard::new(0, shared, settings, 0))];
        Self {
            shards,
            outputs: Outputs::default(),
            host: Mock::default(),
            moment: Moment::default(),
        }
    }

    fn killer() -> Self {
        let mut rig = Self::new(1);
        rig.host.shared = Some(Arc::clone(&rig.shards[0].shared));
        rig
    }

    fn send(&mut self, words: &[&str]) -> String {
        let (request, mut out) = (words.iter().collect::<OwnedRequest>(), Vec::new());
        let mut cx = Context::new(&mut self.shards, &mut self.outputs, &mut self.host, self.moment);
        cx.caller.flags = CallerFlags::empty();
        let (caller, request) = (cx.caller, request.as_request());
        let command = cx.commands().resolve(request).ok().expect("a known command");
        cx.execute(command, request, None, &mut Reply::new(&mut out, Protocol::Resp2));
        assert_eq!(cx.caller, caller);
        printed(&out)
    }

    fn eval(&mut self, source: &str) -> String {
        self.send(&["EVAL", source, "0"])
    }
}

#[test]
fn a_kill_cannot_be_caught() {
    let spin = "local function spin() while true do end end ";
    for body in [
        "spin()",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "xpcall(error, spin) spin()",
        "coroutine.resume(coroutine.create(spin)) redis.pcall('set', 'k', 1) return 1",
        "while true do pcall(coroutine.wrap(function() while true do pcall(spin) end end)) end",
        "local function fan(n) if n > 0 then for i = 1, 9 do pcall(coroutine.wrap(fan), n - 1) end
         end end fan(20)",
        "load(os.clock)",
    ] {
        let mut rig = Rig::killer();
        assert_fails(rig.eval(&format!("{spin}{body}")), "Script killed by user");
        assert_eq!((&rig.host.kills[1], rig.host.endings), (&Ok(()), 1), "{body}");
        assert!(rig.outputs.effects.is_empty(), "{body}");
        assert_eq!(rig.eval("for i = 1, 2000 do end return 1"), "1");
    }
}

#[test]
fn a_script_that_has_written_is_not_killed() {
    let mut rig = Rig::killer();
    assert_eq!(rig.eval("redis.call('set', 'k', 1) for i = 1, 20000 do end return 1"), "1");
    assert!(rig.host.kills[1].as_ref().is_err_and(|error| error.text().starts_with(b"UNKILLABLE")));
    assert_fails(rig.send(&["SCRIPT", "KILL"]), "NOTBUSY");
}

#[test]
fn a_busy_function_is_described_and_killed_as_one() {
    let mut rig = Rig::killer();
    let library = "#!lua name=a\nredis.register_function('spin', function() while 1 do end end)";
    rig.send(&["FUNCTION", "LOAD", library]);
    assert_fails(rig.send(&["FCALL", "spin", "0"]), "Script killed by user");
    let wrong_kind = rig.host.kills[0].clone().expect_err("SCRIPT KILL is refused");
    assert!(wrong_kind.to_string().contains("only call FUNCTION KILL"));
    let expected = r#"["running_script", ["name", "spin", "command", ["FCALL", "spin", "0"], "#;
    assert!(printed(&rig.host.stats).starts_with(expected));
}

#[test]
fn without_every_shard_only_declared_keys_are_reached() {
    let mut rig = Rig::new(4);
    let mut names = (0..).map(|number| format!("key{number}"));
    let own = names.find(|name| shard_of(name.as_bytes(), 4) == 0).expect("some key is here");
    let other = names.find(|name| shard_of(name.as_bytes(), 4) != 0).expect("some key is not");
    let script = "return redis.call(unpack(ARGV))";
    assert_eq!(rig.send(&["EVAL", script, "1", &own, "INCR", &own]), "1");
    for words in [["INCR", &other], ["KEYS", "*"]] {
        assert_fails(rig.send(&[&["EVAL", script, "1", &own], &words[..]].concat()), "not among");
    }
    assert_eq!(rig.shards[0].shared.scripts.summary().cached_scripts, 0);
}

#[test]
fn the_effects_are_the_writes() {
    let mut rig = Rig::new(1);
    rig.eval("redis.call('get', 'k') redis.call('incr', 'k') x()");
    assert_eq!(printed(&rig.outputs.effect_bytes), r#"["incr", "k"]"#);
    assert_eq!(rig.outputs.effects.len(), 1);
}

#[test]
fn permissions_apply_to_each_command() {
    let mut rig = Rig::new(1);
    assert_fails(rig.eval("redis.call('del', 'k')"), "ERR ACL failure in script: No deleting");
    let asks = "return {redis.acl_check_cmd('get', 'k'), redis.acl_check_cmd('del', 'k')}";
    assert_eq!(rig.eval(asks), "[1, nil]");
    assert_eq!(rig.shards[0].stats.errors, 1);
}

#[test]
fn lack_of_memory_refuses_only_the_first_write() {
    let mut rig = Rig::new(1);
    rig.moment.out_of_memory = true;
    assert_fails(rig.eval("return redis.call('incr', 'k')"), "-OOM");
    assert_fails(rig.eval("#!lua\nreturn 1"), "-OOM");
    assert_eq!(rig.eval("#!lua flags=no-writes\nreturn 1"), "1");
    assert_eq!(rig.eval("#!lua flags=allow-oom\nreturn redis.call('incr', 'k')"), "1");
    assert_eq!(rig.eval("redis.call('lpop', 'none') return redis.call('incr', 'k')"), "2");
}

#[test]
fn a_replica_runs_only_readers() {
    let mut rig = Rig::new(1);
    rig.host.is_replica = true;
    assert_eq!(rig.eval("return redis.call('exists', 'k')"), "0");
    assert_fails(rig.eval("return redis.call('incr', 'k')"), "-READONLY");
    assert_fails(rig.eval("#!lua\nreturn 1"), "-READONLY");
    rig.host.is_stale = true;
    assert_fails(rig.eval("return 1"), "-MASTERDOWN");
    let shebang = "#!lua flags=no-writes,allow-stale\n";
    assert_eq!(rig.eval(&format!("{shebang}return 1")), "1");
    assert_fails(rig.eval(&format!("{shebang}redis.call('get', 'k')")), "on a stale replica");
}

#[test]
fn every_kind_of_reply_reaches_a_script() {
    let mut rig = Rig::new(1);
    let script = "return cjson.encode(redis.call('raw', ARGV[1]))";
    assert_fails(rig.send(&["EVAL", script, "0", "+OK\r\n"]), "not allowed from script");
    rig.shards[0].shared.scripts.allow_no_script_commands(true);
    assert_fails(rig.eval("redis.call('eval', 'return 1', 0)"), "not allowed from script");
    for (reply, json) in [
        ("(123\r\n", "{'big_number':'123'}"),
        (",-1.5\r\n", "{'double':-1.5}"),
        ("*3\r\n#t\r\n_\r\n*-1\r\n", "[true,null,false]"),
        ("%1\r\n$1\r\na\r\n~1\r\n$1\r\nb\r\n", "{'map':{'a':{'set':{'b':true}}}}"),
        ("|1\r\n+hint\r\n:1\r\n:7\r\n", "'7'"),
        ("=6\r\ntxt:hi\r\n", "'string':'hi'"),
    ] {
        let seen = rig.send(&["EVAL", script, "0", reply]).replace('\\', "").replace('"', "'");
        assert!(seen.contains(json), "{reply:?} gave {seen}");
    }
}
