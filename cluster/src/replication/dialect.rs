//! Whose reading of the commands a stream needs, where servers disagree.

use pinion_resp::Info;

/// The kind of server that wrote a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StreamDialect {
    /// It replaces whatever servers disagree on with commands that they agree on.
    Pinion,
    /// Redis 8.8 or later.
    Redis,
    /// Valkey, an older Redis, or a master that does not say.
    #[default]
    Other,
}

impl StreamDialect {
    /// The field of INFO in which a replica tells its own replicas what it passes on.
    pub const FIELD: &str = "master_dialect";

    pub fn name(self) -> &'static str {
        match self {
            Self::Pinion => "pinion",
            Self::Redis => "redis",
            Self::Other => "other",
        }
    }

    pub(super) fn of(master: &Info) -> Self {
        let field = |name| master.text(name);
        let version = field("redis_version").unwrap_or_default().split('.').map(str::parse::<u32>);
        if let Some(name) = field(Self::FIELD) {
            [Self::Pinion, Self::Redis].into_iter().find(|it| it.name() == name).unwrap_or_default()
        } else if field("pinion_version").is_some() {
            Self::Pinion
        } else if field("valkey_version").is_none() && version.flatten().ge([8, 8]) {
            Self::Redis
        } else {
            Self::Other
        }
    }
}
