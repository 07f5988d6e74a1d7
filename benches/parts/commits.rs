//! A write's way to another thread, and to the disk.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use criterion::{BenchmarkId, Criterion, Throughput};
use technocore_chat::server::core_queue::CoreQueue;
use technocore_chat::storage::disk::{Contents, DataDirectory};
use technocore_chat::storage::journal::{Batch, Journal, JournalStatus};

/// What a 100-character message takes in the journal.
const ENTRY_BYTES: usize = 200;

/// On the build's disk, since the system's temporary directory may be in memory.
pub fn scratch_directory() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// A batch goes to another thread and comes back.
pub fn core_queue(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("core_queue");
    let (there, mut far_bell) = CoreQueue::new().unwrap();
    let (back, mut near_bell) = CoreQueue::new().unwrap();
    let there = Arc::new(there);
    let back = Arc::new(back);
    let inbox = there.clone();
    let outbox = back.clone();
    std::thread::spawn(move || {
        let mut messages: Vec<u64> = Vec::new();
        while far_bell.read(&mut [0; 64]).is_ok() {
            inbox.drain_into(&mut messages);
            outbox.post(messages.drain(..));
        }
    });
    for batch in [1, 64] {
        let mut returned = Vec::new();
        group
            .throughput(Throughput::Elements(batch))
            .bench_function(BenchmarkId::new("round trip", batch), |bencher| {
                bencher.iter(|| {
                    there.post(0..batch);
                    while returned.is_empty() && near_bell.read(&mut [0; 64]).is_ok() {
                        back.drain_into(&mut returned);
                    }
                    returned.clear();
                })
            });
    }
}

pub fn journal(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("journal");
    group.sample_size(20);
    for entry_count in [1, 64] {
        let directory = scratch_directory();
        let entries = vec![b'x'; ENTRY_BYTES * entry_count];
        let disk = Arc::new(DataDirectory::open(directory.path(), Contents::Any).unwrap());
        let journal_status = Arc::new(JournalStatus::new(1, 1, 0));
        let mut journal = Journal::new(disk, journal_status.clone(), 0, true);
        let batches = [Batch {
            number: 2,
            entries,
            entry_count,
            ..Batch::default()
        }];
        group.throughput(Throughput::Elements(entry_count as u64));
        group.bench_function(BenchmarkId::new("commit", entry_count), |bencher| {
            bencher.iter(|| {
                // There is no checkpoint here to catch up.
                journal_status.lag_bytes.store(0, Relaxed);
                journal.grant().unwrap();
                journal.commit(&batches).unwrap();
            })
        });
        let mut file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(directory.path().join("plain"))
            .unwrap();
        group.bench_function(
            BenchmarkId::new("baseline: append and sync", entry_count),
            |bencher| {
                bencher.iter(|| {
                    file.write_all(&batches[0].entries)
                        .and_then(|()| file.sync_data())
                        .unwrap()
                })
            },
        );
    }
}
