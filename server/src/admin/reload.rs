//! Following the password files and the ACL file while the server runs.
//!
//! A file may be caught half written, and half a password or half the users would let the wrong
//! clients in. So files are read only once they have stayed the same for a whole period. One that
//! cannot be used changes nothing, and is reported once.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::features::acl::{self, Acl};
use crate::features::{replication, sentinel};
use crate::os::stamps::Stamps;
use crate::os::threads;
use crate::runtime::{Access, Runtime, RuntimeContext};

const PERIOD: Duration = Duration::from_millis(500);

/// The looks at one set of files.
#[derive(Default)]
struct Watch {
    previous: Stamps,
    handled: Stamps,
}

impl Watch {
    /// Whether the files have changed, and then come to rest.
    fn is_due(&mut self, now: Stamps) -> bool {
        let is_due = now == self.previous && now != self.handled;
        if is_due {
            self.handled = now.clone();
        }
        self.previous = now;
        is_due
    }
}

pub fn start(runtime: &'static Runtime) -> io::Result<()> {
    let of_passwords = |config: &Config| Stamps::of(config.password_files());
    let of_users =
        |config: &Config| Stamps::of(config.aclfile.iter().filter(|_| config.aclfile_auto_reload));
    let config = runtime.rules().config.clone();
    if config.password_files().next().is_none() && !config.aclfile_auto_reload {
        return Ok(());
    }
    // The passwords are read once more in any case, since they may have changed during the start.
    let mut passwords = Watch::default();
    let mut users = Watch { handled: of_users(&config), ..Watch::default() };
    let follow = move || {
        loop {
            std::thread::sleep(PERIOD);
            let config = runtime.rules().config.clone();
            if passwords.is_due(of_passwords(&config))
                && let Err(error) = reload_passwords(runtime, &config)
            {
                log::warn!("The old passwords stay in use: {error:#}");
            }
            if users.is_due(of_users(&config))
                && let Err(error) = reload_users(runtime)
            {
                log::warn!("The old users stay in use: {error:#}");
            }
        }
    };
    threads::spawn::<()>("reload", follow).map(drop)
}

fn reload_passwords(runtime: &Runtime, config: &Config) -> anyhow::Result<()> {
    let passwords = config.read_password_files()?;
    runtime.run_epoch(|cx| {
        let old = cx.rules().config.clone();
        let mut new = Config::clone(&old);
        new.set_passwords(passwords);
        if new.default_passwords() == old.default_passwords() && new.masterauth == old.masterauth {
            return Ok(());
        }
        sentinel::set_passwords(cx, &new)?;
        cx.change_rules(|rules| rules.config = Arc::new(new));
        acl::reconfigure(cx, &old);
        if !old.sentinel_mode {
            replication::reconfigure(cx, &old);
        }
        log::info!("The password files have changed, and were read again");
        Ok(())
    })
}

fn reload_users(runtime: &Runtime) -> anyhow::Result<()> {
    runtime.run_epoch(|cx| {
        let rules = cx.rules();
        let acl = Acl::load(&rules.config, cx.commands())?;
        // A file that was emptied by mistake would otherwise open the server to everyone.
        anyhow::ensure!(
            acl.requires_password() || !rules.access.requires_password(),
            "the ACL file would let clients in without a password; if that is meant, run ACL LOAD"
        );
        acl::replace_users(cx, acl);
        log::info!("The ACL file has changed, and was read again");
        Ok(())
    })
}
