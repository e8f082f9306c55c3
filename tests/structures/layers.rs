//! The import rules of `src`, checked on the paths that each file names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::source_paths::{ModulePath, SourceFile};

/// The types behind the `Engine` API.
const ENGINE_INTERNALS: &[&str] = &["CommandContext", "State", "Keyspace"];
/// The modules that the reactor may import. `client` has the ID and the address of a connection.
const REACTOR_IMPORTS: &[&str] =
    &["text", "os", "config", "tls", "structures", "resp", "client", "engine", "reactor"];

type Sources = BTreeMap<ModulePath, SourceFile>;

/// Reads the modules that lib.rs declares. Also returns their names, in order.
fn read_sources() -> (Vec<String>, Sources) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = SourceFile::parse(&fs::read_to_string(root.join("lib.rs")).unwrap(), &[]);
    let layers = lib.find_child_modules();
    assert!(layers.len() > 10);
    let mut sources = Sources::new();
    let mut pending: Vec<_> = layers.iter().map(|layer| vec![layer.clone()]).collect();
    while let Some(module) = pending.pop() {
        let path = root.join(module.join("/"));
        let text = fs::read_to_string(path.with_extension("rs"))
            .or_else(|_| fs::read_to_string(path.join("mod.rs")));
        let file = SourceFile::parse(&text.unwrap(), &module);
        pending.extend(
            file.find_child_modules().into_iter().map(|child| [&module[..], &[child]].concat()),
        );
        sources.insert(module, file);
    }
    (layers, sources)
}

/// Returns the module that defines the item at `path`, following re-exports.
fn resolve_path(sources: &Sources, path: &[String]) -> ModulePath {
    let len = (1..=path.len()).take_while(|&len| sources.contains_key(&path[..len])).count();
    let (module, item) = path.split_at(len);
    if let (Some(file), Some(name)) = (sources.get(module), item.first())
        && let Some(target) = file.imports.get(name)
        && target[..] != path[..=len]
    {
        return resolve_path(sources, target);
    }
    module.to_vec()
}

#[track_caller]
fn assert_none(violations: Vec<(&[String], String)>) {
    let lines: BTreeSet<_> = violations
        .into_iter()
        .map(|(module, message)| format!("\n{} {message}", module.join("::")))
        .collect();
    assert!(lines.is_empty(), "{}", String::from_iter(lines));
}

#[test]
fn no_module_imports_a_later_one() {
    let (layers, sources) = read_sources();
    let get_index = |path: &[String]| layers.iter().position(|layer| *layer == path[0]);
    let mut violations = Vec::new();
    for (module, file) in &sources {
        for path in file.paths.iter().filter(|path| get_index(path) > get_index(module)) {
            violations.push((&module[..], format!("imports {}", path.join("::"))));
        }
    }
    assert_none(violations);
}

/// A directory counts as one sibling. A parent and its child may use each other.
#[test]
fn siblings_have_no_import_cycle() {
    let (_, sources) = read_sources();
    let mut edges = BTreeSet::new();
    for (module, file) in &sources {
        for target in file.paths.iter().map(|path| resolve_path(&sources, path)) {
            if let Some(depth @ 1..) = module.iter().zip(&target).position(|(from, to)| from != to)
            {
                edges.insert((&module[..=depth], target[..=depth].to_vec()));
            }
        }
    }
    assert!(edges.len() > 100);
    // An edge is on no cycle if nothing leaves its target, or nothing enters its source.
    loop {
        let previous = edges.clone();
        edges.retain(|(from, to)| {
            previous.iter().any(|edge| edge.0 == to) && previous.iter().any(|edge| edge.1 == *from)
        });
        if edges.len() == previous.len() {
            break;
        }
    }
    let describe = |to: ModulePath| format!("imports {}, on a cycle", to.join("::"));
    assert_none(edges.into_iter().map(|(from, to)| (from, describe(to))).collect());
}

#[test]
fn only_the_engine_implements_methods_on_its_types() {
    let (_, sources) = read_sources();
    let mut violations = Vec::new();
    for (module, file) in sources.iter().filter(|(module, _)| module[0] != "engine") {
        for name in file.find_inherent_impls() {
            if name == "Engine" || name == "CommandContext" || name == "State" {
                violations.push((&module[..], format!("has an `impl {name}`")));
            }
        }
    }
    assert_none(violations);
}

#[test]
fn reactor_uses_only_the_engine_api() {
    let (_, sources) = read_sources();
    let mut violations = Vec::new();
    for (module, file) in sources.iter().filter(|(module, _)| module[0] == "reactor") {
        for path in &file.paths {
            let is_internal = path[0] != "reactor"
                && path.iter().any(|name| ENGINE_INTERNALS.contains(&name.as_str()));
            if is_internal || !REACTOR_IMPORTS.contains(&path[0].as_str()) {
                violations.push((&module[..], format!("imports {}", path.join("::"))));
            }
        }
    }
    assert_none(violations);
}
