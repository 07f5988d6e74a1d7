//! `import`, `backup`, `restore` and `verify`, what a server makes of damage, and data directories of every format version.

#[path = "../support/mod.rs"]
mod support;

mod attrition;
mod backup;
mod bad_files;
mod bounds;
mod columns;
mod damage;
mod folder;
mod format_three;
mod format_two;
mod formats;
mod import;
mod large_rooms;
mod migration;
mod protection;
mod quota;
mod repair;
mod restore;
mod sample;
mod slab;
mod verify;
mod writer;
