//! Directives of users and passwords.

macro_rules! acl_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Users" {
    /// The password of the default user.
    Works requirepass: Option<Vec<u8>> = "", Optional(Text), SENSITIVE;
    /// A file that holds `requirepass`. It is read again when it changes.
    Works requirepass_file: Option<PathBuf> = "", Optional(Text), IMMUTABLE | OWN;
    /// A file with a second password for the default user, during a rotation. It may be missing.
    Works requirepass_alternate_file: Option<PathBuf> = "", Optional(Text), IMMUTABLE | OWN;
    /// A file that holds `masterauth`, and a sentinel's default `auth-pass`. It is read again when it changes.
    Works masterauth_file: Option<PathBuf> = "", Optional(Text), IMMUTABLE | OWN;
    /// The file of ACL users, instead of `user` lines.
    Works aclfile: Option<PathBuf> = "", Optional(Text), IMMUTABLE;
    /// Run ACL LOAD whenever that file changes.
    Works aclfile_auto_reload: bool = "no", YesNo, IMMUTABLE | OWN;
    /// Entries that ACL LOG keeps.
    Works acllog_max_len: usize = "128", Int(0, LONG);
    /// The channels that a new user may use.
    Works acl_pubsub_default: PubsubDefault = "resetchannels", Choice;
}

} } }
