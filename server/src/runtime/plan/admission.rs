//! Whether a request may run now. The checks come in Redis's order, so the same error wins.

use std::iter::once;

use pinion_engine::{CallerFlags, Error, Flag, FlagSet, Group, Registered};
use pinion_persistence::replay;
use pinion_resp::{Protocol, Request};

use super::{Planner, Role, Stop};
use crate::runtime::batch::{Action, Job, Join, Op};
use crate::runtime::clients::Modes;
use crate::runtime::hub::RuntimeContext;
use crate::runtime::rules::{Demand, Pause, Refusal, Route, Traits};

const NO_AUTH: Error = Error::fixed("NOAUTH Authentication required.");
const NOT_IN_MULTI: Error = Error::fixed("ERR Command not allowed inside a transaction");
pub const LOADING: Error = Error::fixed("LOADING Redis is loading the dataset in memory");
const MASTER_DOWN: Error = Error::fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);
const DEBUG_DISABLED: Error = Error::fixed(
    "ERR DEBUG command not allowed. Set enable-debug-command to \"yes\", or to \"local\" for local \
     connections only, in the configuration file, and restart the server.",
);
const MONITOR_HAS_NO_KEYS: Error = Error::fixed("ERR Replica can't interact with the keyspace");

const MAY_WRITE: FlagSet = FlagSet::of(&[Flag::Write, Flag::MayReplicate]);

impl Planner<'_> {
    /// A command's flags. EXEC stands for the commands that it runs.
    #[inline]
    fn effective_flags(&self, command: &Registered, role: Role) -> FlagSet {
        match self.intake.cursor.multi {
            Some(multi) if role == Role::Exec => command.flag_set.union(multi.any_flags),
            _ => command.flag_set,
        }
    }

    /// Whether a request that lacks memory must wait for the next batch, since the requests before
    /// it in the share may have freed some.
    #[inline]
    pub(super) fn awaits_memory_verdict(&self, command: &Registered, role: Role) -> bool {
        self.batch.out_of_memory && self.needs_new_verdict(command, role)
    }

    #[cold]
    fn needs_new_verdict(&self, command: &Registered, role: Role) -> bool {
        let needs_memory = self.effective_flags(command, role).has(Flag::DenyOom)
            || command.group == Group::Scripting
            || role == Role::Multi;
        needs_memory && !self.intake.replays && self.has_planned_write()
    }

    fn has_planned_write(&self) -> bool {
        self.batch.ops[self.first_op..].iter().rev().any(Op::may_write)
    }

    /// The flag for a script or a transaction that may run before the client's earlier writes are in
    /// the replication stream.
    pub(super) fn flag_unreleased_writes(&self) -> CallerFlags {
        let may_have = self.intake.has_held_replies || self.has_planned_write();
        if may_have { CallerFlags::FOLLOWS_WRITES } else { CallerFlags::empty() }
    }

    #[inline]
    pub(super) fn admit(
        &self,
        command: &Registered,
        role: Role,
        request: Request,
    ) -> Result<Route, Refusal> {
        if self.intake.replays {
            replay::check_database(&self.setting.runtime.shared, command, request)?;
            return Ok(self.route_of_replay(command, request));
        }
        let (rules, profile) = (self.setting.rules, &self.intake.profile);
        let (flags, multi) = (self.effective_flags(command, role), self.intake.cursor.multi);
        if role == Role::Debug && !rules.config.enable_debug_command.allows(self.intake.is_local) {
            return Err(DEBUG_DISABLED.into());
        }
        if self.intake.must_authenticate(rules) && !command.has(Flag::NoAuth) {
            return Err(NO_AUTH.into());
        }
        if multi.is_some() && command.has(Flag::NoMulti) {
            return Err(NOT_IN_MULTI.into());
        }
        if !self.flags.contains(CallerFlags::UNRESTRICTED) {
            self.user.admit(command, request)?;
        }
        let route = match rules.config.cluster_enabled {
            true => self.route(command, role, request)?,
            false if profile.modes.contains(Modes::FOLLOWS_REDIRECTS) => {
                self.route_to_master(command, role, request)?
            }
            false => Route::Free,
        };
        // It is judged again by the next rules, which may redirect it.
        if route == Route::Held {
            return Ok(route);
        }
        if rules.replication.has_outage && self.needs_master(command, role) {
            return Err(self.setting.runtime.hooks().stream.outage_error().into());
        }
        // A node that is short of memory or disk is the one whose slots are being moved away.
        let lack_of_room = |error: Error| Refusal {
            unless_moved: match route {
                Route::Moving(slot) => Some(Box::new((slot, request.to_owned()))),
                _ => None,
            },
            ..error.into()
        };
        if self.batch.out_of_memory
            && (flags.has(Flag::DenyOom) || multi.is_some() && role.is_queued())
        {
            return Err(lack_of_room(Error::OUT_OF_MEMORY));
        }
        if flags.has(Flag::Write)
            && let Some(error) = rules.write_refusal()
        {
            return Err(lack_of_room(error.clone()));
        }
        // This is how sentinels learn that a master cannot take writes.
        if role == Role::Ping
            && let Some(error) = &rules.disk_error
        {
            return Err(error.clone().into());
        }
        if profile.flags.contains(CallerFlags::SUBSCRIBED)
            && profile.protocol == Protocol::Resp2
            && !role.is_for_subscribers()
        {
            return Err(not_for_subscribers(command).into());
        }
        let lacks = |flag| {
            !command.has(flag)
                || role == Role::Exec && multi.is_some_and(|m| m.lacked_flags.has(flag))
        };
        if rules.replication.is_stale && lacks(Flag::Stale) {
            return Err(MASTER_DOWN.into());
        }
        if (rules.loading || rules.replication.is_loading) && lacks(Flag::Loading) {
            return Err(LOADING.into());
        }
        if let Some(script) = self.setting.busy
            && !command.has(Flag::AllowBusy)
        {
            return Err(script.refusal().into());
        }
        if profile.modes.contains(Modes::MONITOR)
            && (flags.has_any(MAY_WRITE) || flags.has(Flag::ReadOnly))
        {
            return Err(MONITOR_HAS_NO_KEYS.into());
        }
        Ok(route)
    }

    /// A replica sends a client that can follow to its master: with writes, and unless the client
    /// has sent READONLY, with reads.
    fn route_to_master(
        &self,
        command: &Registered,
        role: Role,
        request: Request,
    ) -> Result<Route, Refusal> {
        let rules = self.setting.rules;
        let Some(redirect) = rules.redirect_to_master() else { return Ok(Route::Free) };
        let flags = self.effective_flags(command, role);
        let demand = Demand::of(&self.setting.runtime.shared, command, request);
        let writes = flags.has(Flag::Write) || demand.is(Traits::WRITES);
        let reads = flags.has(Flag::ReadOnly) && !self.flags.contains(CallerFlags::READS_REPLICA);
        if !writes && !reads {
            return Ok(Route::Free);
        }
        // In the middle of FAILOVER the successor is still a replica, and would send the client back.
        if rules.pause != Pause::None {
            return Ok(Route::Held);
        }
        Err(Refusal { is_redirect: true, ..redirect.into() })
    }

    /// Whether an outage refuses a command. What an operator, a sentinel or a replica needs in order
    /// to end one passes.
    #[cold]
    fn needs_master(&self, command: &Registered, role: Role) -> bool {
        const PASSES: FlagSet = FlagSet::of(&[Flag::Loading, Flag::Admin, Flag::AllowBusy]);
        match (role, self.intake.cursor.multi) {
            (Role::Ping, _) => self.setting.rules.replication.is_deposed,
            (Role::Exec, Some(multi)) => multi.may_write || multi.any_flags.has(Flag::ReadOnly),
            _ => !command.flag_set.has_any(PASSES) && command.group != Group::Connection,
        }
    }

    #[inline]
    pub(super) fn is_paused(&self, command: &Registered, role: Role, request: Request) -> bool {
        match self.setting.rules.pause {
            Pause::None => false,
            Pause::Writes if role == Role::Exec => {
                self.intake.cursor.multi.is_some_and(|multi| multi.may_write)
            }
            Pause::Writes => self.may_write(command, request),
            Pause::All => true,
        }
    }

    pub(super) fn may_write(&self, command: &Registered, request: Request) -> bool {
        self.setting.runtime.shared.scripts.may_write(command, request)
    }

    /// Answers the current request with an error. That aborts an open transaction, and ends a feed,
    /// whose later requests may build on this one.
    #[cold]
    pub(super) fn reject(
        &mut self,
        command: Option<&'static Registered>,
        refusal: Refusal,
    ) -> Option<Stop> {
        let Refusal { mut error, record, is_redirect, unless_moved } = refusal;
        if self.intake.replays {
            error = replay::fatal(&error);
        }
        let in_multi = self.intake.cursor.multi.is_some();
        let unit = self.begin_unit(if in_multi {
            CallerFlags::IN_TRANSACTION
        } else {
            CallerFlags::empty()
        });
        self.intake.cursor.last_command = command;
        if let Some(multi) = &mut self.intake.cursor.multi {
            multi.has_error = true;
        }
        let is_exec = command.is_some_and(|command| self.setting.roles.of(command) == Role::Exec);
        if is_exec && !is_redirect {
            let reason = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
            error = Error::quoting("EXECABORT Transaction discarded because of: ", reason, "");
        }
        let shards = unless_moved.as_ref().map_or(self.home(), |it| self.shards_of_slot(it.0));
        let job = Job::refusing(shards, unless_moved.is_some(), move |cx, reply| {
            record.into_iter().for_each(|record| record(cx));
            if let Some((command, (slot, request))) = command.zip(unless_moved.as_deref()) {
                let (rules, requests) = (cx.rules(), &mut once((command, request.as_request())));
                error = rules
                    .slots
                    .router
                    .check_keys(cx, &rules, *slot, requests)
                    .err()
                    .unwrap_or(error);
            }
            cx.reject(command, &error, reply);
        });
        self.push(Action::Job(job), shards, unit, Join::Whole, false);
        if is_exec {
            self.end_transaction();
        }
        self.intake.replays.then_some(Stop::Broken)
    }
}

#[cold]
fn not_for_subscribers(command: &Registered) -> Error {
    Error::new(format_args!(
        "Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in \
         this context",
        command.name
    ))
}
