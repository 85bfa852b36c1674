//! The HTTP endpoint: metrics for Prometheus, and probes for an orchestrator.
//!
//! A scrape costs the cores one job, which only collects the replies of some commands. All the rest
//! runs on threads of its own. `/healthz` needs no core at all: a restart cures neither a long load
//! nor a long script, so those must not look like a dead process.

mod http;
mod page;
mod readiness;
mod reports;
mod table;
#[cfg(test)]
mod tests;
mod translate;

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context as _;
use pinion_engine::Context;
pub use readiness::info_readiness;

use self::http::{Answer, Resource};
use self::reports::Reports;
use crate::config::BindAddress;
use crate::runtime::{Job, Runtime};

/// How long a request waits for its turn in the order, as it must behind a busy script.
const PATIENCE: Duration = Duration::from_secs(5);

/// Starts listening, if `metrics-port` is set.
pub fn start(runtime: &'static Runtime) -> anyhow::Result<()> {
    let config = runtime.rules().config.clone();
    let host = &config.metrics_bind;
    let port = config.metrics_port;
    if port == 0 {
        return Ok(());
    }
    let address = BindAddress { host: host.clone(), optional: false }.resolve(port);
    let listener = address
        .and_then(TcpListener::bind)
        .with_context(|| format!("Cannot serve metrics on {host} port {port}"))?;
    log::info!("Serving metrics at http://{}/metrics", listener.local_addr()?);
    Ok(http::serve(listener, move |resource| get(runtime, resource))?)
}

fn get(runtime: &Runtime, resource: Resource) -> Answer {
    match resource {
        Resource::Health => Ok("ok\n".into()),
        Resource::Readiness => ask(runtime, readiness::check)?.map(|()| "ok\n".into()),
        Resource::Metrics => {
            let reports = ask(runtime, Reports::collect)?;
            let certificate_expiry = runtime.rules().tls.expiry_seconds();
            Ok(translate::translate(&reports, certificate_expiry).to_string())
        }
    }
}

/// Runs `task` with every shard held.
fn ask<R: Send + 'static>(
    runtime: &Runtime,
    task: fn(&mut Context) -> R,
) -> Result<R, &'static str> {
    let (sender, receiver) = mpsc::channel();
    runtime.submit(Job::on(runtime.all_shards(), move |cx| drop(sender.send(task(cx)))));
    receiver.recv_timeout(PATIENCE).map_err(|_| "busy")
}
