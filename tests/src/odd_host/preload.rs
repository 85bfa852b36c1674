//! The library that `odd_host` preloads into a server, whose working directory is its `dir`.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

const CLOCK_REALTIME: c_int = 0;
const EIO: c_int = 5;
const RTLD_NEXT: *mut c_void = std::ptr::without_provenance_mut(usize::MAX);

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn __errno_location() -> &'static mut c_int;
}

/// The C library's own function, which must have the type `F`.
unsafe fn real<F>(name: &CStr) -> F {
    // SAFETY: the name is a C string, and the caller knows the function's type.
    unsafe { std::mem::transmute_copy(&dlsym(RTLD_NEXT, name.as_ptr())) }
}

/// Returns whether the sync is to fail, with `errno` set.
fn wait_for_disk() -> bool {
    while std::fs::exists("syncs-stall").unwrap_or(false) {
        std::thread::sleep(Duration::from_millis(5));
    }
    let fails = std::fs::exists("syncs-fail").unwrap_or(false);
    *__errno_location() = if fails { EIO } else { 0 };
    fails
}

/// `time` is the seconds and the nanoseconds.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int {
    type Real = extern "C" fn(c_int, &mut [i64; 2]) -> c_int;
    // SAFETY: that is its type.
    let result = unsafe { real::<Real>(c"clock_gettime") }(clock, time);
    if clock == CLOCK_REALTIME {
        time[0] += std::fs::metadata("clock-lead").map_or(0, |file| file.len().cast_signed());
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    if wait_for_disk() {
        return -1;
    }
    // SAFETY: that is its type.
    let real = unsafe { real::<extern "C" fn(c_int) -> c_int>(c"fsync") };
    real(file)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    fsync(file)
}

#[unsafe(no_mangle)]
extern "C" fn msync(start: usize, len: usize, flags: c_int) -> c_int {
    if wait_for_disk() {
        return -1;
    }
    // SAFETY: that is its type, with the address as an integer.
    let real = unsafe { real::<extern "C" fn(usize, usize, c_int) -> c_int>(c"msync") };
    real(start, len, flags)
}
