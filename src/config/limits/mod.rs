//! Every fixed bound, with one file for each area. The documents are rendered from these values.

mod admin;
mod client;
mod cluster;
mod coordination;
mod protocol;
mod server;
mod shard;
mod storage;

pub use admin::*;
pub use client::*;
pub use cluster::*;
pub use coordination::*;
pub use protocol::*;
pub use server::*;
pub use shard::*;
pub use storage::*;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
