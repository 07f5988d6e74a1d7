//! A server that holds as many rooms and notes as a busy public instance, beside one that holds a tenth of that.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::filled::{self, Store};
use super::{Metric, Samples, rate, signed};
use crate::load::signer::Signer;
use crate::load::work::{FILLED, Spread, Texts, Verb, Work};
use crate::load::{fetch_number, pool};
use crate::rig::Rig;

/// Reads come before writes, so that no read runs against a checkpoint that an earlier step left due.
const STEPS: [Work; 4] = [
    Work::ReadText,
    Work::ReadNote,
    Work::ListRooms,
    Work::WriteRooms,
];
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
    let root = filled::copy(rig, Store::Chat, rooms)?;
    let is_wanted = |metric| wanted.contains(&metric);
    let seconds = rig.options.short_seconds();

    let started = Instant::now();
    Store::Chat.start_on(rig, root.path())?.run(|server| {
        let listed = fetch_number(server.address, "/rooms?limit=1&format=json", "/total")?;
        let mut samples = vec![(
            Metric::RestartTime,
            (started.elapsed().as_secs_f64() * 1e3).into(),
        )];
        ensure!(
            listed >= rooms as u64,
            "a kept directory holds {listed} rooms, not {rooms}: remove it"
        );

        for work in STEPS
            .into_iter()
            .filter(|&work| is_wanted(Metric::RateOf(work)))
        {
            let requests = work.prepare(server.address)?;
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
        Ok(samples)
    })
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
    let unsigned = |verb, rooms, serial| {
        let spread = Spread::filled(verb, rooms);
        pool::get(&spread.path(fastrand::usize(..spread.count), &texts.encoded(serial)))
    };
    let request = |serial| match fastrand::u8(..20) {
        0..4 => unsigned(Verb::ReadRoom, 1, serial),
        4..7 => unsigned(Verb::ReadRoom, rooms, serial),
        7..10 => unsigned(Verb::ReadNote, rooms, serial),
        10..14 => signed(0, serial),
        14..17 => signed(fastrand::usize(..rooms), serial),
        17 => unsigned(Verb::Say, rooms, serial),
        _ => unsigned(Verb::SetNote, rooms, serial),
    };
    (1..=count).map(request).collect()
}
