//! The steps of a shutdown, each an epoch job that does what it can and comes back later.
//!
//! ```text
//! hand over ──▶ pause writes ──▶ wait for replicas and the log ──▶ save ──▶ report `Stopped`
//! ```
//!
//! The server answers meanwhile, and until the last step the shutdown can be called off. Unless it is
//! forced, it fails rather than exit with data that a start would not find.

use std::time::{Duration, Instant};

use pinion_engine::{NoticeKind, Recipient};

use super::handover::Handover;
use super::{Event, Lifecycle};
use crate::admin::Admin;
use crate::config::ShutdownFlags;
use crate::features::storage::{self, LogHealth};
use crate::features::{cluster, replication};
use crate::runtime::pause::{self, Purpose};
use crate::runtime::{Epoch, Pause, RuntimeContext, after_release};

/// How often a shutdown looks whether it may go on.
const POLL_PERIOD: Duration = Duration::from_millis(50);

/// A shutdown that has been asked for.
pub(super) struct Shutdown {
    /// Tells its jobs from those of one that was aborted.
    asked: Instant,
    flags: ShutdownFlags,
    /// The clients that hear of it only if it fails.
    clients: Vec<Recipient>,
    handover: Option<Handover>,
    /// From when the replication stream has had every write.
    paused_since: Option<Instant>,
}

impl Lifecycle {
    /// How long a shutdown has waited for replicas or for the log.
    pub fn time_waited(&self) -> Option<Duration> {
        Some(self.shutdown.lock().as_ref()?.paused_since?.elapsed())
    }

    fn edit<R>(&self, asked: Instant, change: impl FnOnce(&mut Shutdown) -> R) -> Option<R> {
        self.shutdown.lock().as_mut().filter(|shutdown| shutdown.asked == asked).map(change)
    }
}

/// Begins a shutdown, or gives the one under way new flags.
pub(super) fn request(admin: &'static Admin, flags: ShutdownFlags, client: Option<Recipient>) {
    // A busy script has not been logged, so the log is whole without it.
    if flags.contains(ShutdownFlags::NOSAVE) && admin.runtime.busy.lock().is_some() {
        return admin.lifecycle.report(Event::Stopped);
    }
    let mut pending = admin.lifecycle.shutdown.lock();
    let shutdown = pending.get_or_insert_with(|| {
        let asked = Instant::now();
        proceed_after(admin, Duration::ZERO, asked);
        Shutdown { asked, flags, clients: Vec::new(), handover: None, paused_since: None }
    });
    shutdown.flags = flags;
    shutdown.clients.extend(client);
}

fn proceed_after(admin: &Admin, delay: Duration, asked: Instant) {
    admin.runtime.submit_after(delay, admin.runtime.epoch_job(move |cx| proceed(cx, asked)));
}

/// Stops the server, or comes back later if it must wait.
fn proceed(cx: &mut Epoch, asked: Instant) {
    let admin = Admin::of(cx);
    let rules = cx.rules();
    let pending = admin.lifecycle.edit(asked, |it| (it.flags, it.paused_since));
    let Some((flags, paused_since)) = pending else { return };
    let Some(paused_since) = paused_since else { return leave_office(cx, asked, flags) };
    let lagging = replication::lagging_replicas(admin.replication);
    let awaits_replicas = !lagging.is_empty()
        && !flags.contains(ShutdownFlags::NOW)
        && paused_since.elapsed().as_secs() < rules.config.shutdown_timeout;
    let is_forced = flags.contains(ShutdownFlags::FORCE);
    let log = admin.storage.log_health();
    if awaits_replicas || matches!(log, LogHealth::Forming) && !is_forced && !rules.loading {
        return proceed_after(admin, POLL_PERIOD, asked);
    }
    lagging.iter().for_each(|name| log::warn!("Lagging replica {name} may lack the last writes"));
    if let count @ 1.. = replication::replica_count(admin.replication) {
        log::info!("{} of {count} replicas are in sync", count.saturating_sub(lagging.len()));
    }
    stop(cx, flags, log);
}

/// Waits for a replica to take over, if one can, or for a master to be told. Then stops the writes.
fn leave_office(cx: &mut Epoch, asked: Instant, flags: ShutdownFlags) {
    let admin = Admin::of(cx);
    let earlier = admin.lifecycle.edit(asked, |shutdown| shutdown.handover.take()).flatten();
    cluster::with_node(admin.cluster, |node| node.set_stopping(true));
    replication::set_leaving(admin.replication, true);
    let is_wanted = flags.contains(ShutdownFlags::FAILOVER) || !flags.contains(ShutdownFlags::NOW);
    if is_wanted
        && let Some(mut handover) = earlier.or_else(|| Handover::start(cx))
        && handover.advance(cx)
    {
        admin.lifecycle.edit(asked, |shutdown| shutdown.handover = Some(handover));
        return proceed_after(admin, POLL_PERIOD, asked);
    }
    // The link falls silent during the final snapshot. After the timeout there is no more to gain.
    let timeout = Duration::from_millis(cx.rules().config.safe_failover_timeout);
    if replication::owes_leave(admin.replication) && asked.elapsed() < timeout {
        return proceed_after(admin, POLL_PERIOD, asked);
    }
    let has_slots = cluster::with_node(admin.cluster, |node| node.me().is_voter()) == Some(true);
    if has_slots && flags.contains(ShutdownFlags::SAFE) && !flags.contains(ShutdownFlags::FORCE) {
        log::warn!("Not shutting down: this master has slots, and SAFE was given without FORCE");
        cancel(cx);
    } else {
        stop_writes(cx, asked, flags);
    }
}

/// Saves if that is wanted, and stops the server unless data would be lost. Writes are paused.
fn stop(cx: &mut Epoch, flags: ShutdownFlags, log: LogHealth) {
    let admin = Admin::of(cx);
    let rules = cx.rules();
    replication::hush(admin.replication, true);
    let position = replication::position(admin.replication);
    let by_default = !flags.contains(ShutdownFlags::NOSAVE) && !rules.config.save.is_empty();
    let has_data = !rules.loading && !rules.config.sentinel_mode;
    let mut is_safe = true;
    if (flags.contains(ShutdownFlags::SAVE) || by_default) && has_data {
        log::info!("Saving the final RDB snapshot before exiting");
        is_safe = storage::save_now(cx, position).is_ok();
    }
    if let LogHealth::Failed(failure) = log {
        log::warn!("The log is incomplete: {failure}");
        is_safe &= flags.contains(ShutdownFlags::NOSAVE);
    }
    if is_safe || flags.contains(ShutdownFlags::FORCE) {
        pause::start(cx, Purpose::Shutdown, Pause::All, None);
        cx.with_log(move |writer| {
            // With its position, a restart goes on in the stream without a full sync.
            position.into_iter().for_each(|position| writer.append(&position.to_record()));
            admin.lifecycle.report(Event::Stopped);
        });
    } else {
        log::warn!("Errors trying to shut down the server; SHUTDOWN FORCE exits regardless");
        cancel(cx);
    }
}

/// Lets the writes that have run reach the replication stream, and then goes on.
fn stop_writes(cx: &mut Epoch, asked: Instant, flags: ShutdownFlags) {
    pause::start(cx, Purpose::Shutdown, Pause::Writes, None);
    let admin = Admin::of(cx);
    after_release(cx, move || {
        if !flags.contains(ShutdownFlags::NOW)
            && !replication::lagging_replicas(admin.replication).is_empty()
        {
            log::info!("Waiting for replicas before shutting down");
            replication::ask_for_acks(admin.replication);
        }
        admin.lifecycle.edit(asked, |shutdown| shutdown.paused_since = Some(Instant::now()));
        proceed_after(admin, Duration::ZERO, asked);
    });
}

/// Returns whether a shutdown was under way.
pub(super) fn cancel(cx: &mut Epoch) -> bool {
    let admin = Admin::of(cx);
    let Some(shutdown) = admin.lifecycle.shutdown.lock().take() else { return false };
    pause::end(cx, Purpose::Shutdown);
    replication::hush(admin.replication, false);
    cluster::with_node(admin.cluster, |node| node.set_stopping(false));
    replication::set_leaving(admin.replication, false);
    cx.outputs.send(shutdown.clients, NoticeKind::Unblocked { wrote: false }, |reply| {
        reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
    });
    true
}
