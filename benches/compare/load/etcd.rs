//! etcd's own puts, over gRPC and straight to its leader, which is etcd's fastest way.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use etcd_client::{Client, ConnectOptions, KvClient};
use tokio::task::JoinSet;

use super::work::{Texts, WRITES};
use super::{Count, Meter, REPLY_TIME_MAX};
use crate::results::Sample;
use crate::servers::Server;

/// etcd reads and writes each connection in one goroutine, so a single one could be the limit.
const CONNECTIONS: usize = 8;

/// Puts distinct texts under the names of random rooms, with `in_flight` puts unanswered at all times.
pub fn puts(members: &[Server], in_flight: usize, seconds: u64) -> Result<Sample> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let leader = find_leader(members).await?;
        let mut connections = Vec::new();
        for _ in 0..CONNECTIONS {
            let mut client = connect(leader).await?;
            // A client connects at its first call, which should not be timed.
            client.status().await?;
            connections.push(client.kv_client());
        }

        let meter = Meter::start(leader)?;
        let started = Instant::now();
        let end = started + Duration::from_secs(seconds);
        let clients = connections.iter().cycle().take(in_flight);
        let writers = JoinSet::from_iter(clients.map(|client| put_until(client.clone(), end)));
        let requests = writers.join_all().await.into_iter().sum::<Result<u64>>()?;
        meter.finish(Count {
            requests,
            seconds: started.elapsed().as_secs_f64(),
        })
    })
}

async fn put_until(mut client: KvClient, end: Instant) -> Result<u64> {
    let texts = Texts::new();
    let mut answered = 0;
    while Instant::now() < end {
        let room = WRITES.name(fastrand::usize(..WRITES.count));
        client.put(room, texts.plain(answered), None).await?;
        answered += 1;
    }
    Ok(answered as u64)
}

async fn find_leader(members: &[Server]) -> Result<&Server> {
    for member in members {
        let status = connect(member).await?.status().await?;
        if status
            .header()
            .is_some_and(|header| header.member_id() == status.leader())
        {
            return Ok(member);
        }
    }
    bail!("etcd has no leader")
}

async fn connect(member: &Server) -> Result<Client> {
    let options = ConnectOptions::new().with_timeout(REPLY_TIME_MAX);
    Ok(Client::connect([format!("http://{}", member.address)], Some(options)).await?)
}
