//! As much HTTP as scrapes and probes need: one request to a connection, bounded in size, time and
//! number.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::os::threads;

/// Connections that are served at once. Others wait in the kernel's queue.
const WORKERS: usize = 4;
const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
/// The time for sending the whole request, and again for taking the whole response.
const TRANSFER_TIME: Duration = Duration::from_secs(3);
/// The rest after a failure such as EMFILE, which would otherwise recur at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Resource {
    Metrics,
    Health,
    Readiness,
}

const PATHS: [(&str, Resource); 3] = [
    ("/metrics", Resource::Metrics),
    ("/healthz", Resource::Health),
    ("/readyz", Resource::Readiness),
];

struct Request {
    resource: Resource,
    wants_body: bool,
}

/// A resource's text, or why it is unavailable.
pub type Answer = Result<String, &'static str>;

pub fn serve(
    listener: TcpListener,
    get: impl Fn(Resource) -> Answer + Copy + Send + 'static,
) -> io::Result<()> {
    let listener = Arc::new(listener);
    for _ in 0..WORKERS {
        let listener = listener.clone();
        threads::spawn("metrics", move || {
            for connection in listener.incoming() {
                match connection.map(|stream| answer(&stream, get)) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => log::debug!("A request for metrics failed: {error}"),
                    Err(_) => std::thread::sleep(ACCEPT_PAUSE),
                }
            }
        })?;
    }
    Ok(())
}

fn answer(stream: &TcpStream, get: impl Fn(Resource) -> Answer) -> io::Result<()> {
    let request = read_request(Transfer::new(stream))?;
    let (status, body) = match request.as_ref().map(|request| get(request.resource)) {
        Ok(Ok(body)) => ("200 OK", body),
        Ok(Err(reason)) => ("503 Service Unavailable", format!("{reason}\n")),
        Err(&status) => (status, format!("{status}\n")),
    };
    let wants_body = request.ok().is_none_or(|request| request.wants_body);
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if wants_body { &body } else { "" },
    );
    Transfer::new(stream).write_all(response.as_bytes())
}

/// Returns the request, or the status that refuses it.
fn read_request(mut source: impl Read) -> io::Result<Result<Request, &'static str>> {
    let mut head = [0; MAX_HEAD_BYTES];
    let mut len = 0;
    while len < head.len() {
        len += match source.read(&mut head[len..]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        };
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(&head[..len]);
        let path = request.path.and_then(|target| target.split('?').next());
        let resource = PATHS.iter().find(|known| Some(known.0) == path).map(|known| known.1);
        return Ok(match (parsed, resource, request.method) {
            (Ok(httparse::Status::Partial), ..) => continue,
            (Err(_), ..) => Err("400 Bad Request"),
            (_, None, _) => Err("404 Not Found"),
            (_, Some(resource), Some("GET")) => Ok(Request { resource, wants_body: true }),
            (_, Some(resource), Some("HEAD")) => Ok(Request { resource, wants_body: false }),
            _ => Err("405 Method Not Allowed"),
        });
    }
    Ok(Err("431 Request Header Fields Too Large"))
}

/// A stream with one deadline for all its calls, so that a trickle cannot keep a worker.
struct Transfer<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl<'a> Transfer<'a> {
    fn new(stream: &'a TcpStream) -> Self {
        Self { stream, deadline: Instant::now() + TRANSFER_TIME }
    }

    fn time_left(&self) -> io::Result<Duration> {
        self.deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut.into())
    }
}

impl Read for Transfer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(self.time_left()?))?;
        self.stream.read(buffer)
    }
}

impl Write for Transfer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(Some(self.time_left()?))?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
