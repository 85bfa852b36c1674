//! A server without its sockets, whose cores plan, order, run and stitch prepared requests.

use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use pinion_engine::Recipient;
use pinion_net::Backend;
use pinion_order::{BATCHES_PER_CORE, Driver};
use pinion_resp::write_request;
use pinion_server::assembly::commands;
use pinion_server::config::Config;
use pinion_server::features::acl::Acl;
use pinion_server::features::cluster::slots::Routing;
use pinion_server::os::clock::steady_ms;
use pinion_server::runtime::batch::Replies;
use pinion_server::runtime::cores::CoreWorker;
use pinion_server::runtime::plan::{Intake, Roles, Setting};
use pinion_server::runtime::{Batch, Mail, Profile, RecordLog, Rules, Runtime};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const KEYS: usize = 1 << 20;

/// The input of batches of `batch_len` requests, which together name every key once.
pub fn inputs(command: &str, batch_len: usize) -> Vec<Vec<u8>> {
    let mut numbers = Vec::from_iter(0..KEYS);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    let input = |numbers: &[usize]| {
        let mut input = Vec::new();
        for number in numbers {
            let words = [command, &format!("key:{number:012}"), &"v".repeat(32)];
            write_request(&mut input, &words[..if command == "SET" { 3 } else { 2 }]);
        }
        input
    };
    numbers.chunks(batch_len).map(input).collect()
}

/// Has the server log its writes from now on, or no longer.
pub fn set_log(server: &'static Runtime, log: Option<Arc<dyn RecordLog>>) {
    let job = server.epoch_job(|cx| {
        cx.change_rules(|rules| rules.logs = log.is_some());
        cx.with_log(|writer| writer.switch(log));
    });
    let rules = server.rules();
    let mut batch = Batch::new(0, server.cores.len(), rules.clone());
    batch.push_job(job, &rules);
    let (batch, mut worker) = (Arc::new(batch), CoreWorker::new(server, Rc::new(|| {})));
    assert!(server.sequencer.publish(&batch, rules.epoch));
    Driver::new(&server.sequencer, 0).start(&batch, &mut worker);
    server.cores.iter().for_each(|core| _ = core.inbox.collect(&mut Vec::new()));
}

/// Sends `count` of the batches through one core, then serves until the other cores are done too.
fn run_core(
    server: &'static Runtime,
    (core, cores): (usize, usize),
    inputs: &[Vec<u8>],
    count: usize,
    busy: &AtomicUsize,
) {
    let (rules, shard_count) = (server.rules(), server.cores.len());
    let roles = Roles::new(server.shared.commands);
    let setting = Setting {
        runtime: server,
        rules: &rules,
        roles: &roles,
        admitted: &Default::default(),
        home: core,
        busy: None,
        max_ops: usize::MAX,
    };
    let (mut driver, mut worker) =
        (Driver::new(&server.sequencer, core), CoreWorker::new(server, Rc::new(|| {})));
    let recipient = Recipient { id: 1, core: core as u32, connection: 0 };
    let mut intake = Intake::new(recipient, Profile::default(), true, false);
    intake.max_ops = usize::MAX / 2;
    let mut spare: Vec<_> = (0..BATCHES_PER_CORE)
        .map(|_| Arc::new(Batch::new(core, shard_count, rules.clone())))
        .collect();
    let mut inputs = inputs.iter().cycle().skip(fastrand::usize(..inputs.len())).take(count);
    let (mut replies, mut mail, mut out, mut left) =
        (Replies::new(shard_count), Vec::new(), Vec::new(), count);
    while busy.load(Relaxed) > 0 {
        if let Some(batch) = spare.last_mut().and_then(Arc::get_mut)
            && let Some(input) = inputs.next()
        {
            batch.clear();
            intake.receive(input);
            intake.plan(batch, &setting);
            intake.commit();
            batch.peers = server.peers_of(batch, cores, steady_ms());
            let batch = spare.pop().expect("it was just planned");
            assert!(server.sequencer.publish(&batch, rules.epoch));
            driver.start(&batch, &mut worker);
        }
        if server.cores[core].inbox.collect(&mut mail) {
            driver.run_home(&mut worker);
        }
        worker.wake_sleepers();
        for message in mail.drain(..) {
            let Mail::HandedBack(batch, ..) = message else { unreachable!("nothing else is sent") };
            out.clear();
            replies.exchange(&batch);
            replies.write(&batch, 0..batch.ops.len(), &mut out);
            replies.exchange(&batch);
            spare.push(batch);
            left -= 1;
            if left == 0 {
                busy.fetch_sub(1, Relaxed);
            }
        }
    }
}

/// The time that all cores take to send `count` batches each.
pub fn run(server: &'static Runtime, cores: usize, inputs: &[Vec<u8>], count: usize) -> Duration {
    let busy = &AtomicUsize::new(cores);
    on_cores(cores, |core| {
        let started = Instant::now();
        run_core(server, (core, cores), inputs, count, busy);
        started.elapsed()
    })
}

/// Starts `work` together on some cores, each pinned to a processor. Returns the longest of their times.
pub fn on_cores(cores: usize, work: impl Fn(usize) -> Duration + Sync) -> Duration {
    let allowed = sched_getaffinity(None).unwrap();
    let processors = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)));
    assert!(cores <= processors.len(), "each core needs a processor");
    let start = Barrier::new(cores);
    let pinned = &|core: usize| {
        let mut own = CpuSet::new();
        own.set(processors[core]);
        sched_setaffinity(None, &own).unwrap();
        start.wait();
        work(core)
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|core| scope.spawn(move || pinned(core))));
        threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    })
}

pub fn filled_server(shards: usize) -> &'static Runtime {
    let mut config = Config::default();
    config.threads = shards;
    let commands = commands::registry(&config).unwrap();
    let acl = Acl::load(&config, commands).unwrap();
    let rules = Rules::new(config, Arc::new(acl), Routing::default().into());
    let server = Runtime::new(rules, commands, Backend::Epoll).unwrap();
    let sets = inputs("SET", 1);
    run(server, 1, &sets, sets.len());
    server
}
