//! The cluster's part of the rules: who owns each slot, and which are on their way in or out.

use std::any::Any;
use std::sync::Arc;

use pinion_cluster::node::{Health, Owner, Routes, SlotSet};
use pinion_engine::{CallerFlags, Context, Error, SlotCheck, WakeCheck};

use super::routing::{check_keys, check_script_request, check_waiter_request, route};
use super::transit::Transit;
use crate::runtime::{
    Demand, Epoch, Requests, Route, Rules, RuntimeContext, SlotRouter, SlotRules,
};

#[derive(Clone, Default)]
pub struct Routing {
    pub routes: Arc<Routes>,
    pub transit: Transit,
}

impl Routing {
    /// Changes it, along with what planning reads of it.
    pub fn change(cx: &mut Epoch, change: impl FnOnce(&mut Self)) {
        let mut routing = cx.rules().routing().clone();
        change(&mut routing);
        cx.change_rules(|rules| rules.slots = routing.into());
    }
}

impl From<Routing> for SlotRules {
    fn from(routing: Routing) -> Self {
        let Routing { routes, transit } = &routing;
        let plain = match routes.health {
            Health::Up => routes.mine.without(&routes.migrating.keys().copied().collect()),
            _ => SlotSet::EMPTY,
        };
        Self {
            plain: Arc::new(plain),
            is_handing_over: transit.handover.is_some() || routes.holds_commands,
            hidden: transit.hidden.clone(),
            withholds_data: routes.withholds_data,
            router: Arc::new(routing),
        }
    }
}

pub trait ClusterRules {
    fn routing(&self) -> &Routing;

    fn routes(&self) -> &Arc<Routes> {
        &self.routing().routes
    }

    fn transit(&self) -> &Transit {
        &self.routing().transit
    }
}

impl ClusterRules for Rules {
    fn routing(&self) -> &Routing {
        (&*self.slots.router as &dyn Any).downcast_ref().expect("the server routes by it")
    }
}

impl SlotRouter for Routing {
    fn route(&self, rules: &Rules, demand: Demand, caller: CallerFlags) -> Result<Route, Error> {
        route(rules, demand, caller).map_err(|redirect| redirect.error(rules, caller))
    }

    fn check_keys(
        &self,
        cx: &Context,
        rules: &Rules,
        slot: u16,
        requests: Requests,
    ) -> Result<(), Error> {
        check_keys(cx, rules, slot, requests).map_err(|it| it.error(rules, cx.caller.flags))
    }

    fn holds(&self, slot: u16) -> bool {
        matches!(self.routes.owner(slot), Owner::Me | Owner::MyMaster(_))
    }

    fn checks(&self) -> (SlotCheck, WakeCheck) {
        (check_script_request, check_waiter_request)
    }
}
