//! `pinion-server --check`: whether a configuration can start, found out without changing anything.
//!
//! Only the server can tell, since an ACL rule may name any of its commands. So `pinion doctor` runs
//! this and reads its lines, each of which is `subject: text`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use crate::assembly::commands;
use crate::config::Config;
use crate::features::acl::Acl;
use crate::features::{cluster, sentinel};
use crate::os::tls::Tls;
use crate::runtime::Access;

/// Prints what would stop the start, and who could log in without a password.
pub fn report(config: &Config) -> ExitCode {
    let entered = std::env::set_current_dir(&config.dir).context("Cannot enter dir");
    let results = [
        ("start-up", entered.and_then(|()| settings(config))),
        ("ACL", report_open_user(config)),
        // The server would start on a certificate that is out of date, but no peer would talk to it.
        ("TLS", Tls::reload(config).map(drop)),
    ];
    let mut status = ExitCode::SUCCESS;
    for (subject, result) in results {
        if let Err(error) = result {
            println!("{subject}: {}", format!("{error:#}").replace(char::is_control, " "));
            status = ExitCode::FAILURE;
        }
    }
    status
}

fn report_open_user(config: &Config) -> anyhow::Result<()> {
    let acl = Acl::load(config, commands::registry(config)?)?;
    if !acl.requires_password() {
        println!("no password: default");
    } else if let Some(name) = acl.open_user() {
        println!("no password: {}", name.as_bytes().escape_ascii());
    }
    Ok(())
}

/// Refuses settings with which no start can succeed.
pub fn settings(config: &Config) -> anyhow::Result<()> {
    for (directive, file) in [("logfile", &config.logfile), ("unixsocket", &config.unixsocket)] {
        let Some(path) = file.as_ref().map(|file| config.dir.join(file)) else { continue };
        let name = path.display();
        ensure!(!path.is_dir(), "{directive} {name} is a directory");
        ensure!(
            path.parent().is_some_and(Path::is_dir),
            "The directory of {directive} {name} is missing"
        );
    }
    let has_port = config.reported_port() != 0 && !config.bind.is_empty();
    ensure!(
        has_port || config.unixsocket.is_some(),
        "The configuration gives no address to listen on"
    );
    if config.cluster_enabled {
        cluster::checked_bus_port(config)?;
    }
    if config.sentinel_mode {
        sentinel::load(config)?;
    }
    Ok(())
}
