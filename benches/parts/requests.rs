//! Whole requests in process: all that the server does for one, apart from sockets and syncs.

use criterion::{Criterion, Throughput};

use crate::TEXT;
use crate::in_process::InProcess;

const ROOMS: u64 = 1000;

pub fn whole(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("request");
    group.throughput(Throughput::Elements(1));
    let server = InProcess::start();
    let text = TEXT[..90].replace(' ', "%20");
    let say = |n: u64, room: u64, query: &str| {
        server.get(&format!("/r/room-{room}/say/alice/{text}{n:010}{query}"))
    };
    for n in 0..50 * ROOMS {
        drop(say(n, n % ROOMS, ""));
    }
    server.get(&format!("/kv/plans/next/set/{text}"));

    for (name, target) in [
        ("baseline: healthz", "/healthz"),
        ("read 50 as text", "/r/room-0"),
        ("read 50 as json", "/r/room-0?format=json"),
        ("empty poll", "/r/room-0?since=50"),
        ("read a note", "/kv/plans/next"),
        ("list rooms", "/rooms"),
    ] {
        group.bench_function(name, |bencher| bencher.iter(|| server.get(target)));
    }
    // Each write has a journal write to itself here, where a busy server shares one among many.
    let mut numbers = 50 * ROOMS..;
    for (name, query) in [("write", ""), ("write with ack", "?ack=1")] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| numbers.next().map(|n| say(n, n % ROOMS, query)))
        });
    }
    group.bench_function("overwrite a note", |bencher| {
        bencher.iter(|| {
            numbers
                .next()
                .map(|n| server.get(&format!("/kv/plans/key-{}/set/{text}{n:010}", n % ROOMS)))
        })
    });
}
