//! Formats the option table as `--help`, the example file and the reference in the docs.

use super::value::{Constraint, INT_MAX};
use super::{Config, OptionFlags, Setting};

const USAGE: &str = "\
kuai, a Redis server

Usage: kuai [FILE] [--OPTION VALUE...]... [-]
       kuai cluster start|status|stop    (see `kuai cluster --help`)
       kuai --help | --version

FILE is a redis.conf, and `-` reads one from standard input. Options override the file.
Sizes take units: 1k is 1000 bytes and 1kb is 1024, and likewise m, mb, g and gb.

Examples:
  kuai
  kuai --port 7000 --dir /var/lib/kuai
  kuai --save \"\" --maxmemory 1gb --maxmemory-policy allkeys-lru
  kuai /etc/redis/redis.conf --loglevel verbose
";

/// Returns the options grouped by section: the ignored ones if `are_ignored`, else the others.
fn iter_sections(are_ignored: bool) -> impl Iterator<Item = &'static [Setting]> {
    let all = Setting::all().chunk_by(|left, right| left.section == right.section);
    all.filter(move |section| section[0].flags.contains(OptionFlags::IGNORED) == are_ignored)
}

impl Setting {
    fn get_display_default(&self) -> &str {
        if self.default.is_empty() { "\"\"" } else { self.default }
    }

    /// Returns the help line, extended with the option's choices, range, flags and alias.
    fn format_description(&self, defaults: &Config) -> String {
        let mut text = self.help.to_string();
        match ((self.field)(defaults).choices(), self.constraint) {
            (choices @ [_, _, ..], _) if choices != ["yes", "no"] => {
                text += &format!(" Values: {}.", choices.join(", "));
            }
            (_, Constraint::Range(min, max) | Constraint::Clamped(min, max)) if max < INT_MAX => {
                text += &format!(" From {min} to {max}.");
            }
            _ => {}
        }
        if self.flags.contains(OptionFlags::STARTUP) {
            text += " Only at start-up.";
        }
        if let Some(alias) = self.alias {
            text += &format!(" Also `{alias}`.");
        }
        text
    }
}

/// Writes a heading for each section of effective options, and an entry for each option.
fn format_options(heading: fn(&str) -> String, entry: fn(&str, &str, String) -> String) -> String {
    let mut text = String::new();
    let defaults = Config::default();
    for section in iter_sections(false) {
        text += &heading(section[0].section);
        for option in section.iter().filter(|option| !option.flags.contains(OptionFlags::HIDDEN)) {
            text += &entry(
                &option.name,
                option.get_display_default(),
                option.format_description(&defaults),
            );
        }
    }
    text
}

pub(crate) fn format_help() -> String {
    let options = format_options(
        |section| format!("\n{section} (with defaults):\n"),
        |name, default, help| format!("  --{name} {default}\n        {help}\n"),
    );
    format!(
        "{USAGE}{options}\nRedis's other options have no effect, and the log names any that are set.\n"
    )
}

/// A configuration file with every option at its default, commented out.
pub fn format_example_file() -> String {
    let options = format_options(
        |section| format!("\n{:#^100}\n", format!(" {section} ")),
        |name, default, help| format!("\n# {help}\n# {name} {default}\n"),
    );
    format!("# Start with `kuai kuai.conf`. Each line below shows an option's default.\n{options}")
}

/// Every option, as Markdown.
pub fn format_reference_tables() -> String {
    let mut text = format_options(
        |section| {
            format!("\n## {section}\n\n| Option | Default | Meaning |\n| --- | --- | --- |\n")
        },
        |name, default, help| format!("| `{name}` | `{default}` | {help} |\n"),
    );
    text += "\n## Options without effect\n\n| Why | Options |\n| --- | --- |\n";
    for section in iter_sections(true) {
        let names: Vec<_> = section.iter().map(|option| format!("`{}`", option.name)).collect();
        text += &format!("| {} | {} |\n", section[0].section, names.join(", "));
    }
    text
}
