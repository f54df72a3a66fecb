use std::io::Write;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[allow(unsafe_code)]
fn main() {
    let status = tailsift::cli::main();
    let _ = std::io::stdout().flush();
    // A usual exit runs OpenSSL's clean-up, which crashes the Kafka clients that are still closing.
    // SAFETY: the call takes an integer and does not return.
    unsafe { libc::_exit(status) }
}
