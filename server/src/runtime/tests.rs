//! Planning, batches and their way out, on one thread with no socket and no feature.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use pinion_engine::Recipient;
use pinion_net::Backend;
use pinion_order::{Driver, Fence, Mark};
use pinion_resp::write_request;

use super::batch::{Fences, Replies};
use super::cores::CoreWorker;
use super::plan::{Admitted, Intake, Roles, Setting, Stop};
use super::{Batch, Mail, OneShot, Pause, Profile, Rules, Runtime, after_release};
use crate::assembly::commands;
use crate::config::Config;
use crate::features::acl::Acl;
use crate::features::cluster::slots::Routing;
use crate::runtime::{Job, RuntimeContext};

const SHARDS: usize = 4;

/// A runtime whose cores are played by the test, and one client of it.
pub struct Rig {
    pub runtime: &'static Runtime,
    pub rules: Arc<Rules>,
    roles: Roles,
    admitted: RefCell<Admitted>,
    intake: Intake,
}

impl Rig {
    pub fn new(change: impl FnOnce(&mut Rules)) -> Self {
        let mut config = Config::default();
        config.threads = SHARDS;
        let commands = commands::registry(&config).unwrap();
        let acl = Acl::load(&config, commands).unwrap();
        let mut rules = Rules::new(config, Arc::new(acl), Routing::default().into());
        change(&mut rules);
        let runtime = Runtime::new(rules, commands, Backend::Epoll).unwrap();
        let client = Recipient { id: 1, core: 0, connection: 0 };
        let mut intake = Intake::new(client, Profile::default(), true, false);
        intake.max_ops = 1000;
        Self {
            runtime,
            rules: runtime.rules(),
            roles: Roles::new(commands),
            admitted: RefCell::default(),
            intake,
        }
    }

    /// Requests are divided by commas.
    fn send(&mut self, requests: &str) {
        let mut bytes = Vec::new();
        for request in requests.split(", ") {
            write_request(&mut bytes, Vec::from_iter(request.split(' ')));
        }
        self.intake.receive(&bytes);
    }

    fn plan(&mut self) -> (Batch, Stop) {
        let Self { runtime, rules, roles, admitted, intake } = self;
        let mut batch = Batch::new(0, SHARDS, rules.clone());
        let setting =
            Setting { runtime, rules, roles, admitted, home: 0, busy: None, max_ops: 1000 };
        let stop = intake.plan(&mut batch, &setting);
        (batch, stop)
    }

    /// Takes a batch through all its stages.
    fn run(&mut self, batch: Batch) -> (Arc<Batch>, Fences) {
        let (batch, sequencer) = (Arc::new(batch), &self.runtime.sequencer);
        let mut worker = CoreWorker::new(self.runtime, Rc::new(|| {}));
        assert!(sequencer.publish(&batch, self.rules.epoch));
        Driver::new(sequencer, 0).start(&batch, &mut worker);
        let mut mail = Vec::new();
        self.runtime.cores[0].inbox.collect(&mut mail);
        self.rules = self.runtime.rules();
        let fences = mail.into_iter().find_map(|mail| match mail {
            Mail::HandedBack(_, _, fences) => Some(fences),
            _ => None,
        });
        (batch, fences.expect("no other batch holds a shard"))
    }

    pub fn run_job(&mut self, job: Arc<Job>) -> Fences {
        let mut batch = Batch::new(0, SHARDS, self.rules.clone());
        batch.push_job(job, &self.rules);
        self.run(batch).1
    }

    /// The replies, and the effects, of requests that fit one batch.
    pub fn ask(&mut self, requests: &str) -> (String, String) {
        self.send(requests);
        let (batch, _) = self.plan();
        self.intake.commit();
        let (batch, _) = self.run(batch);
        let (mut replies, mut bytes) = (Replies::new(SHARDS), Vec::new());
        replies.exchange(&batch);
        replies.write(&batch, 0..batch.ops.len(), &mut bytes);
        (words(&bytes), words(&batch.outcome.lock().effects))
    }
}

/// RESP without its lengths.
fn words(bytes: &[u8]) -> String {
    let lines = str::from_utf8(bytes).unwrap().lines();
    Vec::from_iter(lines.filter(|line| !line.starts_with(['$', '*']))).join(" ")
}

fn logging() -> Rig {
    Rig::new(|rules| rules.logs = true)
}

#[test]
fn replies_and_effects_keep_the_order_of_the_requests_across_shards() {
    let keys = Vec::from_iter((0..20).map(|number| format!("k{number}")));
    let sets = Vec::from_iter(keys.iter().map(|key| format!("SET {key} {key}")));
    let (replies, effects) =
        logging().ask(&format!("{}, MGET {}", sets.join(", "), keys.join(" ")));
    assert_eq!(replies, "+OK ".repeat(20) + &keys.join(" "));
    assert_eq!(effects, sets.join(" "));
}

#[test]
fn a_transaction_is_one_operation_with_its_effects_together() {
    let (replies, effects) = logging().ask("MULTI, SET a 1, GET a, SET b 2, EXEC");
    assert_eq!(replies, "+OK +QUEUED +QUEUED +QUEUED +OK 1 +OK");
    assert_eq!(effects, "MULTI SET a 1 SET b 2 EXEC");
}

#[test]
fn a_split_command_has_one_effect() {
    let mut rig = logging();
    assert_eq!(rig.ask("MSET a 1 b 2 c 3").1, "MSET a 1 b 2 c 3");
    assert_eq!(rig.ask("del a x c, DEL b"), (":2 :1".into(), "del a c DEL b".into()));
}

#[test]
fn neighbours_that_need_several_shards_share_a_loan() {
    let mut rig = logging();
    let script = "EVAL return(redis.call('incr',ARGV[1])) 0";
    let requests = format!("{script} a, INCR a, INCR b, {script} b, RENAME a b, GET b");
    rig.send(&requests);
    let (batch, _) = rig.plan();
    assert_eq!(batch.loans.len(), 1);
    rig.intake.roll_back(&batch);
    let (replies, effects) = rig.ask("GET a");
    assert_eq!(replies, ":1 :2 :1 :2 +OK 2");
    assert_eq!(effects, "incr a INCR a INCR b incr b RENAME a b");
}

#[test]
fn shared_loans_give_what_single_requests_do() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let request = |_| {
            let (a, b) = (rng.char('a'..='h'), rng.char('a'..='h'));
            match rng.u8(..8) {
                0 => format!("RENAME {a} {b}"),
                1 => format!("COPY {a} {b}"),
                2 => format!("MSET {a} 1 {b} 2"),
                3 => format!("MULTI, INCR {a}, DEL {b}, EXEC"),
                4 => format!("MGET {a} {b}"),
                5 => format!("EVAL return(redis.call('append',ARGV[1],0)) 0 {a}"),
                _ => format!("INCR {a}"),
            }
        };
        let requests = Vec::from_iter((0..60).map(request));
        let mut rig = logging();
        let (replies, effects): (Vec<_>, Vec<_>) = requests.iter().map(|it| rig.ask(it)).unzip();
        let join =
            |texts: Vec<String>| Vec::from_iter(texts.join(" ").split_whitespace()).join(" ");
        let together = logging().ask(&requests.join(", "));
        assert_eq!(together, (join(replies), join(effects)), "seed {seed}");
    }
}

#[test]
fn a_request_is_admitted_anew_once_the_rules_change() {
    let mut rig = logging();
    assert_eq!(rig.ask("SET a 1, SET a 2").0, "+OK +OK");
    rig.run_job(rig.runtime.epoch_job(|cx| cx.change_rules(|rules| rules.loading = true)));
    assert!(rig.ask("SET a 3").0.starts_with("-LOADING"));
}

#[test]
fn a_refused_command_aborts_its_transaction() {
    let (replies, effects) = logging().ask("MULTI, SET a 1, GET, EXEC");
    assert!(replies.contains("-EXECABORT"), "{replies}");
    assert_eq!(effects, "");
}

#[test]
fn a_share_that_is_taken_back_is_planned_again_from_its_start() {
    let mut rig = logging();
    rig.send("INCR a, MULTI, INCR a");
    let (batch, _) = rig.plan();
    assert_eq!(rig.intake.queued().0, Some(1));
    rig.intake.roll_back(&batch);
    assert_eq!(rig.intake.queued().0, None);
    assert_eq!(rig.ask("EXEC").0, ":1 +OK +QUEUED :2");
}

#[test]
fn what_a_session_set_between_two_shares_outlasts_taking_the_second_back() {
    let mut rig = logging();
    rig.ask("GET a");
    // As the core does once it has delivered ASKING, or a transaction with a SELECT.
    rig.intake.cursor.db = 1;
    rig.intake.cursor.one_shot = OneShot::ASKING;
    rig.send("SET a 1");
    let (batch, _) = rig.plan();
    rig.intake.roll_back(&batch);
    assert_eq!((rig.intake.cursor.db, rig.intake.cursor.one_shot), (1, OneShot::ASKING));
}

#[test]
fn planning_stops_at_a_write_while_writes_are_paused() {
    let mut rig = Rig::new(|rules| rules.pause = Pause::Writes);
    rig.send("GET a, SET a 1, GET a");
    let (batch, stop) = rig.plan();
    assert!(matches!(stop, Stop::Paused));
    assert_eq!(batch.ops.len(), 1);
}

#[test]
fn a_batch_planned_under_older_rules_gets_no_ticket() {
    let mut rig = logging();
    rig.send("SET a 1");
    let (stale, epoch) = (Arc::new(rig.plan().0), rig.rules.epoch);
    rig.run_job(rig.runtime.epoch_job(|cx| cx.change_rules(|rules| rules.pause = Pause::All)));
    assert_eq!(rig.rules.pause, Pause::All);
    assert!(!rig.runtime.sequencer.publish(&stale, epoch));
}

#[test]
fn a_fence_holds_the_release_of_later_batches_but_not_their_running() {
    let (mut rig, events) = (logging(), Arc::new(Mutex::new(Vec::new())));
    let (runtime, fence) = (rig.runtime, Fence::NONE.with(Mark::Saved, 1));
    for (name, own) in [("first", fence), ("second", Fence::NONE)] {
        let events = events.clone();
        let fences = rig.run_job(Job::on(runtime.all_shards(), move |cx| {
            cx.edit_outcome(|outcome| outcome.fence = own);
            after_release(cx, move || events.lock().push(name));
        }));
        assert_eq!((fences.own, fences.all), (own, fence));
    }
    assert!(events.lock().is_empty());
    runtime.with_journal(|journal| journal.advance(runtime, Mark::Saved, 1, None));
    assert_eq!(*events.lock(), ["first", "second"]);
}
