//! `cargo bench`: the server's parts, and whole requests with no socket.
//!
//! Where a group has a `baseline`, that is the least that the same job could cost, or a plain way to do it.

mod commits;
mod in_process;
mod requests;
mod text;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};

/// 100 characters, like the messages of the side-by-side benchmark.
const TEXT: &str = "task 4 is done: the build is green, the notes are under plans/next, and task 5 is free to be claimed";

criterion_group! {
    name = parts;
    config = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = text::parse, text::route, text::sweep, text::render, text::signature, commits::core_queue, commits::journal,
        requests::whole
}
criterion_main!(parts);
