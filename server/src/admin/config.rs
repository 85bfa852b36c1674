//! CONFIG, and putting a changed configuration into effect.

use std::sync::Arc;

use pinion_engine::{Args, Arity, Command, CommandResult, Context, Error, glob};
use pinion_resp::Reply;

use super::{OPERATOR, OPERATOR_IN_EPOCH, OPERATOR_ON_ALL_SHARDS, info};
use crate::admin::Admin;
use crate::config::{Config, RewriteError, SetError};
use crate::features::{acl, cluster, eviction, replication, storage};
use crate::in_epoch;
use crate::os::tls::Tls;
use crate::os::{descriptors, logging};
use crate::runtime::{Epoch, RuntimeContext};

pub const COMMANDS: &[Command] = &[GET, SET, REWRITE, RESETSTAT];

const GET: Command = Command {
    name: "config|get",
    syntax: "parameter [parameter ...]",
    summary: "Returns the directives whose names match the patterns.",
    arity: Arity::AtLeast(3),
    flags: OPERATOR,
    run: get,
    ..Command::BASE
};

fn get(cx: &mut Context, args: Args, reply: &mut Reply) -> CommandResult {
    let pairs = cx.rules().config.get(args, glob::matches);
    reply.map(pairs.len());
    for (name, value) in pairs {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

const SET: Command = in_epoch!(
    set,
    Command {
        name: "config|set",
        syntax: "parameter value [parameter value ...]",
        summary: "Changes directives at once: all of them, or none if one fails.",
        arity: Arity::AtLeast(4),
        flags: OPERATOR_IN_EPOCH,
        ..Command::BASE
    }
);

fn set(cx: &mut Epoch, mut args: Args, reply: &mut Reply) -> CommandResult {
    let mut pairs = Vec::new();
    while let Some(name) = args.next() {
        pairs.push((name, args.bytes()?));
    }
    let old = cx.rules().config.clone();
    let allow_protected = old.enable_protected_configs.allows(cx.client().is_local());
    let new = old.with_changes(&pairs, allow_protected).map_err(|error| match error {
        // It may be the rest of a password that has a space.
        SetError::Unknown(_) if pairs.iter().any(|(name, _)| Config::is_sensitive(name)) => {
            Error::new(SetError::Unknown("(redacted)".into()))
        }
        error => Error::new(error),
    })?;
    let old_tls = cx.rules().tls.clone();
    reload_tls(cx, &new, &pairs).map_err(Error::new)?;
    if let Err(error) = switch(cx, &old, &Arc::new(new)) {
        cx.change_rules(|rules| rules.tls = old_tls);
        return Err(Error::new(error));
    }
    reply.ok();
    Ok(())
}

/// To set any `tls-*` directive, even to the value that it has, reads the certificates again.
fn reload_tls(cx: &mut Epoch, new: &Config, pairs: &[(&[u8], &[u8])]) -> Result<(), SetError> {
    let mut names = pairs.iter().map(|(name, _)| String::from_utf8_lossy(name).to_lowercase());
    let Some(name) = names.find(|name| name.starts_with("tls-")) else { return Ok(()) };
    let tls = Tls::reload(new).map_err(|error| {
        SetError::failed(&name, format_args!("Unable to update TLS configuration: {error:#}"))
    })?;
    cx.change_rules(|rules| rules.tls = tls);
    Ok(())
}

/// Makes something that follows the configuration go from the first one to the second.
type Step = fn(&mut Epoch, &Config, &Arc<Config>) -> Result<(), SetError>;

/// Puts `new` into effect or, if a step fails, takes back the steps before it.
fn switch(cx: &mut Epoch, old: &Arc<Config>, new: &Arc<Config>) -> Result<(), SetError> {
    const STEPS: [Step; 6] = [fit_clients, adopt, listen, enter_directory, follow_log, persist];
    for (done, step) in STEPS.iter().enumerate() {
        let Err(error) = step(cx, old, new) else { continue };
        for step in &STEPS[..done] {
            if let Err(error) = step(cx, new, old) {
                log::warn!("A failed CONFIG SET could not be taken back: {error}");
            }
        }
        return Err(error);
    }
    acl::reconfigure(cx, old);
    replication::reconfigure(cx, old);
    cluster::reconfigure(cx, old);
    eviction::reconfigure(cx, old);
    cx.fit_tracking_table();
    Admin::of(cx).slowlog.lock().reconfigure(new);
    Ok(())
}

fn fit_clients(_: &mut Epoch, old: &Config, new: &Arc<Config>) -> Result<(), SetError> {
    let room = descriptors::room_for_clients(new);
    if new.maxclients > old.maxclients.max(room) {
        let reason = format!(
            "The operating system is not able to handle the specified number of clients, try with \
             {room}"
        );
        return Err(SetError::failed("maxclients", reason));
    }
    Ok(())
}

fn adopt(cx: &mut Epoch, _: &Config, new: &Arc<Config>) -> Result<(), SetError> {
    cx.change_rules(|rules| rules.config = new.clone());
    Ok(())
}

fn listen(cx: &mut Epoch, old: &Config, new: &Arc<Config>) -> Result<(), SetError> {
    let failure = if new.port != old.port {
        SetError::failed("port", "Unable to listen on this port. Check server logs.")
    } else if new.tls_port != old.tls_port {
        SetError::failed("tls-port", "Unable to listen on this port. Check server logs.")
    } else if new.bind != old.bind {
        SetError::failed("bind", "Failed to bind to specified addresses.")
    } else {
        return Ok(());
    };
    Admin::of(cx).acceptor.listen(new.clone()).map_err(|error| {
        log::warn!("{error:#}");
        failure
    })
}

fn enter_directory(_: &mut Epoch, old: &Config, new: &Arc<Config>) -> Result<(), SetError> {
    if new.dir == old.dir {
        return Ok(());
    }
    std::env::set_current_dir(&new.dir).map_err(|error| SetError::failed("dir", error))
}

fn follow_log(_: &mut Epoch, old: &Config, new: &Arc<Config>) -> Result<(), SetError> {
    let style = |config: &Config| (config.loglevel, config.log_format, config.log_timestamp_format);
    if style(new) == style(old) && new.dir == old.dir {
        return Ok(());
    }
    logging::apply(new).map_err(|error| SetError::failed("loglevel", error))
}

fn persist(cx: &mut Epoch, old: &Config, _: &Arc<Config>) -> Result<(), SetError> {
    storage::reconfigure(cx, old)
}

const REWRITE: Command = Command {
    name: "config|rewrite",
    summary: "Brings the configuration file up to date, keeping its comments.",
    arity: Arity::Exactly(2),
    // Every shard is held so that no two rewrites overlap.
    flags: OPERATOR_ON_ALL_SHARDS,
    run: rewrite,
    ..Command::BASE
};

fn rewrite(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    let rules = cx.rules();
    let users = acl::config_lines(&rules).map(|lines| ("user", lines));
    rules.config.rewrite(users.as_slice()).map_err(|error| {
        if !matches!(error, RewriteError::NoFile) {
            log::warn!("CONFIG REWRITE failed: {error}");
        }
        Error::new(error)
    })?;
    log::info!("CONFIG REWRITE executed with success.");
    reply.ok();
    Ok(())
}

const RESETSTAT: Command = Command {
    name: "config|resetstat",
    summary: "Sets the counters of INFO back to zero.",
    flags: OPERATOR_ON_ALL_SHARDS,
    run: resetstat,
    ..REWRITE
};

fn resetstat(cx: &mut Context, _: Args, reply: &mut Reply) -> CommandResult {
    info::reset_stats(cx);
    reply.ok();
    Ok(())
}
