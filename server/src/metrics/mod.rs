//! The Prometheus endpoint. A scrape costs the cores one INFO; the rest runs on threads of its own.

mod http;
mod names;
mod page;

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context;
use pinion_resp::Info;

use crate::admin::Admin;
use crate::config::BindAddress;
use crate::job::Job;
use crate::server::Server;

/// How long a scrape waits for its turn in the order, as it must behind a busy script.
const PATIENCE: Duration = Duration::from_secs(5);

/// Starts listening, if `metrics-port` is set.
pub fn start(server: &'static Server) -> anyhow::Result<()> {
    let config = server.rules().config.clone();
    let (host, port) = (&config.metrics_bind, config.metrics_port);
    if port == 0 {
        return Ok(());
    }
    let address = BindAddress { host: host.clone(), optional: false }.resolve(port);
    let listener = address
        .and_then(TcpListener::bind)
        .with_context(|| format!("Cannot serve metrics on {host} port {port}"))?;
    log::info!("Serving metrics at http://{}/metrics", listener.local_addr()?);
    Ok(http::serve(listener, move || scrape(server))?)
}

fn scrape(server: &Server) -> Option<String> {
    let (sender, receiver) = mpsc::channel();
    server.submit(Job::on(server.all_shards(), move |cx| drop(sender.send(Admin::info_all(cx)))));
    let info = receiver.recv_timeout(PATIENCE).ok()?;
    Some(names::translate(&Info::new(info)).to_string())
}
