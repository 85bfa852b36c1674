//! Copies of the log's messages for syslog. The C library sends them, as it does Redis's, so they
//! have the form and take the route that the host's rules were written for.

#![allow(unsafe_code)]

use std::ffi::CString;

use log::Level;

use crate::config::SyslogFacility;

/// Proof that the process's one connection to syslog has been set up.
pub struct Syslog(());

impl Syslog {
    pub fn open(ident: &str, facility: SyslogFacility) -> Self {
        let facility = match facility {
            SyslogFacility::User => libc::LOG_USER,
            SyslogFacility::Local0 => libc::LOG_LOCAL0,
            SyslogFacility::Local1 => libc::LOG_LOCAL1,
            SyslogFacility::Local2 => libc::LOG_LOCAL2,
            SyslogFacility::Local3 => libc::LOG_LOCAL3,
            SyslogFacility::Local4 => libc::LOG_LOCAL4,
            SyslogFacility::Local5 => libc::LOG_LOCAL5,
            SyslogFacility::Local6 => libc::LOG_LOCAL6,
            SyslogFacility::Local7 => libc::LOG_LOCAL7,
        };
        // SAFETY: the library keeps the pointer, and the string is never freed.
        unsafe {
            libc::openlog(c_text(ident).into_raw(), libc::LOG_PID | libc::LOG_NDELAY, facility)
        };
        Self(())
    }

    pub fn send(&self, level: Level, message: &str) {
        let priority = match level {
            Level::Trace => libc::LOG_DEBUG,
            Level::Debug => libc::LOG_INFO,
            Level::Info => libc::LOG_NOTICE,
            Level::Warn | Level::Error => libc::LOG_WARNING,
        };
        // SAFETY: the format takes one C string, which outlives the call.
        unsafe { libc::syslog(priority, c"%s".as_ptr(), c_text(message).as_ptr()) };
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "")).expect("no zero byte is left")
}
