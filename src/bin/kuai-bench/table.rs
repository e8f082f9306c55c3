//! Results, their targets, and the Markdown table that shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};
use std::io::Error;

use crate::server::ServerKind;

/// The condition that kuai's result must meet.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// At least this many times the higher of the peers' results.
    MinRatioToPeer(f64),
    /// At most this many times the lower of the peers' results.
    MaxRatioToPeer(f64),
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone)]
pub enum Cell {
    Measured { value: f64, note: String },
    UnknownCommand,
    Failed(String),
}

impl Cell {
    pub fn from_value(value: f64) -> Self {
        Self::Measured { value, note: String::new() }
    }
}

impl From<&Error> for Cell {
    fn from(error: &Error) -> Self {
        match error.to_string() {
            text if text.starts_with("ERR unknown command") => Self::UnknownCommand,
            text => Self::Failed(text),
        }
    }
}

pub struct Row {
    pub label: String,
    target: Target,
    cells: BTreeMap<ServerKind, Cell>,
}

impl Row {
    pub fn new(label: &str, target: Target) -> Self {
        Self { label: label.into(), target, cells: BTreeMap::new() }
    }

    pub fn set_cell(&mut self, kind: ServerKind, cell: Cell) {
        self.cells.insert(kind, cell);
    }

    pub fn get_value(&self, kind: ServerKind) -> Option<f64> {
        match self.cells.get(&kind)? {
            Cell::Measured { value, .. } => Some(*value),
            _ => None,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = (ServerKind, f64)> {
        self.cells.keys().filter_map(|&kind| Some((kind, self.get_value(kind)?)))
    }

    pub fn get_best_peer_value(&self) -> Option<f64> {
        let peers = self.values().filter(|(kind, _)| kind.is_peer()).map(|(_, value)| value);
        match self.target {
            Target::MinRatioToPeer(_) => peers.reduce(f64::max),
            Target::MaxRatioToPeer(_) => peers.reduce(f64::min),
            _ => None,
        }
    }

    pub fn compute_ratio(&self) -> Option<f64> {
        Some(self.get_value(ServerKind::Kuai)? / self.get_best_peer_value()?)
    }

    /// `None` if there is no target, or a server that it needs did not run.
    fn is_target_met(&self) -> Option<bool> {
        let is_ratio = matches!(self.target, Target::MinRatioToPeer(_) | Target::MaxRatioToPeer(_));
        let is_disqualifying = |(&kind, cell): (&ServerKind, &Cell)| match cell {
            Cell::Measured { .. } => false,
            Cell::UnknownCommand => kind == ServerKind::Kuai,
            Cell::Failed(_) => kind == ServerKind::Kuai || is_ratio,
        };
        if self.cells.iter().any(is_disqualifying) {
            return Some(false);
        }
        Some(match self.target {
            Target::None => return None,
            Target::MinRatioToPeer(min) => self.compute_ratio()? >= min,
            Target::MaxRatioToPeer(max) => self.compute_ratio()? <= max,
            Target::AtLeast(min) => self.get_value(ServerKind::Kuai)? >= min,
            Target::AtMost(max) => self.get_value(ServerKind::Kuai)? <= max,
        })
    }

    pub fn is_failure(&self) -> bool {
        self.is_target_met() == Some(false)
    }
}

pub struct Table {
    title: &'static str,
    caption: String,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new(title: &'static str, caption: impl Into<String>) -> Self {
        Self { title, caption: caption.into(), rows: Vec::new() }
    }

    /// Returns the row with `label`, inserting it if it does not exist.
    pub fn get_or_insert_row(&mut self, label: &str, target: Target) -> &mut Row {
        let index = self.rows.iter().position(|row| row.label == label).unwrap_or_else(|| {
            self.rows.push(Row::new(label, target));
            self.rows.len() - 1
        });
        &mut self.rows[index]
    }
}

impl Display for Table {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let kinds: BTreeSet<_> = self.rows.iter().flat_map(|row| row.cells.keys()).collect();
        let mut heading = vec!["Case"];
        heading.extend(kinds.iter().map(|kind| kind.name()));
        heading.extend(["Ratio", "Target", "Met"]);
        let mut lines: Vec<Vec<String>> = vec![heading.iter().map(|&name| name.into()).collect()];
        for row in &self.rows {
            let mut cells = vec![row.label.clone()];
            let format_cell = |kind| row.cells.get(kind).map(Cell::to_string).unwrap_or_default();
            cells.extend(kinds.iter().map(|kind| format_cell(*kind)));
            cells.push(row.compute_ratio().map(|ratio| format!("{ratio:.2}x")).unwrap_or_default());
            cells.push(row.target.to_string());
            cells.push(
                row.is_target_met().map_or("", |met| if met { "yes" } else { "**no**" }).into(),
            );
            lines.push(cells);
        }
        // A long error message should not widen every other line.
        let width = |column: usize| {
            let lengths = lines.iter().map(|cells| cells[column].chars().count());
            lengths.filter(|&length| column == 0 || length < 24).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..heading.len()).map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        writeln!(out, "## {}\n\n{}\n", self.title, self.caption)?;
        for cells in lines {
            for (text, width) in cells.iter().zip(&widths) {
                write!(out, "| {text:width$} ")?;
            }
            writeln!(out, "|")?;
        }
        Ok(())
    }
}

impl Display for Cell {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Measured { value, note } if note.is_empty() => {
                write!(out, "{}", format_rounded(*value))
            }
            Self::Measured { value, note } => write!(out, "{} ({note})", format_rounded(*value)),
            Self::UnknownCommand => write!(out, "lacks the command"),
            Self::Failed(reason) => write!(out, "failed: {}", reason.replace('|', "\\|")),
        }
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::None => Ok(()),
            Self::MinRatioToPeer(min) => write!(out, "≥ {min}x"),
            Self::MaxRatioToPeer(max) => write!(out, "≤ {max}x"),
            Self::AtLeast(min) => write!(out, "≥ {}", format_rounded(min)),
            Self::AtMost(max) => write!(out, "≤ {}", format_rounded(max)),
        }
    }
}

/// Formats `value` with about three significant digits, which is the precision of a run.
pub fn format_rounded(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
