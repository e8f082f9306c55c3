//! The speed rows as an SVG bar chart.
//!
//! It has no background and only mid-tone colours, so one file serves light and dark pages.

use std::io::{Error, Result};

use crate::server::ServerKind;
use crate::table::{Row, format_rounded};

const WIDTH: f64 = 836.0;
const BARS_LEFT: f64 = 160.0;
const BARS_WIDTH: f64 = 540.0;
const BARS_TOP: f64 = 64.0;
const ROW_HEIGHT: f64 = 34.0;
const TEXT_COLOR: &str = "#768390";
/// Each server's colour, and the top and height of its bar within a row.
const SERIES: [(ServerKind, &str, f64, f64); 3] = [
    (ServerKind::Kuai, "#1a9a6c", 0.0, 12.0),
    (ServerKind::Redis, "#d9604c", 13.0, 6.0),
    (ServerKind::Valkey, "#6983ff", 20.0, 6.0),
];

pub fn render_chart(rows: &[&Row]) -> Result<String> {
    let rows: Vec<_> = rows
        .iter()
        .filter_map(|row| Some((row, row.get_value(ServerKind::Kuai)?, row.get_best_peer_value()?)))
        .collect();
    let max_ratio = rows.iter().map(|(_, kuai, peer)| (kuai / peer).max(1.0)).reduce(f64::max);
    let max_ratio =
        max_ratio.ok_or_else(|| Error::other("a chart needs rows from kuai and a peer"))?;
    let pixels_per_unit = BARS_WIDTH / max_ratio;
    let bottom = BARS_TOP + ROW_HEIGHT * rows.len() as f64;
    let title = "Requests per second of server CPU, relative to the better of Redis and Valkey";
    let mut elements = vec![render_text(8.0, 20.0, r#"font-size="15" font-weight="600""#, title)];
    for (index, (kind, color, ..)) in SERIES.into_iter().enumerate() {
        let left = BARS_LEFT + 90.0 * index as f64;
        elements.push(render_rect(left, 34.0, 12.0, 12.0, color));
        elements.push(render_text(left + 18.0, 45.0, "", kind.name()));
    }
    for multiple in (1..=max_ratio as usize).step_by(max_ratio as usize / 12 + 1) {
        let left = BARS_LEFT + pixels_per_unit * multiple as f64;
        elements.push(render_rect(left, BARS_TOP - 6.0, 1.0, bottom - BARS_TOP + 4.0, "#76839055"));
        elements.push(render_text(
            left,
            bottom + 13.0,
            r#"text-anchor="middle""#,
            &format!("{multiple}x"),
        ));
    }
    for (index, (row, kuai, peer)) in rows.into_iter().enumerate() {
        let top = BARS_TOP + ROW_HEIGHT * index as f64;
        elements.push(render_text(
            BARS_LEFT - 10.0,
            top + 17.0,
            r#"text-anchor="end""#,
            &row.label,
        ));
        for (kind, color, offset, height) in SERIES {
            let length = row.get_value(kind).unwrap_or(0.0) / peer * pixels_per_unit;
            elements.push(render_rect(BARS_LEFT, top + offset, length, height, color));
        }
        let label = format!("{:.1}x ({}k/s)", kuai / peer, format_rounded(kuai));
        elements.push(render_text(
            BARS_LEFT + kuai / peer * pixels_per_unit + 6.0,
            top + 11.0,
            r#"font-weight="600""#,
            &label,
        ));
    }
    let height = bottom + 22.0;
    let elements = elements.join("\n");
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{TEXT_COLOR}">
<title>{title}</title>
{elements}
</svg>
"#
    ))
}

fn render_rect(left: f64, top: f64, width: f64, height: f64, color: &str) -> String {
    format!(
        r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="{height}" fill="{color}"/>"#
    )
}

fn render_text(left: f64, baseline: f64, style: &str, content: &str) -> String {
    format!(r#"<text x="{left:.1}" y="{baseline}" {style}>{content}</text>"#)
}
