//! The commands that work on a data directory: `backup`, `restore` and `verify`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::admin;
use crate::protocol::Timestamp;
use crate::storage::backup::Copier;
use crate::storage::disk::{Contents, DataDirectory};
use crate::storage::member::{self, Membership};
use crate::storage::{self, Report, destination};

pub(super) const TERMINAL: Report = Report {
    on_line: |line| writeln!(io::stdout(), "{line}"),
    // The work matters more than whoever stopped watching it.
    on_progress: |line| _ = writeln!(io::stderr(), "{line}"),
};

pub fn backup(root: &Path, target: &Path, may_be_stale: bool) -> Result<()> {
    let shown = target.display();
    let unfinished = || format!("the backup in {shown} is unfinished");
    let copy = if let Some(hold) = admin::hold(root, may_be_stale)? {
        let source = DataDirectory::beside_server(root)?;
        if may_be_stale {
            warn_of_age(&source)?;
        }
        let copy = destination::create(target, root)?;
        copy_running(&copier(&source, &copy), hold).with_context(unfinished)?;
        copy
    } else {
        let source = DataDirectory::open(root, Contents::Existing)?;
        ensure!(
            may_be_stale || Membership::read(&source)?.is_none(),
            "this member of a cluster is not serving, so it may lack the latest writes; back up \
             another host, or take this old copy with `backup --stale`"
        );
        warn_of_age(&source)?;
        let copy = destination::create(target, root)?;
        copier(&source, &copy).copy_all().with_context(unfinished)?;
        copy
    };
    destination::finish(&copy, TERMINAL).with_context(unfinished)?;

    // Damage is copied like anything else, so that one bad room does not cost the others their backup.
    let verdict = storage::verify(&copy, TERMINAL)?;
    ensure!(
        verdict.findings == 0,
        "the backup in {shown} is finished, but holds the damage named above; \
         run `verify --repair` on the data"
    );
    Ok(TERMINAL.say(format_args!("backed up to {shown}: {verdict}"))?)
}

/// Says how old a member's data is. A single node's is the latest there is.
fn warn_of_age(source: &DataDirectory) -> Result<()> {
    if Membership::read(source)?.is_none() {
        return Ok(());
    }
    let Some(seconds) = member::noted_progress(source)?.current_at else {
        let warning = "warning: this host has not caught up since its last start, so the age of its copy is unknown";
        return Ok(TERMINAL.say(format_args!("{warning}"))?);
    };
    let then = Timestamp::from_millis(seconds * 1000);
    Ok(TERMINAL.say(format_args!(
        "warning: this host was last known to be current at {}, {} seconds ago; the copy may lack \
         any later write, erasure or removal of a token",
        then.to_text(),
        Timestamp::now().seconds_since(then)
    ))?)
}

fn copier<'a>(source: &'a DataDirectory, copy: &'a DataDirectory) -> Copier<'a> {
    Copier {
        source,
        copy,
        report: TERMINAL,
    }
}

/// The server has checkpointed every write that it answered before the hold, so no journal is needed.
fn copy_running(copier: &Copier<'_>, mut hold: admin::Hold) -> Result<()> {
    copier.copy_catalog(hold.log_bytes)?;
    hold.confirm()?;
    copier.copy_rings()?;
    hold.confirm()
}

pub fn restore(root: &Path, backup: &Path, skip: u64) -> Result<()> {
    let source = DataDirectory::open(backup, Contents::Backup)?;
    destination::check(root, backup)?;
    let verdict = storage::verify(&source, TERMINAL)?;
    ensure!(
        verdict.findings == 0,
        "the backup in {} has the damage named above, so nothing was restored; \
         use another, or run `verify --repair` with CHAT_ROOT set to a copy of it",
        backup.display()
    );

    let shown = root.display();
    let unfinished = || format!("the restore into {shown} is unfinished");
    let copy = destination::create(root, backup)?;
    copier(&source, &copy).copy_all().with_context(unfinished)?;
    let progress = TERMINAL.progress("moving the rooms ahead", None);
    storage::skip_ahead(&copy, skip).with_context(unfinished)?;
    drop(progress);
    let tokens = storage::suspend_tokens(&copy).with_context(unfinished)?;
    destination::finish(&copy, TERMINAL).with_context(unfinished)?;
    if !tokens.is_empty() {
        TERMINAL.say(format_args!(
            "these tokens are suspended, since some may have been removed or narrowed after the \
             backup: {}\nstart the server, and run `technocore-chat admin token resume <name>` for \
             each that should work, or `technocore-chat admin token resume --all`",
            tokens.join(" ")
        ))?;
    }
    Ok(TERMINAL.say(format_args!(
        "restored into {shown}; every room goes on in a new generation, at a seq above all earlier ones"
    ))?)
}

pub fn verify(root: &Path, repair: bool) -> Result<()> {
    let shown = root.display();
    let directory = DataDirectory::open(root, Contents::Existing)?;
    ensure!(
        !repair || Membership::read(&directory)?.is_none(),
        "{shown} belongs to a cluster, and a repair would set it apart from the other hosts; \
         if another has a copy, empty it and the host copies itself anew; if not, run \
         `technocore-chat cluster leave` first"
    );
    let found = storage::verify(&directory, TERMINAL)?;
    if found.findings == 0 {
        return Ok(TERMINAL.say(format_args!("{shown} is whole: {found}"))?);
    }
    ensure!(
        repair,
        "{shown} has the damage named above; restore a backup, or run \
         `technocore-chat verify --repair`"
    );
    storage::repair(&directory, TERMINAL).with_context(|| format!("cannot repair {shown}"))?;
    let left = storage::verify(&directory, TERMINAL)?;
    ensure!(
        left.findings == 0,
        "{shown} still has the damage named above; restore a backup"
    );
    Ok(TERMINAL.say(format_args!("{shown} is repaired: {left}"))?)
}
