//! The order of SORT ALPHA.
//!
//! Redis compares with the C library, in the locale that `locale-collate` or else the environment
//! names. So on a host with `LANG=en_US.UTF-8` it puts `a` before `B`, and programs rely on that. The
//! process's own locale cannot change safely under other threads, so each thread opens one for itself.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::ptr;
use std::rc::Rc;

use pinion_engine::Collation;
use pinion_engine::commands::support::until_nul;

unsafe extern "C" {
    fn strxfrm_l(
        out: *mut c_char,
        text: *const c_char,
        room: usize,
        locale: libc::locale_t,
    ) -> usize;
}

thread_local! {
    /// The latest name that was asked for, and its locale unless that compares bytes.
    static OPENED: RefCell<Option<(String, Option<Rc<Locale>>)>> = const { RefCell::new(None) };
}

/// The order of the locale `name`, unless it is that of bytes. An empty name is the environment's.
pub fn named(name: &str) -> Option<Collation> {
    let locale = OPENED.with_borrow_mut(|opened| {
        opened.take_if(|(known, _)| known != name);
        opened.get_or_insert_with(|| (name.to_owned(), open_unless_plain(name))).1.clone()
    })?;
    Some(Box::new(move |text| locale.sort_key(text)))
}

fn open_unless_plain(name: &str) -> Option<Rc<Locale>> {
    let Some(locale) = Locale::open(name) else {
        log::warn!(
            "This host lacks the locale for locale-collate {name:?}, so SORT compares bytes"
        );
        return None;
    };
    (locale.sort_key(b"aB") != b"aB").then(|| Rc::new(locale))
}

struct Locale(libc::locale_t);

impl Locale {
    fn open(name: &str) -> Option<Self> {
        let name = CString::new(name).ok()?;
        // SAFETY: the name is a C string, and there is no earlier locale to change.
        let locale =
            unsafe { libc::newlocale(libc::LC_COLLATE_MASK, name.as_ptr(), ptr::null_mut()) };
        (!locale.is_null()).then(|| Self(locale))
    }

    /// As in Redis, the text counts up to its first zero byte.
    fn sort_key(&self, text: &[u8]) -> Vec<u8> {
        let text = CString::new(until_nul(text)).expect("the text was cut at its first zero");
        // SAFETY: the locale is open, and with no room the function only measures.
        let len = unsafe { strxfrm_l(ptr::null_mut(), text.as_ptr(), 0, self.0) };
        let mut key = vec![0; len + 1];
        // SAFETY: `key` has the room that is stated.
        unsafe { strxfrm_l(key.as_mut_ptr().cast(), text.as_ptr(), key.len(), self.0) };
        key.truncate(len);
        key
    }
}

impl Drop for Locale {
    fn drop(&mut self) {
        // SAFETY: `open` made it, and nothing else has it.
        unsafe { libc::freelocale(self.0) };
    }
}
