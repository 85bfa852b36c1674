//! The name by which a session refers to its user.

use std::borrow::Borrow;
use std::sync::{Arc, LazyLock};

const DEFAULT_NAME: &[u8] = b"default";

/// The default is `default`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UserName(Arc<[u8]>);

impl UserName {
    /// A name that may be no user's.
    pub fn unchecked(name: &[u8]) -> Self {
        Self(name.into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn is_default(&self) -> bool {
        self.as_bytes() == DEFAULT_NAME
    }
}

impl Default for UserName {
    fn default() -> Self {
        static DEFAULT: LazyLock<UserName> = LazyLock::new(|| UserName::unchecked(DEFAULT_NAME));
        DEFAULT.clone()
    }
}

impl Borrow<[u8]> for UserName {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}
