//! Checks of who can reach the server, and what they could do.

use std::os::unix::fs::PermissionsExt;

use pinion_config::{BindAddress, Config, Permission};

use super::Finding;

/// Failed logins are not slowed down, so a password must outlast guessing at full speed.
const MIN_PASSWORD_BYTES: usize = 16;
const READABLE_BY_OTHERS: u32 = 0o004;

fn is_public(address: &BindAddress) -> bool {
    !address.resolve(0).is_ok_and(|address| address.ip().is_loopback())
}

/// `open_user` is one as whom anyone can log in: `default`, if that is such a one.
pub fn port(config: &Config, open_user: Option<&str>) -> Finding {
    const REMEDY: &str = "Set `requirepass`, or `bind 127.0.0.1`.";
    let listens = config.port != 0 || config.tls_port != 0;
    if !listens || !config.bind.iter().any(is_public) {
        return Finding::fine("only this host can connect");
    }
    match open_user {
        None => Finding::fine("clients on other hosts need a password"),
        Some("default") if config.protected_mode => Finding::warning(
            "there is no password, so protected mode turns other hosts away",
            REMEDY,
        ),
        Some("default") => Finding::problem("any host can connect, with no password", REMEDY),
        Some(name) => Finding::problem(
            format!("any host can log in as the user {name}, who has `nopass`"),
            "Give that user a password or turn it `off`, or set `bind 127.0.0.1`.",
        ),
    }
}

/// The default user's password guards the bus, and so does protected mode. `open_user` is as for
/// [`port`].
pub fn cluster_bus(config: &Config, open_user: Option<&str>) -> Option<Finding> {
    let is_exposed =
        config.cluster_enabled && !config.tls_cluster && config.bind.iter().any(is_public);
    let is_unguarded = open_user == Some("default") && !config.protected_mode;
    (is_exposed && is_unguarded).then(|| {
        Finding::warning(
            "any host can join the cluster over its bus, with no password",
            "Set `requirepass` or `tls-cluster yes` on all nodes, or limit the bus port with a firewall.",
        )
    })
}

pub fn metrics(config: &Config) -> Option<Finding> {
    let address = BindAddress { host: config.metrics_bind.clone(), optional: false };
    (config.metrics_port != 0 && is_public(&address)).then(|| {
        let remedy = "Limit the port with a firewall, or set `metrics-bind 127.0.0.1`.";
        Finding::warning("any host can read the metrics", remedy)
    })
}

pub fn dangerous_commands(config: &Config) -> Option<Finding> {
    let permissions = [config.enable_debug_command, config.enable_protected_configs];
    permissions.contains(&Permission::Yes).then(|| {
        let remedy = "Set `enable-debug-command` and `enable-protected-configs` to `no`.";
        Finding::warning("clients may crash the server or choose where it writes", remedy)
    })
}

pub fn password_length(config: &Config) -> Option<Finding> {
    (config.requirepass.as_ref()?.len() < MIN_PASSWORD_BYTES).then(|| {
        Finding::warning("requirepass is short enough to guess", "Take one from `ACL GENPASS`.")
    })
}

pub fn file_permissions(config: &Config) -> Option<Finding> {
    let has_secret = config.requirepass.is_some() && config.requirepass_file.is_none()
        || config.masterauth.is_some() && config.masterauth_file.is_none()
        || !config.user.is_empty();
    let mut files =
        config.file.clone().filter(|_| has_secret).into_iter().chain(config.password_files());
    let file = files.find(|file| {
        file.metadata().is_ok_and(|it| it.permissions().mode() & READABLE_BY_OTHERS != 0)
    })?;
    let remedy = format!("Run `chmod o-r {}`.", file.display());
    Some(Finding::warning("every user of this host can read the configuration", remedy))
}

pub fn user(_: &Config) -> Option<Finding> {
    rustix::process::geteuid().is_root().then(|| {
        Finding::warning("this is root", "Run the server, and this check, as an ordinary user.")
    })
}
