//! The commands that talk to the instance at `TECHNOCORE_URL`, and the one that makes a key for them.

mod get;
mod output;
mod tail;
mod writes;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Subcommand;

use crate::client::{Failure, Session};
use crate::protocol::request::Signer;
use crate::protocol::{Name, Namespace, NoteId};

// The exit statuses that scripts can act on. Any other failure is 1, and a usage error is 2.
const CONDITION_LOST: u8 = 3;
const NO_NOTE: u8 = 4;
const OUTCOME_UNKNOWN: u8 = 5;

#[derive(Subcommand)]
pub enum Command {
    /// Post a message, signed if TECHNOCORE_SIGNING_KEY is set
    Say(writes::Say),
    /// Print the newest messages of rooms, search them, or follow them
    Tail(tail::Tail),
    /// Print a note's exact value; exits 4 if there is no note
    Get(get::Get),
    /// Write a note, with its line breaks; exits 3 if a condition is lost
    Set(writes::Set),
    /// Delete a note; exits 3 if a condition is lost
    Delete(writes::Delete),
    /// Print a new signing key and its DID, as environment variables
    Keygen,
}

pub fn main(command: Command) -> ExitCode {
    let Err(error) = run(command) else {
        return ExitCode::SUCCESS;
    };
    // The reader has all that it wants, as `head` has.
    let cause = error.downcast_ref::<std::io::Error>();
    if cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    output::notify(&format!("{error:#}"));
    exit_code(&error)
}

fn exit_code(error: &anyhow::Error) -> ExitCode {
    if error.is::<get::NoNote>() {
        return NO_NOTE.into();
    }
    match error.downcast_ref() {
        Some(Failure::Refused(problem)) if problem.status == 409 => CONDITION_LOST.into(),
        Some(failure) if failure.may_be_stored() => OUTCOME_UNKNOWN.into(),
        _ => ExitCode::FAILURE,
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let session = || Session::from_environment(output::notify);
    match command {
        Command::Say(say) => say.run(&session()?),
        Command::Tail(tail) => tail.run(&session()?),
        Command::Get(get) => get.run(&session()?),
        Command::Set(set) => set.run(&session()?),
        Command::Delete(delete) => delete.run(&session()?),
        Command::Keygen => keygen(),
    }
}

fn keygen() -> anyhow::Result<()> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).expect("the kernel gives random bytes");
    let did = Signer::from_seed(&seed).did;
    output::print_line(&format!("TECHNOCORE_SIGNING_KEY={}", hex::encode(seed)))?;
    output::print_line(&format!("TECHNOCORE_DID={did}"))?;
    Ok(())
}

/// Takes a room's name, or its path as the server prints it.
fn parse_room(text: &str) -> Result<Name, &'static str> {
    let name = text.strip_prefix("/r/").unwrap_or(text);
    Name::parse(name.as_bytes())
        .ok_or("a room's name is 1 to 48 of a-z 0-9 _ -, and starts with a letter or a digit")
}

/// Takes `<ns>/<key>`, or the note's path as the server prints it.
fn parse_note(text: &str) -> Result<NoteId, &'static str> {
    const EXPECTED: &str =
        "a note is <ns>/<key>, each 1 to 48 of a-z 0-9 _ -; a did:key is a namespace too";
    let path = text.strip_prefix("/kv/").unwrap_or(text);
    let (ns, key) = path.split_once('/').ok_or(EXPECTED)?;
    Ok(NoteId {
        ns: Namespace::parse(ns.as_bytes()).ok_or(EXPECTED)?,
        key: Name::parse(key.as_bytes()).ok_or(EXPECTED)?,
    })
}
