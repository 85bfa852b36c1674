//! A parsed request: a command name and its arguments.

use std::fmt;

use crate::{Protocol, Reply};

/// Where one word of a request lies in a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    /// The span of `len` bytes at `start`, in a buffer of less than 4 GiB.
    #[inline]
    pub fn new(start: usize, len: usize) -> Self {
        debug_assert!(u32::try_from(start + len).is_ok());
        Self { start: start as u32, len: len as u32 }
    }

    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.start as usize + self.len as usize]
    }
}

/// The words of a request, borrowed from the buffer they arrived in. Word 0 is the command name.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], spans: &'a [Span]) -> Self {
        Self { bytes, spans }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.of(self.bytes))
    }

    /// The word at `index`, which must exist.
    #[inline]
    pub fn word(self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.bytes)
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.spans.iter().map(move |span| span.of(self.bytes))
    }

    /// The words with the framing between them, if they are short and lie as RESP would have them.
    #[inline]
    pub(crate) fn framed(self) -> Option<&'a [u8]> {
        let (first, rest) = self.spans.split_first().filter(|(first, _)| first.len < 100)?;
        let mut end = (first.start + first.len) as usize;
        for span in rest {
            let gap = self.bytes.get(end..span.start as usize)?;
            let digit = |n| b'0' + n as u8;
            let is_framed = match span.len {
                len @ 0..10 => gap == [b'\r', b'\n', b'$', digit(len), b'\r', b'\n'],
                len @ 10..100 => {
                    gap == [b'\r', b'\n', b'$', digit(len / 10), digit(len % 10), b'\r', b'\n']
                }
                _ => false,
            };
            end = is_framed.then_some((span.start + span.len) as usize)?;
        }
        Some(&self.bytes[first.start as usize..end])
    }

    /// The words from `start` up to `end`.
    #[inline]
    pub fn slice(self, start: usize, end: usize) -> Self {
        Self { bytes: self.bytes, spans: &self.spans[start..end] }
    }

    /// The length of its wire form.
    pub fn encoded_len(self) -> usize {
        let header_len = |number: usize| b"*\r\n".len() + itoa::Buffer::new().format(number).len();
        let words = self.iter().map(|word| header_len(word.len()) + word.len() + b"\r\n".len());
        header_len(self.len()) + words.sum::<usize>()
    }

    /// Appends the request in its wire form.
    #[inline]
    pub fn write_to(self, out: &mut Vec<u8>) {
        write_request(out, self.iter());
    }

    pub fn to_owned(self) -> OwnedRequest {
        self.iter().collect()
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|word| word.escape_ascii().to_string())).finish()
    }
}

/// A request that owns its words. Collect one from any iterator of byte strings.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn push(&mut self, word: &[u8]) {
        self.spans.push(Span::new(self.bytes.len(), word.len()));
        self.bytes.extend_from_slice(word);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// The total length of the words.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn as_request(&self) -> Request<'_> {
        Request::new(&self.bytes, &self.spans)
    }
}

impl<W: AsRef<[u8]>> FromIterator<W> for OwnedRequest {
    fn from_iter<I: IntoIterator<Item = W>>(words: I) -> Self {
        let mut request = Self::default();
        words.into_iter().for_each(|word| request.push(word.as_ref()));
        request
    }
}

impl fmt::Debug for OwnedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_request().fmt(f)
    }
}

/// Appends `words` as an array of bulk strings, the form in which requests travel.
#[inline]
pub fn write_request<I>(out: &mut Vec<u8>, words: I)
where
    I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
{
    let words = words.into_iter();
    let mut writer = Reply::new(out, Protocol::Resp2);
    writer.array(words.len());
    words.for_each(|word| writer.bulk(word));
}
