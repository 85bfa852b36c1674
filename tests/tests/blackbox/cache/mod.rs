//! Bloom filters, leases, locks and their tools.

mod lock_tool;
mod state;
mod warm;

use pinion_tests::Server;

fn url(server: &Server) -> String {
    format!("redis://{}", server.address())
}
