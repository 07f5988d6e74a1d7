//! A server that holds as many rooms and notes as a busy public instance, beside one that holds a tenth of that.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Metric, Samples, rate, signed};
use crate::load::signer::Signer;
use crate::load::work::{FILLED, NOTES_PER_ROOM, Spread, Texts, Verb, Work};
use crate::load::{fetch_number, pool};
use crate::process::family_memory_kib;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

/// Reads come before writes, so that no read runs against a checkpoint that an earlier step left due.
const STEPS: [Work; 8] = [
    Work::ReadText,
    Work::ReadNote,
    Work::ListRooms,
    Work::ReadAnyRoom,
    Work::ReadAnyNote,
    Work::WriteRooms,
    Work::WriteAnyRoom,
    Work::WriteAnyNote,
];
/// With only one, the rooms of a kept directory would be reaped as stillborn after a day.
const MESSAGES_PER_ROOM: usize = 2;
const MIX_KEYS: usize = 16_000;
/// Requests to prepare for each second of the mix. A faster server ends its run early, at its true rate.
const MIX_REQUESTS_PER_SECOND: usize = 40_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scale {
    Full,
    Tenth,
}

/// Restarts a server on the filled directory, and takes the wanted steps on it.
pub fn tour(rig: &mut Rig, scale: Scale, wanted: &[Metric], name: &str) -> Result<Samples> {
    let rooms = if scale == Scale::Full {
        rig.options.rooms
    } else {
        rig.options.rooms / 10
    };
    let root = filled_directory(rig, rooms)?;
    // The peak is over every kind of work, whichever rates were asked for.
    let is_wanted = |metric| wanted.contains(&metric) || wanted.contains(&Metric::PeakMemory);
    let seconds = rig.options.short_seconds();

    let started = Instant::now();
    chat::start(
        rig,
        &Setup {
            root: Some(&root),
            ..Setup::default()
        },
    )?
    .run(|server| {
        let listed = fetch_number(server.address, "/rooms?limit=1&format=json", "/total")?;
        let mut samples = vec![(
            Metric::RestartTime,
            (started.elapsed().as_secs_f64() * 1e3).into(),
        )];
        ensure!(
            listed >= rooms as u64,
            "{} holds {listed} rooms, not {rooms}: remove it",
            root.display()
        );

        for work in STEPS
            .into_iter()
            .filter(|&work| is_wanted(Metric::RateOf(work)))
        {
            let requests = work.prepare(server.address, rooms)?;
            let sample = rate::measure(
                rig,
                server,
                &requests,
                seconds,
                Some(&format!("{name}-{work:?}")),
            )?;
            samples.push((Metric::RateOf(work), sample));
        }
        if is_wanted(Metric::MixRate) {
            let requests = mix(rooms, MIX_REQUESTS_PER_SECOND * seconds as usize);
            samples.push((
                Metric::MixRate,
                signed::replay(rig, server, &requests, &format!("{name}-Mix"))?,
            ));
        }
        let fill_kib = rig.fill_memory_kib.get(&rooms).copied().unwrap_or_default();
        let peak_kib = family_memory_kib(server.require_pid()?, "VmHWM")?.max(fill_kib);
        samples.push((Metric::PeakMemory, (peak_kib / 1024.0).into()));
        Ok(samples)
    })
}

/// The directory takes its name only once it is full, so an interrupted fill is never reused.
fn filled_directory(rig: &mut Rig, rooms: usize) -> Result<PathBuf> {
    let parent = if rig.options.keep {
        &rig.options.dir
    } else {
        rig.scratch()
    };
    let root = parent.join(format!("filled-{rooms}"));
    if !root.exists() {
        let notes = rooms * NOTES_PER_ROOM;
        let started = Instant::now();
        eprintln!("  filling {rooms} rooms and {notes} notes");
        let filling = rig.scratch().join(format!("filling-{rooms}"));
        let peak_kib = chat::start(
            rig,
            &Setup {
                root: Some(&filling),
                ..Setup::default()
            },
        )?
        .run(|server| {
            Spread::new(Verb::Say, FILLED, rooms).populate(server.address, MESSAGES_PER_ROOM)?;
            Spread::new(Verb::SetNote, FILLED, notes).populate(server.address, 1)?;
            family_memory_kib(server.require_pid()?, "VmHWM")
        })?;
        fs::rename(filling, &root)?;
        rig.settle_disk()?;
        rig.fill_memory_kib.insert(rooms, peak_kib);
        eprintln!(
            "  filled in {:.0?}, with at most {:.0} MiB resident",
            started.elapsed(),
            peak_kib / 1024.0
        );
    }
    Ok(root)
}

/// Half reads and half writes. Seven messages in eight are signed, and half of all messages go to one busy room.
fn mix(rooms: usize, count: usize) -> Vec<String> {
    let texts = Texts::new();
    let signers = Vec::from_iter((0..MIX_KEYS).map(|_| Signer::random()));
    // Keys take turns, so that two writes by one key are never in flight together and out of order.
    let mut turn = 0;
    let mut signed = |room: usize, serial| {
        turn += 1;
        signers[turn % MIX_KEYS].request(&format!("{FILLED}-{room}"), &texts, serial)
    };
    let unsigned = |verb, count, serial| {
        pool::get(
            &Spread::new(verb, FILLED, count)
                .path(fastrand::usize(..count), &texts.encoded(serial)),
        )
    };
    let request = |serial| match fastrand::u8(..20) {
        0..4 => unsigned(Verb::ReadRoom, 1, serial),
        4..7 => unsigned(Verb::ReadRoom, rooms, serial),
        7..10 => unsigned(Verb::ReadNote, rooms * NOTES_PER_ROOM, serial),
        10..14 => signed(0, serial),
        14..17 => signed(fastrand::usize(..rooms), serial),
        17 => unsigned(Verb::Say, rooms, serial),
        _ => unsigned(Verb::SetNote, rooms * NOTES_PER_ROOM, serial),
    };
    (1..=count).map(request).collect()
}
