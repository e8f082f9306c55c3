//! The pages of the manual that are generated from the tables of commands and of options.

use std::collections::BTreeMap;
use std::path::Path;

use kuai::command_table::{CommandEntry, CommandTable};
use kuai::config;
use kuai::extensions::collect_command_groups;

const NOTICE: &str = "Generated from the source by `KUAI_WRITE_DOCS=1 cargo test manual`.";

fn assert_current(page: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    if std::env::var_os("KUAI_WRITE_DOCS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).is_ok_and(|written| written == text);
    assert!(is_current, "docs/{page} is stale: run `KUAI_WRITE_DOCS=1 cargo test manual`");
}

#[test]
fn page_of_commands_is_current() {
    let table = CommandTable::new(&collect_command_groups(&[]), &[]).unwrap();
    let mut groups: BTreeMap<&str, BTreeMap<&str, &CommandEntry>> = BTreeMap::new();
    for row in table.entries().filter(|row| row.subcommands.is_empty() || row.arity != -2) {
        assert!(row.summary.ends_with('.'), "{} needs a summary", row.name);
        groups.entry(row.group).or_default().insert(row.name, row);
    }
    let links: Vec<_> = groups.keys().map(|group| format!("[{group}](#{group})")).collect();
    let mut text = format!("# Commands\n\n{NOTICE}\n\n{}\n", links.join(" · "));
    for (group, rows) in groups {
        text += &format!("\n## {group}\n\n| Command | What it does |\n| --- | --- |\n");
        for (name, row) in rows {
            let usage = format!("{} {}", name.replace('|', " ").to_uppercase(), row.syntax);
            text += &format!("| `{}` | {} |\n", usage.trim_end().replace('|', "\\|"), row.summary);
        }
    }
    assert_current("commands.md", &text);
}

#[test]
fn pages_of_options_are_current() {
    let lead = "[configuration.md](configuration.md) says how to set them.";
    assert_current(
        "options.md",
        &format!("# Options\n\n{NOTICE}\n{lead}\n{}", config::format_reference_tables()),
    );
    assert_current("kuai.conf", &config::format_example_file());
}
