//! Keep-alive connections on one epoll, for what wrk cannot do: Redis's protocol, an exact list of requests, a
//! fixed rate, held polls.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::buffer::spare_capacity;
use rustix::event::epoll;
use rustix::io::retry_on_intr;
use rustix::time::Timespec;

use super::{Count, REPLY_TIME_MAX, first_line, resp};

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Resp,
}

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

pub struct Reply {
    pub status: u16,
    bytes: Vec<u8>,
    body_start: usize,
}

impl Reply {
    pub fn body(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes[self.body_start..])
    }

    pub fn ensure_ok(&self) -> Result<()> {
        ensure!(
            self.status == 200,
            "a request was answered {}: {}",
            self.status,
            first_line(&self.body())
        );
        Ok(())
    }
}

/// Each connection has at most one request in flight.
pub struct Pool {
    protocol: Protocol,
    epoll: OwnedFd,
    events: Vec<epoll::Event>,
    /// Each socket, and what it has received of its next reply.
    connections: Vec<(TcpStream, Vec<u8>)>,
    scratch: Vec<u8>,
}

impl Pool {
    pub fn open(address: SocketAddr, count: usize) -> Result<Self> {
        Self::speaking(Protocol::Http, address, count)
    }

    pub fn speaking(protocol: Protocol, address: SocketAddr, count: usize) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let mut connections = Vec::new();
        for index in 0..count {
            let stream =
                TcpStream::connect_timeout(&address, REPLY_TIME_MAX).with_context(|| {
                    format!(
                        "cannot open connection {} of {count} to {address}",
                        index + 1
                    )
                })?;
            stream.set_nodelay(true)?;
            epoll::add(
                &epoll,
                &stream,
                epoll::EventData::new_u64(index as u64),
                epoll::EventFlags::IN,
            )?;
            connections.push((stream, Vec::new()));
        }
        Ok(Self {
            protocol,
            epoll,
            events: Vec::with_capacity(1024),
            connections,
            scratch: vec![0; 64 * 1024],
        })
    }

    pub fn send(&mut self, index: usize, request: &str) -> Result<()> {
        Ok(self.connections[index].0.write_all(request.as_bytes())?)
    }

    /// Reads once from each connection that has bytes within `timeout`, and names those connections. Parses nothing.
    pub fn receive(&mut self, timeout: Duration) -> Result<Vec<usize>> {
        let timeout = Timespec::try_from(timeout)?;
        self.events.clear();
        retry_on_intr(|| {
            epoll::wait(
                &self.epoll,
                spare_capacity(&mut self.events),
                Some(&timeout),
            )
        })?;
        let mut ready = Vec::with_capacity(self.events.len());
        for event in &self.events {
            let index = { event.data }.u64() as usize;
            let (stream, received) = &mut self.connections[index];
            let length = stream.read(&mut self.scratch)?;
            ensure!(length > 0, "the server closed a connection");
            received.extend_from_slice(&self.scratch[..length]);
            ready.push(index);
        }
        Ok(ready)
    }

    /// As `receive`, where the server owes a reply.
    pub fn receive_due(&mut self) -> Result<Vec<usize>> {
        let ready = self.receive(REPLY_TIME_MAX)?;
        ensure!(!ready.is_empty(), "no reply came within {REPLY_TIME_MAX:?}");
        Ok(ready)
    }

    /// Waits until every connection has received something. This makes system calls and little
    /// else, so an unoptimised build of it is as good as any.
    pub fn receive_from_all(&mut self) -> Result<()> {
        let mut left = self.connections.len();
        let mut is_answered = vec![false; left];
        while left > 0 {
            for index in self.receive_due()? {
                left -= usize::from(!is_answered[index]);
                is_answered[index] = true;
            }
        }
        Ok(())
    }

    /// Takes all that a connection has received, for a reply that has no end.
    pub fn take_bytes(&mut self, index: usize) -> Vec<u8> {
        std::mem::take(&mut self.connections[index].1)
    }

    /// A connection's HTTP reply, if all of it has been received.
    pub fn take_reply(&mut self, index: usize) -> Result<Option<Reply>> {
        let received = &mut self.connections[index].1;
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(body_start) = head.parse(received)? else {
            return Ok(None);
        };
        let length = head
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length: usize =
            str::from_utf8(length.context("a reply has no Content-Length")?.value)?.parse()?;
        let status = head.code.unwrap_or_default();
        let is_whole = received.len() >= body_start + length;
        Ok(is_whole.then(|| Reply {
            status,
            bytes: std::mem::take(received),
            body_start,
        }))
    }

    /// Drops a connection's reply if all of it has been received, and says whether it had. A refusal fails.
    pub fn discard_reply(&mut self, index: usize) -> Result<bool> {
        let mut buffer = match self.protocol {
            Protocol::Http => {
                let Some(reply) = self.take_reply(index)? else {
                    return Ok(false);
                };
                reply.ensure_ok()?;
                reply.bytes
            }
            Protocol::Resp if resp::is_whole(&self.connections[index].1)? => self.take_bytes(index),
            Protocol::Resp => return Ok(false),
        };
        // The buffer is used again, so that a long reply costs the load no allocation.
        buffer.clear();
        self.connections[index].1 = buffer;
        Ok(true)
    }

    /// Sends every request, each as soon as a connection is free, and fails on any refusal.
    pub fn replay(&mut self, requests: impl Iterator<Item = impl AsRef<str>>) -> Result<Count> {
        self.replay_timed(requests, |_| {})
    }

    /// As `replay`, and tells `on_reply` how long each reply took.
    pub fn replay_timed(
        &mut self,
        mut requests: impl Iterator<Item = impl AsRef<str>>,
        mut on_reply: impl FnMut(Duration),
    ) -> Result<Count> {
        let started = Instant::now();
        let mut sent_at = vec![started; self.connections.len()];
        let mut free = Vec::from_iter(0..self.connections.len());
        let mut sent = 0;
        let mut answered = 0;
        loop {
            for (index, request) in free.drain(..).zip(&mut requests) {
                sent_at[index] = Instant::now();
                self.send(index, request.as_ref())?;
                sent += 1;
            }
            if answered == sent {
                return Ok(Count {
                    requests: answered,
                    seconds: started.elapsed().as_secs_f64(),
                });
            }
            for index in self.receive_due()? {
                if self.discard_reply(index)? {
                    on_reply(sent_at[index].elapsed());
                    answered += 1;
                    free.push(index);
                }
            }
        }
    }
}
