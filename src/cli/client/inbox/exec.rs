//! `inbox --exec`: a command for each piece of news, at least once and in order.

use std::ffi::OsString;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use super::mailbox::{Item, Mailbox};
use crate::cli::client::child::{Supervisor, code_of_signal, command_of};
use crate::cli::client::output;
use crate::config::limits::{CLIENT_EXEC_PAUSE_MAX, CLIENT_EXEC_PAUSE_MIN, CLIENT_POLL_SECONDS};
use crate::protocol::coordination::Cursors;
use crate::protocol::reply::write_json;

/// Only a signal, a refusal or a command that cannot start ends this.
pub fn run(mailbox: &Mailbox, words: &[OsString], tries: Option<u32>) -> anyhow::Result<ExitCode> {
    let mut supervisor = Supervisor::new()?;
    let mut cursors = Cursors::default();
    loop {
        let mail = mailbox.next(cursors, Duration::from_secs_f64(CLIENT_POLL_SECONDS))?;
        // The notes of a reply share one cursor, and come before its messages.
        let mut reached = Cursors {
            rooms: Vec::new(),
            namespaces: mail.end.namespaces.clone(),
        };
        for item in &mail.items {
            if let Some(signal) = deliver(&mut supervisor, item, words, tries)? {
                return Ok(code_of_signal(signal).into());
            }
            if let Item::Message { room, record } = item {
                reached.rooms = vec![(*room, record.seq)];
                // The next request tries again, and this process knows its place meanwhile.
                if let Err(error) = mailbox.keep(&reached) {
                    output::notify(&format!("{error:#}"));
                }
            }
        }
        cursors = mail.end;
    }
}

/// Runs the command until it succeeds or has had its tries. Returns the signal that cut that short.
fn deliver(
    supervisor: &mut Supervisor,
    item: &Item,
    words: &[OsString],
    tries: Option<u32>,
) -> anyhow::Result<Option<i32>> {
    let mut input = Vec::new();
    write_json(item, &mut input);
    input.push(b'\n');
    let subject = match item {
        Item::Message { room, record } => format!("/r/{room} [{}]", record.seq),
        Item::Note(note) => format!("/kv/{}/{}", note.ns, note.key),
        Item::Reset { reset } => format!("the reset of /kv/{reset}"),
    };

    let mut pause = CLIENT_EXEC_PAUSE_MIN;
    let mut failures = 0;
    loop {
        let ending = supervisor.run(command_of(words), Some(input.clone()), || Ok(()))?;
        if ending.interruption.is_some() || ending.status.success() {
            return Ok(ending.interruption);
        }
        failures += 1;
        let failure = format!("the command for {subject} ended with {}", ending.status);
        if tries == Some(failures) {
            output::notify(&format!(
                "{failure}; that was its last try, so it is skipped"
            ));
            return Ok(None);
        }
        output::notify(&format!(
            "{failure}; trying again in {}s, and later messages wait (--tries sets a limit)",
            pause.as_secs()
        ));
        sleep(pause);
        pause = (pause * 2).min(CLIENT_EXEC_PAUSE_MAX);
    }
}
