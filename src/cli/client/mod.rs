//! The commands that talk to the instance at `TECHNOCORE_URL`, and the one that makes a key for them.

mod child;
mod get;
mod inbox;
mod lease;
mod list;
mod lock;
mod output;
mod tail;
mod take;
mod writes;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Subcommand;

use crate::client::{Failure, Session};
use crate::protocol::request::Signer;
use crate::protocol::{Name, Namespace, NoteId};

// The exit statuses that scripts can act on. Any other failure is 1, and a usage error is 2.
const CONDITION_LOST: u8 = 3;
const NOTHING_THERE: u8 = 4;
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
    /// List a namespace's notes with their values
    Ls(list::Ls),
    /// List the rooms, by name
    Rooms(list::Rooms),
    /// Print what is new for TECHNOCORE_NICK, once; exits 4 if there is nothing
    Inbox(inbox::Inbox),
    /// Take the next task of a board, and print it or run a command on it; exits 4 if there is none
    Take(take::Take),
    /// Run a command while holding a lease that nobody else has
    Lock(lock::Lock),
    /// Print a new signing key and its DID, as environment variables
    Keygen,
}

pub fn main(command: Command) -> ExitCode {
    let error = match run(command) {
        Ok(code) => return code,
        Err(error) => error,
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
        return NOTHING_THERE.into();
    }
    if error.is::<lease::LeaseLost>() {
        return CONDITION_LOST.into();
    }
    match error.downcast_ref() {
        Some(Failure::Refused(problem)) if problem.status == 409 => CONDITION_LOST.into(),
        Some(failure) if failure.may_be_stored() => OUTCOME_UNKNOWN.into(),
        _ => ExitCode::FAILURE,
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    // A session lasts as long as the process, so that threads can share it without being joined.
    let session = || Session::from_environment(output::notify).map(|it| Box::leak(Box::new(it)));
    let named_session = || {
        let session = session()?;
        session.adopt_token_name(false)?;
        anyhow::Ok(&*session)
    };
    match command {
        Command::Inbox(inbox) => return inbox.run(session()?),
        Command::Take(take) => return take.run(named_session()?),
        Command::Lock(lock) => return lock.run(named_session()?),
        Command::Say(say) => say.run(named_session()?),
        Command::Tail(tail) => tail.run(session()?),
        Command::Get(get) => get.run(session()?),
        Command::Set(set) => set.run(session()?),
        Command::Delete(delete) => delete.run(session()?),
        Command::Ls(ls) => ls.run(session()?),
        Command::Rooms(rooms) => rooms.run(session()?),
        Command::Keygen => keygen(),
    }?;
    Ok(ExitCode::SUCCESS)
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

fn parse_note(text: &str) -> Result<NoteId, &'static str> {
    NoteId::parse(text)
        .ok_or("a note is <ns>/<key>, each 1 to 48 of a-z 0-9 _ -; a did:key is a namespace too")
}

/// Takes a namespace's name, or its path as the server prints it.
fn parse_namespace(text: &str) -> Result<Namespace, &'static str> {
    let name = text.strip_prefix("/kv/").unwrap_or(text);
    Namespace::parse(name.trim_end_matches('/').as_bytes())
        .ok_or("a namespace is 1 to 48 of a-z 0-9 _ -, or a did:key")
}
