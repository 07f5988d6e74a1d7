//! MCP, checked against the real binary: `POST /mcp` over sockets, and `technocore-chat mcp` over its pipes.

#[path = "../support/mod.rs"]
mod support;

mod batches;
mod client;
mod endpoint;
mod habits;
mod hints;
mod other_servers;
mod proxies;
mod signing;
mod stdio;
mod tasks;
mod teamwork;
mod tokens;
mod tools;
