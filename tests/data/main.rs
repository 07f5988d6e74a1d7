//! `import`, `backup` and `verify`, what a server makes of damage, and data directories of every format version.

#[path = "../support/mod.rs"]
mod support;

mod backup;
mod damage;
mod folder;
mod formats;
mod import;
mod repair;
mod sample;
mod verify;
