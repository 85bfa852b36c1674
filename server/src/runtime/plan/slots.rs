//! Planning in cluster mode.

use std::ops::Range;

use pinion_engine::keyspace::slot;
use pinion_engine::{CallerFlags, Group, Registered};
use pinion_resp::Request;

use super::{Planner, Role, Stop};
use crate::runtime::batch::{Action, Job, Join};
use crate::runtime::clients::OneShot;
use crate::runtime::hub::RuntimeContext;
use crate::runtime::rules::{Demand, Refusal, Route};

impl Planner<'_> {
    #[inline]
    pub(super) fn route(
        &self,
        command: &Registered,
        role: Role,
        request: Request,
    ) -> Result<Route, Refusal> {
        let rules = self.setting.rules;
        if command.has_single_key && !rules.slots.is_handing_over {
            let slot = slot(request.word(1));
            if rules.slots.plain.contains(slot) {
                return Ok(Route::Slot(slot));
            }
        }
        self.route_in_full(command, role, request)
    }

    #[inline(never)]
    fn route_in_full(
        &self,
        command: &Registered,
        role: Role,
        request: Request,
    ) -> Result<Route, Refusal> {
        let demand = match self.intake.cursor.multi {
            Some(multi) if role == Role::Exec => multi.demand,
            _ => Demand::of(&self.setting.runtime.shared, command, request),
        };
        let (rules, flags) = (self.setting.rules, self.caller_flags());
        let routed = rules.slots.router.route(rules, demand, flags);
        routed.map_err(|error| Refusal { is_redirect: true, ..error.into() })
    }

    /// A log or a master is never redirected, but its look-ups need the slot all the same.
    #[inline]
    pub(super) fn route_of_replay(&self, command: &Registered, request: Request) -> Route {
        let config = &self.setting.rules.config;
        match (config.cluster_enabled, command.has_single_key) {
            (true, true) => Route::Slot(slot(request.word(1))),
            (true, false) if config.cluster_slot_stats_enabled => {
                let demand = Demand::of(&self.setting.runtime.shared, command, request);
                demand.only_slot().map_or(Route::Free, Route::Slot)
            }
            _ => Route::Free,
        }
    }

    /// Whether the shard has more to do for a route than running its command.
    #[inline]
    pub(super) fn needs_guard(&self, route: Route) -> bool {
        match route {
            Route::Slot(_) => self.setting.rules.config.cluster_slot_stats_enabled,
            Route::Moving(_) => true,
            Route::Free | Route::Held => false,
        }
    }

    /// Whether a command's cost may count towards a slot that only running it can tell.
    #[inline]
    pub(super) fn may_reveal_slot(&self, command: &Registered) -> bool {
        command.group == Group::Scripting && self.setting.rules.config.cluster_slot_stats_enabled
    }

    /// Plans a command that [`Self::needs_guard`]. It is not split.
    pub(super) fn guarded(
        &mut self,
        command: &'static Registered,
        words: Range<u32>,
        route: Route,
        extra: CallerFlags,
    ) {
        let (unit, call) = (self.begin_unit(extra), self.resolved(command, words, route.slot()));
        let shards = self.shards_of(&call, route.slot());
        self.intake.cursor.last_command = Some(command);
        self.push(Action::Guarded(call, route), shards, unit, Join::Whole, true);
    }

    /// Has the shard answer for a command that was queued while its slot moves. A redirection aborts
    /// the transaction, so the next request waits for it.
    pub(super) fn confirm_queued(
        &mut self,
        command: &'static Registered,
        words: &Range<u32>,
        slot: u16,
    ) -> Stop {
        let (request, shards) = (self.batch.request(words).to_owned(), self.shards_of_slot(slot));
        let job = Job::replying(shards, move |cx, reply| {
            let rules = cx.rules();
            let requests = &mut std::iter::once((command, request.as_request()));
            match rules.slots.router.check_keys(cx, &rules, slot, requests) {
                Ok(()) => reply.simple("QUEUED"),
                Err(error) => {
                    cx.edit_session(|session| session.one_shot |= OneShot::REDIRECTED);
                    cx.reject(Some(command), &error, reply);
                }
            }
        });
        let unit = self.begin_unit(CallerFlags::empty());
        self.push(Action::Job(job), shards, unit, Join::Whole, false);
        Stop::Session
    }
}
