//! nginx with one worker, as a file server or with Nchan.

use std::fs;
use std::process::Command;

use anyhow::Result;

use super::{Launch, Server};
use crate::rig::{Rig, Tool};

const CONFIGURATION: &str = include_str!("nginx.conf");
const NCHAN_LOCATIONS: &str = include_str!("nchan.conf");
pub const FILE_PATH: &str = "/reply.txt";

/// Serves `body` at `FILE_PATH`.
pub fn serve_file(rig: &Rig, body: &str, sendfile: bool) -> Result<Server> {
    // Without the cork, sendfile sends the head and the body as two packets.
    let directives = if sendfile {
        "sendfile on; tcp_nopush on;"
    } else {
        "sendfile off;"
    };
    start(rig, String::new(), 1024, directives, body)
}

pub fn serve_nchan(rig: &Rig) -> Result<Server> {
    let module = format!("load_module \"{}\";", Tool::NCHAN.path()?.display());
    // nginx starts to close idle connections when fewer than a sixteenth are free.
    start(
        rig,
        module,
        rig.options.waiters * 9 / 8 + 1024,
        NCHAN_LOCATIONS,
        "",
    )
}

fn start(
    rig: &Rig,
    mut main: String,
    connections: usize,
    server: &str,
    file: &str,
) -> Result<Server> {
    // Started by root, the worker would become a user who cannot enter the benchmark's folder.
    if rustix::process::geteuid().is_root() {
        main += "user root;";
    }
    Server::start(rig, Launch::on(rig.server_cpus(1)), |address, folder| {
        let configuration = CONFIGURATION
            .replace("@main@", &main)
            .replace("@connections@", &connections.to_string())
            .replace("@address@", &address.to_string())
            .replace("@server@", server);
        fs::write(folder.join("nginx.conf"), configuration)?;
        fs::create_dir(folder.join("www"))?;
        fs::write(folder.join(format!("www{FILE_PATH}")), file)?;
        let mut command = Command::new(Tool::NGINX.path()?);
        command.arg("-p").arg(folder).args(["-c", "nginx.conf"]);
        Ok(command)
    })
}
