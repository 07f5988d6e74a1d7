// Lines are made on one thread and freed on another, which glibc's allocator does slowly and fragments under.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    technocore_chat::cli::main()
}
