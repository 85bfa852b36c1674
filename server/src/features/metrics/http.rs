//! As much HTTP as a scrape needs: one request to a connection, bounded in size, time and number.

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

/// Answers `GET /metrics` with `page`, which gives nothing while the server is too busy.
pub fn serve(
    listener: TcpListener,
    page: impl Fn() -> Option<String> + Copy + Send + 'static,
) -> io::Result<()> {
    let listener = Arc::new(listener);
    for _ in 0..WORKERS {
        let listener = listener.clone();
        threads::spawn("metrics", move || {
            for connection in listener.incoming() {
                match connection.map(|stream| answer(&stream, page)) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => log::debug!("A request for metrics failed: {error}"),
                    Err(_) => std::thread::sleep(ACCEPT_PAUSE),
                }
            }
        })?;
    }
    Ok(())
}

fn answer(stream: &TcpStream, page: impl Fn() -> Option<String>) -> io::Result<()> {
    let outcome = match read_refusal(Transfer::new(stream))? {
        Some(status) => Err(status),
        None => page().ok_or("503 Service Unavailable"),
    };
    let (status, body) = match outcome {
        Ok(body) => ("200 OK", body),
        Err(status) => (status, format!("{status}\n")),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    Transfer::new(stream).write_all(response.as_bytes())
}

/// Reads a request. Unless it asks for the metrics, returns the status that refuses it.
fn read_refusal(mut source: impl Read) -> io::Result<Option<&'static str>> {
    let (mut head, mut len) = ([0; MAX_HEAD_BYTES], 0);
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
        return Ok(match parsed {
            Ok(httparse::Status::Partial) => continue,
            Ok(_) if path != Some("/metrics") => Some("404 Not Found"),
            Ok(_) if request.method != Some("GET") => Some("405 Method Not Allowed"),
            Ok(_) => None,
            Err(_) => Some("400 Bad Request"),
        });
    }
    Ok(Some("431 Request Header Fields Too Large"))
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
