//! The command line itself, `check-config`, `health`, and the settings reference.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Output;

use tempfile::TempDir;

use crate::support::{Server, Settings, run};
use crate::{assert_fails, printed};

const REFERENCE: &str = include_str!("../../docs/settings.md");

/// For commands that must leave the data directory alone.
fn run_alone(arguments: &[&str], settings: Settings) -> Output {
    let scratch = TempDir::new().unwrap();
    let output = run(&scratch.path().join("data"), arguments, settings);
    assert_eq!(
        fs::read_dir(&scratch).unwrap().count(),
        0,
        "{arguments:?} made a data directory"
    );
    output
}

/// What `check-config` prints. The harness's own variables are emptied, which unsets them.
fn effective(settings: Settings) -> BTreeMap<String, String> {
    let unset = [
        ("CHAT_ROOT", ""),
        ("CHAT_LISTEN", ""),
        ("CHAT_IO_DRIVER", ""),
    ];
    let output = printed(run_alone(&["check-config"], &[&unset, settings].concat()));
    output
        .lines()
        .map(|line| line.split_once('=').unwrap())
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn help_and_version_work_whatever_the_settings() {
    let broken = &[("CHAT_MAX_ROOMS", "many")];
    assert_eq!(
        printed(run_alone(&["--version"], broken)),
        format!("technocore-chat {}\n", env!("CARGO_PKG_VERSION"))
    );
    for (arguments, commands) in [
        (&["--help"][..], "mcp admin check-config health"),
        (
            &["admin", "--help"],
            "redact purge delete-note top ban unban bans purge-ns find rooms namespaces pin unpin pins freeze thaw freezes",
        ),
    ] {
        let help = printed(run_alone(arguments, broken));
        for command in commands.split(' ') {
            assert!(
                help.contains(&format!("\n  {command} ")),
                "{command}: {help}"
            )
        }
    }
    assert_fails(run_alone(&["sevre"], &[]), "sevre");
    assert_fails(run_alone(&["--port", "80"], &[]), "--port");
}

#[test]
fn check_config_shows_effective_values_and_masks_the_token() {
    let given = &[
        ("CHAT_MAX_ROOMS", "10"),
        ("CHAT_RATE_READ", "0"),
        ("CHAT_STATS_TOKEN", "s3cret"),
        ("CHAT_TYPO", "1"),
    ];
    let values = effective(given);
    assert_eq!(
        [&values["CHAT_MAX_NOTES_TOTAL"], &values["CHAT_RATE_READ"]],
        ["320", "1"]
    );
    assert_eq!(values["CHAT_STATS_TOKEN"], "********");

    let warnings = String::from_utf8(run_alone(&["check-config"], given).stderr).unwrap();
    assert!(
        warnings.contains("CHAT_RATE_READ")
            && warnings.contains("CHAT_TYPO")
            && !warnings.contains("s3cret")
    );
    assert_fails(
        run_alone(&["check-config"], &[("CHAT_CACHE_BYTES", "1G")]),
        "CHAT_CACHE_BYTES",
    );
}

#[test]
fn the_reference_names_every_variable_and_no_other() {
    let documented: BTreeSet<_> = REFERENCE
        .split('`')
        .filter(|code| code.starts_with("CHAT_") && *code != "CHAT_*")
        .collect();
    assert_eq!(
        documented,
        effective(&[]).keys().map(String::as_str).collect()
    );
}

#[test]
fn the_reference_gives_the_real_defaults_and_floors() {
    let for_public = effective(&[("CHAT_AUDIENCE", "public")]);
    let for_team = effective(&[("CHAT_AUDIENCE", "team")]);
    let rows: Vec<_> = REFERENCE
        .lines()
        .filter(|line| line.starts_with("| `CHAT_"))
        .collect();
    assert!(rows.len() > 30);
    for row in rows {
        let cells: Vec<_> = row
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        let variable = cells[1];
        let default = cells[2];
        let floor = cells[3];
        if !matches!(variable, "CHAT_CORES" | "CHAT_AUDIENCE") {
            let default = default.replace("unset", "");
            let (public, team) = default.split_once("`, `").unwrap_or((&default, &default));
            assert_eq!(
                [&for_public[variable], &for_team[variable]],
                [public, team],
                "the defaults of {variable}"
            );
        }
        if !floor.is_empty() {
            assert_eq!(
                effective(&[(variable, "-1")])[variable],
                floor,
                "the floor of {variable}"
            );
        }
    }
}

#[test]
fn health_passes_only_where_a_server_answers() {
    let server = Server::start(&[]);
    // As in the image, where the server listens on every address.
    let listen = format!("0.0.0.0:{}", server.address().port());
    printed(run_alone(&["health"], &[("CHAT_LISTEN", &listen)]));
    printed(run_alone(
        &["health", "--ready"],
        &[("CHAT_LISTEN", &listen)],
    ));
    // Nothing can listen on port 0, whereas another test's server might take the port that a killed one left.
    assert_fails(
        run_alone(&["health"], &[("CHAT_LISTEN", "127.0.0.1:0")]),
        "/healthz",
    );
}

#[test]
fn admin_needs_a_running_server_and_its_private_socket() {
    assert_fails(run_alone(&["admin", "bans"], &[]), "no server is running");

    // Longer than a Unix socket's address can be.
    let scratch = TempDir::new().unwrap();
    let root = scratch.path().join("deep".repeat(40));
    let mut server = Server::start(&[("CHAT_ROOT", root.to_str().unwrap())]);
    printed(server.run(&["admin", "bans"]));
    assert_eq!(
        fs::metadata(root.join("admin.sock"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    server.get("/admin/bans").refused("404 no route matched");

    server.kill();
    assert_fails(server.run(&["admin", "bans"]), "no server is running");
}
