//! The server's parts, exposed for its own tests and benchmarks. This is no public API.
#![doc(hidden)]

pub mod admin;
pub mod api;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod config;
pub mod coordinator;
pub mod http;
pub mod import;
pub mod mcp;
pub mod protocol;
pub mod server;
pub mod shard;
pub mod storage;
pub mod web;
pub mod workers;
