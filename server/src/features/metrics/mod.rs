//! The Prometheus endpoint. A scrape costs the cores one INFO; the rest runs on threads of its own.

mod http;
mod names;
mod page;

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context;
use pinion_resp::Info;

use crate::config::BindAddress;
use crate::runtime::{Job, Runtime};

/// How long a scrape waits for its turn in the order, as it must behind a busy script.
const PATIENCE: Duration = Duration::from_secs(5);

/// Gives the text of INFO ALL, with every shard held.
type InfoAll = fn(&mut pinion_engine::Context) -> String;

/// Starts listening, if `metrics-port` is set.
pub fn start(runtime: &'static Runtime, info_all: InfoAll) -> anyhow::Result<()> {
    let config = runtime.rules().config.clone();
    let (host, port) = (&config.metrics_bind, config.metrics_port);
    if port == 0 {
        return Ok(());
    }
    let address = BindAddress { host: host.clone(), optional: false }.resolve(port);
    let listener = address
        .and_then(TcpListener::bind)
        .with_context(|| format!("Cannot serve metrics on {host} port {port}"))?;
    log::info!("Serving metrics at http://{}/metrics", listener.local_addr()?);
    Ok(http::serve(listener, move || scrape(runtime, info_all))?)
}

fn scrape(runtime: &Runtime, info_all: InfoAll) -> Option<String> {
    let (sender, receiver) = mpsc::channel();
    runtime.submit(Job::on(runtime.all_shards(), move |cx| drop(sender.send(info_all(cx)))));
    let info = receiver.recv_timeout(PATIENCE).ok()?;
    Some(names::translate(&Info::new(info)).to_string())
}
