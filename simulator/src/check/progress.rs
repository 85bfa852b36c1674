//! Once the faults have healed, writes resume and all servers of a group come to hold the same.
//!
//! Both are judged by what clients get. Each takes the first operation that was sent after the healing.

use crate::client::Client;
use crate::model::OperationId;
use crate::site::Site;

fn in_each_group(site: &Site, holds: impl Fn(Vec<&Client>) -> bool) -> bool {
    let members = |group| site.clients.iter().filter(|client| client.group == group).collect();
    (0..site.group_count).map(members).all(holds)
}

pub fn have_writes_resumed(site: &Site, first: OperationId) -> bool {
    in_each_group(site, |clients| clients.iter().any(|client| client.last_write >= Some(first)))
}

/// The data must have a new write, since servers that have all lost their master also agree.
pub fn has_converged(site: &Site, first: OperationId) -> bool {
    in_each_group(site, |clients| {
        let readers = clients.iter().filter(|client| !client.is_writer);
        let mut seen = readers.map(|reader| site.history.calls[reader.last_success?].surveyed());
        let data = seen.next().flatten().filter(|data| data.has_write_since(first));
        data.is_some() && seen.all(|other| other == data)
    })
}
