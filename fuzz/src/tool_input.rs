//! What the `pinion` tool reads: users' tables and times, and a node's view of its cluster.

use pinion_tools::parsers::{ServerUrl, Table, Topology, open_text, parse_time};

use crate::parts;

/// The parts are a CSV file and a time. Rows come in order, and none is wider than the header.
pub fn table(input: &[u8]) {
    let [file, time] = parts(input);
    _ = parse_time(&String::from_utf8_lossy(time));
    let Ok((head, text)) = open_text(file, None) else { return };
    let Some(table) = Table::open(&head, text, "key").expect("memory can be read") else { return };
    assert!(!table.columns("key").is_empty());
    let width = table.header().len();
    let mut last_line = 0;
    for row in table {
        let row = row.expect("memory can be read");
        assert!(row.line > last_line);
        assert!(row.fields.is_err() || row.fields.is_ok_and(|fields| fields.len() <= width));
        last_line = row.line;
    }
}

/// The parts are a server's address and its reply to CLUSTER NODES. Nothing is connected to.
pub fn topology(input: &[u8]) {
    let [address, reply] = parts(input).map(String::from_utf8_lossy);
    let Ok(asked) = ServerUrl::parse(&address) else { return };
    let Ok(topology) = Topology::parse(&reply, &asked) else { return };
    for member in &topology.0 {
        assert!(topology.member(&member.id).is_some() && member.id.starts_with(member.short_id()));
    }
}
