//! A library for `LD_PRELOAD`, which makes a process believe that it may run on 16 cores.
//!
//! The process then starts the threads of such a machine, with all their buffers. They still share the real cores.
#![cfg(target_os = "linux")]

use libc::{c_int, cpu_set_t, pid_t, size_t};

const CORES: usize = 16;

/// Replaces the C library's function, which is how Rust's standard library counts the cores.
///
/// # Safety
///
/// `set` must point to `size` bytes that may be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sched_getaffinity(_pid: pid_t, size: size_t, set: *mut cpu_set_t) -> c_int {
    // SAFETY: the caller vouches for these bytes.
    let bits = unsafe { std::slice::from_raw_parts_mut(set.cast::<u8>(), size) };
    for (index, byte) in bits.iter_mut().enumerate() {
        *byte = if index < CORES / 8 { 0xff } else { 0 };
    }
    0
}
