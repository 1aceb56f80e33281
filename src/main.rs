//! The `viewtide` command.

/// librdkafka allocates seven times for each record, which glibc does slowly.
/// This replaces `malloc` too, so that librdkafka gets it.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In milliseconds. By default, several views at once leave a sixth of their memory freed and not returned.
    #[cfg(target_os = "linux")]
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    viewtide::__main()
}
