//! Keeps imports pointing down: a module may use only those that come after it in `LAYERS`.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of `src/`, from the top. Those in one row may not use each other.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["admin"],
    &["server"],
    &["cluster", "mcp", "web"],
    &["api", "client", "workers"],
    &["shard"],
    &["coordinator", "import"],
    &["storage"],
    &["http"],
    &["protocol"],
    &["config"],
];

/// Libraries that one module keeps to itself.
const CONFINED: &[(&str, &str)] = &[("monoio", "server"), ("etcd_client", "cluster")];

fn depth(module: &str) -> usize {
    let row = LAYERS.iter().position(|row| row.contains(&module));
    row.unwrap_or_else(|| panic!("{module} has no place in LAYERS"))
}

fn rust_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

fn first_word(text: &str) -> &str {
    let mut words = text
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap_or_default()
}

/// The modules that `code` names after `crate::`, as in `crate::api::Route` or `crate::{mcp, web}`.
fn modules_used(code: &str) -> Vec<&str> {
    let mut modules = Vec::new();
    for path in code.split("crate::").skip(1) {
        let Some(group) = path.strip_prefix('{') else {
            modules.push(first_word(path));
            continue;
        };
        let (group, _) = group.split_once('}').unwrap();
        assert!(
            !group.contains('{'),
            "give each nested import a line of its own: {group}"
        );
        modules.extend(
            group
                .split(',')
                .map(first_word)
                .filter(|word| !word.is_empty()),
        );
    }
    modules
}

/// What `code`, which is part of `module`, uses and may not.
fn violations(module: &str, code: &str) -> Vec<String> {
    let is_code = |line: &&str| !line.trim_start().starts_with("//");
    let lines: Vec<_> = code.lines().filter(is_code).collect();
    let code = lines.join("\n");
    let mut found = Vec::new();
    for used in modules_used(&code) {
        if used != module && depth(used) <= depth(module) {
            found.push(used.to_owned());
        }
    }
    for (library, owner) in CONFINED {
        if module != *owner && code.contains(&format!("{library}::")) {
            found.push(library.to_string());
        }
    }
    found
}

#[test]
fn imports_point_down() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut report = Vec::new();
    for file in rust_files(&source) {
        let relative = file.strip_prefix(&source).unwrap();
        let module = first_word(relative.to_str().unwrap());
        if matches!(module, "lib" | "main") {
            continue;
        }
        for used in violations(module, &fs::read_to_string(&file).unwrap()) {
            report.push(format!("src/{} uses {used}", relative.display()));
        }
    }
    assert!(report.is_empty(), "{}", report.join("\n"));
}

#[test]
fn an_import_that_points_up_or_sideways_is_found() {
    let code =
        "use crate::{api, web};\nuse crate::server::Hub;\n// crate::cli\nmonoio::spawn(task);";
    assert_eq!(violations("mcp", code), ["web", "server", "monoio"]);
}
