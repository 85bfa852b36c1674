//! Which of the server's passwords open the bus.
//!
//! The bus must give nobody more than the clients' port does. So it takes the passwords of the users
//! who could admit any node with CLUSTER MEET anyway, and `masterauth`, which reads all the data.

use std::sync::Arc;

use pinion_cluster::node::Passwords;
use pinion_cluster::node::wire::{Digest, MAX_PROOFS};
use pinion_resp::OwnedRequest;
use sha2::{Digest as _, Sha256};

use crate::features::acl::Acl;
use crate::features::cluster::Cluster;
use crate::runtime::Rules;

/// Follows the rules, since both CONFIG SET and the ACL commands change passwords.
pub struct PasswordWatch {
    nonce_seed: Digest,
    seen: Option<Arc<Rules>>,
}

impl PasswordWatch {
    pub fn new() -> Self {
        let mut nonce_seed = Digest::default();
        getrandom::fill(&mut nonce_seed).expect("the kernel gives random bytes");
        Self { nonce_seed, seen: None }
    }

    /// The passwords, if they may have changed since the last call.
    pub fn poll(&mut self, cluster: &Cluster) -> Option<Passwords> {
        let rules = cluster.runtime.rules();
        let is_same = |seen: Arc<Rules>| {
            Arc::ptr_eq(&seen.access, &rules.access) && Arc::ptr_eq(&seen.config, &rules.config)
        };
        if self.seen.replace(rules.clone()).is_some_and(is_same) {
            return None;
        }
        let meet = cluster
            .runtime
            .shared
            .commands
            .named(b"cluster|meet")
            .expect("a node has this command");
        let request: OwnedRequest = ["CLUSTER", "MEET", "127.0.0.1", "1"].into_iter().collect();
        let of_master = rules.config.masterauth.iter().map(|text| Sha256::digest(text).into());
        let of_users = Acl::of(&rules).password_hashes_for(meet, request.as_request());
        let hashes = of_master.chain(of_users).take(MAX_PROOFS).collect();
        let are_required = rules.access.requires_password();
        Some(Passwords { are_required, hashes, nonce_seed: self.nonce_seed })
    }
}
