//! `-h`, `-p`, `-a` and `--user`, which are `redis-cli`'s and supply what a server's URL leaves out.
//!
//! They may stand anywhere on the command line, so it is read twice: once for them alone, and then in
//! full, with them as the defaults of the arguments that name servers.

use std::ffi::OsString;
use std::sync::OnceLock;

use clap::builder::{OsStr, Resettable};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

const USER_ID: &str = "login-user";
const DEFAULT_HOST: &str = "127.0.0.1";

static INSTALLED: OnceLock<Options> = OnceLock::new();

#[derive(clap::Args, Default)]
#[command(next_help_heading = "The server, as for redis-cli")]
#[group(id = "login")]
pub struct Options {
    /// Its host, unless a URL is given. [default: 127.0.0.1]
    #[arg(id = "login-host", short = 'h', global = true, value_name = "HOST")]
    host: Option<String>,
    /// Its port, unless its URL has one.
    #[arg(id = "login-port", short = 'p', global = true, value_name = "PORT")]
    port: Option<u16>,
    /// The password. Other users of this host can read it here, but not in $REDISCLI_AUTH.
    #[arg(id = "login-password", short = 'a', long = "pass", global = true)]
    #[arg(value_name = "PASSWORD", allow_hyphen_values = true)]
    password: Option<String>,
    /// The ACL user.
    #[arg(id = USER_ID, long = "user", global = true, value_name = "NAME")]
    user: Option<String>,
}

/// Takes note of the options in this run's command line, and returns that for its second reading.
pub fn install() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    // As in redis-cli, `-h` with nothing after it asks for help.
    if !words.contains(&"--".into()) && words.pop_if(|last| last == "-h").is_some() {
        words.push("--help".into());
    }
    let matches = crate::CommandLine::command().ignore_errors(true).try_get_matches_from(&words);
    let options = matches.and_then(|matches| Options::from_arg_matches(&matches));
    INSTALLED.get_or_init(|| options.unwrap_or_default());
    words
}

/// Takes the place of clap's own, which has `-h`.
pub fn help_option() -> Arg {
    let option = Arg::new("help").long("help").global(true).action(ArgAction::Help);
    option.help("Print help").help_heading(None)
}

/// Takes the place of `--user` in a command that has another use for that name.
pub fn renamed_user_option() -> Arg {
    Arg::new(USER_ID).long(USER_ID).hide(true)
}

pub fn port() -> Option<u16> {
    INSTALLED.get()?.port
}

pub fn user() -> Option<&'static str> {
    INSTALLED.get()?.user.as_deref()
}

pub fn password() -> Option<String> {
    let given = INSTALLED.get().and_then(|options| options.password.clone());
    given.or_else(|| std::env::var("REDISCLI_AUTH").ok()).filter(|password| !password.is_empty())
}

/// The default of an argument that names a server.
pub fn address_or(default_port: u16) -> &'static str {
    let host = INSTALLED.get().and_then(|options| options.host.as_deref()).unwrap_or(DEFAULT_HOST);
    let port = port().unwrap_or(default_port);
    let is_bare_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.leak()
}

pub fn names_server() -> bool {
    INSTALLED.get().is_some_and(|options| options.host.is_some() || options.port.is_some())
}

/// The same for an argument that is required unless [`names_server`].
pub fn given_address(default_port: u16) -> Resettable<OsStr> {
    names_server().then(|| address_or(default_port).into()).into()
}
