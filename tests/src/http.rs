//! Requests to a server's `metrics-port`.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::{Port, TIMEOUT, wait_for};

/// Waits until the port is open, which is a moment after that of the clients.
#[track_caller]
pub fn open(port: &Port) -> TcpStream {
    let address = (Ipv4Addr::LOCALHOST, port.number());
    let stream = wait_for("the port is open", || TcpStream::connect(address).ok());
    stream.set_read_timeout(Some(TIMEOUT)).expect("the socket is open");
    stream
}

/// Sends `request` as it is, and returns the whole response.
#[track_caller]
pub fn fetch(port: &Port, request: &str) -> String {
    let mut stream = open(port);
    let mut response = String::new();
    stream.write_all(request.as_bytes()).expect("the server takes the request");
    stream.read_to_string(&mut response).expect("the server responds");
    response
}

/// The status and the body.
#[track_caller]
pub fn get(port: &Port, path: &str) -> (u16, String) {
    let response = fetch(port, &format!("GET {path} HTTP/1.0\r\n\r\n"));
    let status = response.split(' ').nth(1).and_then(|status| status.parse().ok());
    let body = response.split_once("\r\n\r\n").map(|(_, body)| body.into());
    status.zip(body).expect("the response is HTTP")
}
