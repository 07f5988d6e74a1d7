//! Requests a second, from the server and from nginx.

use anyhow::{Context, Result, ensure};

use super::{Metric, Samples, Variant, writes};
use crate::load::work::{Requests, Work};
use crate::load::{Meter, attach, fetch, wrk};
use crate::process;
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};
use crate::servers::{Server, nginx};

pub fn chat(rig: &mut Rig, work: Work, variant: Variant, name: &str) -> Result<Samples> {
    let setup = match variant {
        Variant::Default => Setup::default(),
        Variant::Epoll => Setup {
            settings: &[("CHAT_IO_DRIVER", "epoll")],
            ..Setup::default()
        },
        Variant::Baseline => Setup {
            baseline: true,
            ..Setup::default()
        },
        Variant::TwoCores => Setup {
            two_cores: true,
            ..Setup::default()
        },
    };
    let rate = chat::start(rig, &setup)?.run(|server| {
        let requests = work.prepare(server.address)?;
        check_driver(rig, server, variant)?;
        if let Requests::Same(path) = &requests
            && variant != Variant::Baseline
        {
            rig.bodies.insert(work, fetch(server.address, path)?);
        }
        match requests {
            Requests::Spread(spread) if work.is_write() => {
                let _attached = attach(rig, server, name)?;
                writes::measure(rig, server, work, spread)
            }
            _ => measure(
                rig,
                server,
                &requests,
                rig.options.short_seconds(),
                Some(name),
            ),
        }
    })?;
    let cpu = rate.server_us.map(|value| {
        (
            Metric::CpuPerRequest,
            Sample {
                value,
                server_us: None,
                ..rate
            },
        )
    });
    Ok([(Metric::Rate, rate)].into_iter().chain(cpu).collect())
}

/// The default runs stand for io_uring, so a server that fell back to epoll must not be compared with itself.
fn check_driver(rig: &mut Rig, server: &Server, variant: Variant) -> Result<()> {
    if rig.options.url.is_none() {
        let is_io_uring = process::holds_io_uring(server.require_pid()?)?;
        match variant {
            Variant::Default => rig.default_is_io_uring = is_io_uring,
            Variant::Epoll => ensure!(
                rig.default_is_io_uring,
                "the default server does not run on io_uring here"
            ),
            Variant::TwoCores | Variant::Baseline => {}
        }
    }
    Ok(())
}

pub fn nginx(rig: &Rig, work: Work, sendfile: bool) -> Result<Sample> {
    let body = rig
        .bodies
        .get(&work)
        .context("the server gave no reply for nginx to copy")?;
    nginx::serve_file(rig, body, sendfile)?.run(|server| {
        ensure!(
            fetch(server.address, nginx::FILE_PATH)? == *body,
            "nginx serves other bytes than the server"
        );
        measure(
            rig,
            server,
            &Requests::Same(nginx::FILE_PATH.into()),
            rig.options.short_seconds(),
            None,
        )
    })
}

/// One run of wrk. A run with a name gets the `--attach` command.
pub fn measure(
    rig: &Rig,
    server: &Server,
    requests: &Requests,
    seconds: u64,
    name: Option<&str>,
) -> Result<Sample> {
    let _attached = name.map(|name| attach(rig, server, name)).transpose()?;
    Meter::start(server)?.finish(wrk::run(rig, server, requests, seconds)?)
}
