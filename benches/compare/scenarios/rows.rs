//! The table's rows: which figure is set against which, and the target for their ratio.

use super::{BASELINE_GROUP, CLUSTER_GROUP, Scenario};
use crate::load::work::Work;
use crate::results::Target;
use crate::rig::Storage;
use crate::trials::filled::Store;
use crate::trials::scopes::TokenWork;
use crate::trials::size::Scale;
use crate::trials::spread::SpreadStep;
use crate::trials::tail::Beside;
use crate::trials::{Metric, Trial, Variant};

pub fn all() -> Vec<Scenario> {
    [
        reads(),
        writes(),
        wake(),
        teamwork(),
        coordination(),
        scopes(),
        flood(),
        against_baseline(),
        against_itself(),
        tail(),
        size(),
        spread(),
        cluster(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn chat(work: Work) -> Trial {
    Trial::Chat(work, Variant::Default)
}

fn reads() -> Vec<Scenario> {
    let read = |name, title, work, least| {
        Scenario::new("reads", name, title, chat(work), Metric::Rate)
            .against(
                "nginx, sendfile off",
                Trial::Nginx {
                    work,
                    sendfile: false,
                },
            )
            .against(
                "nginx, sendfile on",
                Trial::Nginx {
                    work,
                    sendfile: true,
                },
            )
            .target(Target::AtLeast(least))
    };
    vec![
        read("read-text", "Read 50 messages, text", Work::ReadText, 1.12),
        read("read-json", "Read 50 messages, JSON", Work::ReadJson, 1.1),
        read("read-poll", "Poll with nothing new", Work::ReadPoll, 1.12),
        read("read-note", "Read a note", Work::ReadNote, 1.12),
    ]
}

fn writes() -> Vec<Scenario> {
    let write = |name, title, work| Scenario::new("writes", name, title, chat(work), Metric::Rate);
    vec![
        write(
            "write-rooms",
            "Durable writes, 1,000 rooms",
            Work::WriteRooms,
        )
        .against("Redis XADD", Trial::Redis(Work::WriteRooms))
        .target(Target::AtLeast(0.9)),
        write("write-ack", "Durable writes, short replies", Work::WriteAck)
            .against("Redis XADD", Trial::Redis(Work::WriteRooms))
            .target(Target::AtLeast(0.95)),
        write(
            "write-crowd",
            "Durable writes, 512 connections",
            Work::WriteCrowd,
        )
        .against("Redis XADD", Trial::Redis(Work::WriteCrowd))
        .target(Target::AtLeast(1.0)),
        write(
            "write-alone",
            "Durable writes, one writer",
            Work::WriteAlone,
        )
        .against("Redis XADD", Trial::Redis(Work::WriteAlone))
        .target(Target::AtLeast(0.9)),
        write(
            "write-one-room",
            "Durable writes, one room",
            Work::WriteOneRoom,
        )
        .against("1,000 rooms", chat(Work::WriteRooms))
        .target(Target::AtLeast(1.0)),
        write("write-notes", "Durable note overwrites", Work::WriteNotes)
            .against("Redis SET", Trial::Redis(Work::WriteNotes))
            .target(Target::AtLeast(0.7)),
        Scenario::new(
            "signed",
            "write-signed",
            "Signed writes by 16,000 keys",
            Trial::Signed(Storage::Disk),
            Metric::Rate,
        )
        .against("verify_strict alone", Trial::Verify)
        .target(Target::AtLeast(0.8)),
    ]
}

fn wake() -> Vec<Scenario> {
    vec![
        Scenario::new(
            "wake",
            "wake-time",
            "One write wakes every long poll",
            Trial::Wake,
            Metric::WakeTime,
        )
        .against("Nchan", Trial::Nchan)
        .target(Target::AtLeast(1.5)),
        Scenario::new(
            "wake",
            "wake-memory",
            "Resident memory a waiter",
            Trial::Wake,
            Metric::MemoryPerWaiter,
        )
        .target(Target::AtMost(4.0)),
    ]
}

fn teamwork() -> Vec<Scenario> {
    let row = |name, title, trial, metric| Scenario::new("teamwork", name, title, trial, metric);
    vec![
        row(
            "search",
            "Search a full ring",
            Trial::Search,
            Metric::SearchTime,
        )
        .against("grep -ciF", Trial::Grep)
        .target(Target::AtMost(3.0)),
        row(
            "stream-time",
            "One write reaches every stream",
            Trial::Streams,
            Metric::WakeTime,
        )
        .against("Nchan EventSource", Trial::NchanStreams)
        .target(Target::AtLeast(1.0)),
        row(
            "stream-memory",
            "Resident memory a stream",
            Trial::Streams,
            Metric::MemoryPerWaiter,
        )
        .target(Target::AtMost(4.0)),
        row(
            "leases",
            "Reads while leases expire",
            Trial::Leases { expiring: true },
            Metric::Rate,
        )
        .against("leases that stay", Trial::Leases { expiring: false })
        .target(Target::AtLeast(0.9)),
    ]
}

fn coordination() -> Vec<Scenario> {
    let row =
        |name, title, trial, metric| Scenario::new("coordination", name, title, trial, metric);
    vec![
        row(
            "team-requests",
            "Requests a task, in a team's job",
            Trial::TeamJob,
            Metric::RequestsPerTask,
        )
        .target(Target::AtMost(6.0)),
        row(
            "team-bytes",
            "Bytes of replies a task, in that job",
            Trial::TeamJob,
            Metric::ReplyBytesPerTask,
        )
        .target(Target::AtMost(1500.0)),
        row(
            "take",
            "Takes from a board of 10,000 tasks",
            Trial::Board { takes: true },
            Metric::Rate,
        )
        .against("note writes", Trial::Board { takes: false })
        .target(Target::AtLeast(0.5)),
        row(
            "large-reads",
            "Read p99 beside notes of 1 MiB",
            Trial::LargeNotes,
            Metric::P99,
        )
        .against("Redis", Trial::RedisLargeNotes)
        .target(Target::AtMost(1.0)),
        row(
            "large-memory",
            "Peak resident memory meanwhile",
            Trial::LargeNotes,
            Metric::LargeNotesMemory,
        )
        .target(Target::AtMost(384.0)),
    ]
}

fn scopes() -> Vec<Scenario> {
    let row =
        |name, title, work| Scenario::new("scopes", name, title, Trial::Token(work), Metric::Rate);
    vec![
        row(
            "scope-read",
            "Read 50 messages under a scope",
            TokenWork::ScopedRead,
        )
        .against("a plain token", Trial::Token(TokenWork::PlainRead))
        .target(Target::AtLeast(0.95)),
        row(
            "scope-rooms",
            "List a scope's rooms among those of others",
            TokenWork::ListAmongOthers,
        )
        .against("its own rooms alone", Trial::Token(TokenWork::ListAlone))
        .target(Target::AtLeast(0.9)),
    ]
}

fn flood() -> Vec<Scenario> {
    let row = |name, title, metric| Scenario::new("flood", name, title, Trial::Flood, metric);
    vec![
        row(
            "flood-time",
            "Remove 10,000 messages from 1,000 rooms",
            Metric::RemovalTime,
        )
        .target(Target::AtMost(10_000.0)),
        row(
            "flood-wait",
            "A bystander's longest wait meanwhile",
            Metric::LongestWait,
        ),
    ]
}

/// These rows share the server's runs with the rows above, so each ratio comes from the same rounds.
fn against_baseline() -> Vec<Scenario> {
    let no_slower = Target::Aim {
        goal: 1.0,
        least: 0.95,
    };
    let rate = |name, title, work| {
        Scenario::new(BASELINE_GROUP, name, title, chat(work), Metric::Rate)
            .against("baseline", Trial::Chat(work, Variant::Baseline))
            .target(no_slower)
    };
    let wake = |name, title, metric| {
        Scenario::new(BASELINE_GROUP, name, title, Trial::Wake, metric)
            .against("baseline", Trial::BaselineWake)
    };
    vec![
        rate(
            "baseline-read-text",
            "Read 50 messages, text",
            Work::ReadText,
        ),
        rate(
            "baseline-read-json",
            "Read 50 messages, JSON",
            Work::ReadJson,
        ),
        rate(
            "baseline-read-poll",
            "Poll with nothing new",
            Work::ReadPoll,
        ),
        rate("baseline-read-note", "Read a note", Work::ReadNote),
        rate(
            "baseline-write-rooms",
            "Durable writes, 1,000 rooms",
            Work::WriteRooms,
        ),
        rate(
            "baseline-write-ack",
            "Durable writes, short replies",
            Work::WriteAck,
        ),
        rate(
            "baseline-write-notes",
            "Durable note overwrites",
            Work::WriteNotes,
        ),
        Scenario::new(
            BASELINE_GROUP,
            "baseline-write-signed",
            "Signed writes by 16,000 keys",
            Trial::Signed(Storage::Disk),
            Metric::Rate,
        )
        .against("baseline", Trial::BaselineSigned)
        .target(no_slower),
        wake(
            "baseline-wake-time",
            "One write wakes every long poll",
            Metric::WakeTime,
        )
        .target(no_slower),
        wake(
            "baseline-wake-memory",
            "Resident memory a waiter",
            Metric::MemoryPerWaiter,
        ),
    ]
}

fn against_itself() -> Vec<Scenario> {
    let driver = |name, title, work| {
        Scenario::new("drivers", name, title, chat(work), Metric::Rate)
            .against("epoll", Trial::Chat(work, Variant::Epoll))
            .target(Target::AtLeast(1.0))
    };
    let cores = |name, title, work| {
        Scenario::new(
            "cores",
            name,
            title,
            Trial::Chat(work, Variant::TwoCores),
            Metric::CpuPerRequest,
        )
        .against("one core", chat(work))
        .target(Target::AtMost(1.25))
    };
    vec![
        driver("driver-reads", "Reads on io_uring", Work::ReadText),
        driver("driver-writes", "Writes on io_uring", Work::WriteRooms),
        cores("cores-reads", "CPU a read with two cores", Work::ReadRooms),
        cores(
            "cores-writes",
            "CPU a write with two cores",
            Work::WriteRooms,
        ),
    ]
}

fn tail() -> Vec<Scenario> {
    let row = |name, title, beside, storage| {
        Scenario::new(
            "tail",
            name,
            title,
            Trial::Tail(beside, storage),
            Metric::P99,
        )
    };
    vec![
        row(
            "tail-signed",
            "Read p99 beside signed writes",
            Beside::SignedWrites,
            Storage::Tmpfs,
        )
        .against_metric(
            "one signed write",
            Trial::Signed(Storage::Tmpfs),
            Metric::TimePerRequest,
        )
        .target(Target::AtMost(12.0)),
        row(
            "tail-tmpfs",
            "Read p99 beside writes, tmpfs",
            Beside::Writes,
            Storage::Tmpfs,
        )
        .against("reads alone", Trial::Tail(Beside::Nothing, Storage::Tmpfs))
        .target(Target::AtMost(3.0)),
        row(
            "tail-disk",
            "Read p99 beside writes, disk",
            Beside::Writes,
            Storage::Disk,
        )
        .against("Redis", Trial::RedisTail)
        .target(Target::AtMost(1.0)),
    ]
}

fn cluster() -> Vec<Scenario> {
    let row =
        |name, title, metric| Scenario::new(CLUSTER_GROUP, name, title, Trial::Cluster, metric);
    let read = |name, title, metric| {
        row(name, title, metric).against_metric("a single node", chat(Work::ReadText), Metric::Rate)
    };
    vec![
        read(
            "cluster-read",
            "Reads on the primary",
            Metric::PrimaryReadRate,
        )
        .target(Target::AtLeast(0.9)),
        read(
            "cluster-standby",
            "Reads on a standby",
            Metric::StandbyReadRate,
        )
        .target(Target::AtLeast(0.6)),
        row(
            "cluster-write",
            "Writes to a cluster",
            Metric::ClusterWriteRate,
        )
        .against_metric("etcd puts", Trial::Cluster, Metric::EtcdPutRate)
        .target(Target::AtLeast(3.0)),
    ]
}

fn size() -> Vec<Scenario> {
    let full =
        |name, title, metric| Scenario::new("size", name, title, Trial::Size(Scale::Full), metric);
    let scaled = |name, title, metric| {
        full(name, title, metric).against("a tenth the size", Trial::Size(Scale::Tenth))
    };
    let hot =
        |name, title, work| scaled(name, title, Metric::RateOf(work)).target(Target::AtLeast(0.8));
    vec![
        hot("size-read", "Read 50 messages, at size", Work::ReadText),
        hot("size-note", "Read a note, at size", Work::ReadNote),
        hot(
            "size-write",
            "Writes to 1,000 rooms, at size",
            Work::WriteRooms,
        ),
        hot("size-rooms", "List the rooms, at size", Work::ListRooms),
        scaled("size-restart", "Restart, at size", Metric::RestartTime)
            .target(Target::AtMost(10.0)),
        full(
            "size-mix",
            "Half reads, half writes, most messages signed",
            Metric::MixRate,
        ),
    ]
}

fn spread() -> Vec<Scenario> {
    let row = |name, title, metric| {
        Scenario::new("spread", name, title, Trial::Spread(Store::Chat), metric)
    };
    let rate = |name, title, step, least| {
        row(name, title, Metric::SpreadRate(step))
            .against("Redis", Trial::Spread(Store::Redis))
            .target(Target::AtLeast(least))
    };
    vec![
        rate(
            "spread-room-reads",
            "Reads over all rooms, at size",
            SpreadStep::RoomReads,
            0.7,
        ),
        rate(
            "spread-note-reads",
            "Reads over all notes, at size",
            SpreadStep::NoteReads,
            0.5,
        ),
        rate(
            "spread-room-writes",
            "Writes over all rooms, at size",
            SpreadStep::RoomWrites,
            0.5,
        ),
        rate(
            "spread-note-writes",
            "Writes over all notes, at size",
            SpreadStep::NoteWrites,
            0.5,
        ),
        rate(
            "spread-mix",
            "A mix of the four, at size",
            SpreadStep::Mix,
            0.5,
        ),
        row(
            "spread-room-tail",
            "Writes over all rooms, p99.9",
            Metric::SpreadTail(SpreadStep::RoomWrites),
        )
        .target(Target::AtMost(100.0)),
        row(
            "spread-note-tail",
            "Writes over all notes, p99.9",
            Metric::SpreadTail(SpreadStep::NoteWrites),
        ),
        row(
            "spread-memory",
            "Peak resident memory, at size",
            Metric::PeakMemory,
        )
        .target(Target::AtMost(512.0)),
        row("spread-disk", "Disk space, at size", Metric::DiskSpace).target(Target::AtMost(1300.0)),
    ]
}
