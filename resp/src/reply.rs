//! The reply writer.

use bytes::Bytes;

use crate::Request;
use crate::number::format_f64;

/// The C library copies this much forwards, with vector instructions.
const PIECE_BYTES: usize = 512;
/// A shorter string is quicker to copy than to send as a piece of its own.
const MIN_ATTACHED_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// Appends replies to a buffer. Types that RESP2 lacks are written as Redis writes them there.
pub struct Reply<'a> {
    out: &'a mut Vec<u8>,
    attachments: Option<&'a mut Vec<Attachment>>,
    protocol: Protocol,
}

/// Bytes of a reply that are not in its buffer, but belong before `position` there.
pub struct Attachment {
    pub position: usize,
    pub bytes: Bytes,
}

/// The place of an aggregate whose length is known only after its elements are written.
#[must_use]
pub struct Deferred(usize);

impl<'a> Reply<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, protocol: Protocol) -> Self {
        Self { out, attachments: None, protocol }
    }

    /// A writer that adds shared strings to `attachments` rather than copying them.
    #[inline]
    pub fn attaching(
        out: &'a mut Vec<u8>,
        attachments: &'a mut Vec<Attachment>,
        protocol: Protocol,
    ) -> Self {
        Self { out, attachments: Some(attachments), protocol }
    }

    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// The length of the buffer, for [`Self::truncate`] and [`Self::since`].
    #[inline]
    pub fn position(&self) -> usize {
        self.out.len()
    }

    pub fn truncate(&mut self, position: usize) {
        self.out.truncate(position);
        if let Some(attachments) = &mut self.attachments {
            attachments.truncate(attachments.partition_point(|it| it.position <= position));
        }
    }

    /// The length of what follows `position`, with its attachments.
    pub fn len_since(&self, position: usize) -> usize {
        let attachments = self.attachments.iter().flat_map(|all| all.iter().rev());
        let later = attachments.take_while(|it| it.position > position);
        self.out.len() - position + later.map(|it| it.bytes.len()).sum::<usize>()
    }

    pub fn since(&self, position: usize) -> &[u8] {
        &self.out[position..]
    }

    /// Bytes that are already RESP.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    /// A status line. Line breaks in `text` become spaces.
    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// An error, whose `text` starts with its code. Line breaks become spaces.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(value) => self.header(b':', value),
            Err(_) => self.line(b':', itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    /// A count, as an integer.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    /// The integer 1 or 0, in both protocols.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(usize::from(value));
    }

    #[inline(always)]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.out.reserve(bytes.len() + 16);
        self.header(b'$', bytes.len());
        if bytes.len() <= PIECE_BYTES {
            self.raw(bytes)
        } else {
            self.long_raw(bytes)
        }
        self.fixed(*b"\r\n");
    }

    /// Each word as a bulk string. Short ones that arrived in that form take one copy for all.
    #[inline]
    pub fn words(&mut self, words: Request) {
        let Some(framed) = words.framed() else {
            return words.iter().for_each(|word| self.bulk(word));
        };
        self.header(b'$', words.word(0).len());
        self.raw(framed);
        self.fixed(*b"\r\n");
    }

    /// [`Self::raw`] as plain stores. The compiler does not always inline that, and then calls
    /// `memcpy` for a few bytes.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn fixed<const N: usize>(&mut self, bytes: [u8; N]) {
        self.out.reserve(N);
        let len = self.out.len();
        // SAFETY: there is room for `N` more bytes, and they are written before they count.
        unsafe {
            self.out.as_mut_ptr().add(len).cast::<[u8; N]>().write(bytes);
            self.out.set_len(len + N);
        }
    }

    /// A bulk string of shared `pieces`, whose lengths add up to `len`.
    pub fn bulk_of_pieces(&mut self, len: usize, pieces: impl Iterator<Item = Bytes>) {
        self.header(b'$', len);
        match &mut self.attachments {
            Some(attachments) if len >= MIN_ATTACHED_BYTES => {
                let position = self.out.len();
                attachments.extend(pieces.map(|bytes| Attachment { position, bytes }));
            }
            _ => {
                self.out.reserve(len + 2);
                pieces.for_each(|piece| self.long_raw(&piece));
            }
        }
        self.raw(b"\r\n");
    }

    /// A whole reply that is already RESP. A long one is shared rather than copied.
    pub fn shared_raw(&mut self, bytes: &Bytes) {
        match &mut self.attachments {
            Some(attachments) if bytes.len() >= MIN_ATTACHED_BYTES => {
                // An attachment must lie inside its reply, or it could be taken for a neighbour's.
                let last = bytes.len() - 1;
                self.out.push(bytes[0]);
                attachments
                    .push(Attachment { position: self.out.len(), bytes: bytes.slice(1..last) });
                self.out.push(bytes[last]);
            }
            _ => self.raw(bytes),
        }
    }

    /// A long `memcpy` on AMD's Zen 3 takes 16 times as long if its target lies 1 to 31 bytes further
    /// into a page than its source. That is just where a header puts a large, page-aligned value.
    #[inline(never)]
    fn long_raw(&mut self, bytes: &[u8]) {
        bytes.chunks(PIECE_BYTES).for_each(|piece| self.raw(piece));
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// An integer's digits, as a bulk string.
    pub fn bulk_integer(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    /// An array of bulk strings.
    pub fn bulks<I>(&mut self, items: I)
    where
        I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Null, where RESP2 has a null bulk string.
    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// Null, where RESP2 has a null array.
    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    pub fn double(&mut self, value: f64) {
        self.typed_text(b',', format_f64(value).as_ref());
    }

    /// A float that the caller has printed.
    pub fn double_text(&mut self, text: impl AsRef<[u8]>) {
        self.typed_text(b',', text.as_ref());
    }

    pub fn big_number(&mut self, digits: impl AsRef<[u8]>) {
        self.typed_text(b'(', digits.as_ref());
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    /// Text for people to read, in a `format` such as `txt`.
    pub fn verbatim(&mut self, format: &[u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        [format, &b":"[..], text, b"\r\n"].into_iter().for_each(|part| self.raw(part));
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// A map of `pairs` keys, each followed by its value.
    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.array(pairs * 2) }
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len);
    }

    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len);
    }

    /// Attributes of the next reply. RESP2 has none, so write them only in RESP3.
    pub fn attribute(&mut self, pairs: usize) {
        self.header(b'|', pairs);
    }

    /// Starts an aggregate of unknown length. Close inner ones before outer ones.
    pub fn defer(&mut self) -> Deferred {
        Deferred(self.out.len())
    }

    pub fn close_array(&mut self, deferred: Deferred, len: usize) {
        self.close(deferred, |reply| reply.array(len));
    }

    pub fn close_map(&mut self, deferred: Deferred, pairs: usize) {
        self.close(deferred, |reply| reply.map(pairs));
    }

    pub fn close_set(&mut self, deferred: Deferred, len: usize) {
        self.close(deferred, |reply| reply.set(len));
    }

    fn close(&mut self, Deferred(start): Deferred, header: impl FnOnce(&mut Self)) {
        let end = self.out.len();
        header(self);
        let header_len = self.out.len() - end;
        self.out[start..].rotate_right(header_len);
        let attachments = self.attachments.iter_mut().flat_map(|all| all.iter_mut().rev());
        attachments.take_while(|it| it.position > start).for_each(|it| it.position += header_len);
    }

    fn typed_text(&mut self, marker: u8, text: &[u8]) {
        if self.is_resp3() { self.line(marker, text) } else { self.bulk(text) }
    }

    fn line(&mut self, marker: u8, text: &[u8]) {
        self.out.push(marker);
        self.out.extend(text.iter().map(|&b| if b == b'\r' || b == b'\n' { b' ' } else { b }));
        self.raw(b"\r\n");
    }

    #[inline(always)]
    fn header(&mut self, marker: u8, number: usize) {
        match number {
            0..10 => self.fixed([marker, b'0' + number as u8, b'\r', b'\n']),
            10..100 => {
                let (tens, ones) = (number as u8 / 10, number as u8 % 10);
                self.fixed([marker, b'0' + tens, b'0' + ones, b'\r', b'\n']);
            }
            _ => self.long_header(marker, number),
        }
    }

    fn long_header(&mut self, marker: u8, number: usize) {
        self.out.push(marker);
        self.raw(itoa::Buffer::new().format(number).as_bytes());
        self.raw(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol, write: impl Fn(&mut Reply)) -> String {
        let mut out = Vec::new();
        write(&mut Reply::new(&mut out, protocol));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn words_are_written_alike_however_they_arrived() {
        let long = "v".repeat(100);
        for input in [
            "*3\r\n$1\r\nk\r\n$0\r\n\r\n$12\r\n$1\r\nx\r\n$1\r\ny\r\n".to_owned(),
            "*2\r\n$1\r\nk\r\n$1\r\nv\r\n".to_owned(),
            format!("*2\r\n$1\r\nk\r\n$100\r\n{long}\r\n"),
            "k     v\r\n".to_owned(),
        ] {
            let (mut spans, mut scratch, limits) = (Vec::new(), Vec::new(), crate::Limits::TRUSTED);
            let parser = &mut crate::Parser::default();
            parser.parse(input.as_bytes(), 0, limits, &mut spans, &mut scratch).unwrap();
            let bytes = if scratch.is_empty() { input.as_bytes() } else { &scratch };
            let request = Request::new(bytes, &spans);
            let (mut together, mut apart) = (Vec::new(), Vec::new());
            Reply::new(&mut together, Protocol::Resp2).words(request);
            request.iter().for_each(|word| Reply::new(&mut apart, Protocol::Resp2).bulk(word));
            assert!(!apart.is_empty() && together == apart, "{input:?}");
        }
    }

    #[test]
    fn resp3_types_degrade_in_resp2() {
        let write = |reply: &mut Reply| {
            let map = reply.defer();
            reply.double(1.5);
            reply.null();
            reply.close_map(map, 1);
        };
        assert_eq!(written(Protocol::Resp2, write), "*2\r\n$3\r\n1.5\r\n$-1\r\n");
        assert_eq!(written(Protocol::Resp3, write), "%1\r\n,1.5\r\n_\r\n");
    }

    #[test]
    fn a_long_value_is_written_whole() {
        let text: String = (0..3000).map(|number| number.to_string()).collect();
        for value in [PIECE_BYTES, PIECE_BYTES + 1, text.len()].map(|len| &text[..len]) {
            let expected = format!("${}\r\n{value}\r\n", value.len());
            assert_eq!(written(Protocol::Resp2, |reply| reply.bulk(value)), expected);
        }
    }

    #[test]
    fn text_cannot_end_a_line() {
        assert_eq!(written(Protocol::Resp2, |r| r.error("ERR a\r\n+OK")), "-ERR a  +OK\r\n");
    }

    #[test]
    fn numbers_are_written_at_every_length() {
        for number in
            (0..12).flat_map(|power| [10i64.pow(power) - 1, 10i64.pow(power), -i64::from(power)])
        {
            let bulk = format!("${}\r\n{number}\r\n", number.to_string().len());
            assert_eq!(written(Protocol::Resp2, |r| r.integer(number)), format!(":{number}\r\n"));
            assert_eq!(written(Protocol::Resp2, |r| r.bulk_integer(number)), bulk);
            assert_eq!(written(Protocol::Resp2, |r| r.double(number as f64)), bulk);
            assert_eq!(
                written(Protocol::Resp3, |r| r.double(number as f64)),
                format!(",{number}\r\n")
            );
        }
        assert_eq!(written(Protocol::Resp3, |r| r.double(-0.0)), ",-0\r\n");
    }
}
