//! Directives of users and passwords.

macro_rules! acl_rows { ([$next:ident $($later:ident)*] $($rows:tt)*) => { $next! {
[$($later)*] $($rows)*

"Users" {
    /// The password of the default user.
    Works requirepass: Option<Vec<u8>> = "", Optional(Text), SENSITIVE;
    /// The file of ACL users, instead of `user` lines.
    Works aclfile: Option<PathBuf> = "", Optional(Text), IMMUTABLE;
    /// Entries that ACL LOG keeps.
    Works acllog_max_len: usize = "128", Int(0, LONG);
    /// The channels that a new user may use.
    Works acl_pubsub_default: PubsubDefault = "resetchannels", Choice;
}

} } }
