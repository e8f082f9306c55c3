//! The page, the lessons and the source files that they link to, all embedded in the binary.

use pulldown_cmark::{Options, Parser, html};

/// Pairs each name with the text of that file in `$directory`.
macro_rules! embed {
    ($directory:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!($directory, $name)))),*]
    };
}

type EmbeddedFiles = &'static [(&'static str, &'static str)];

const PAGE_FILES: EmbeddedFiles = embed!("page/":
    "index.html" "frame.css" "lesson.css" "stage.css"
    "draw-key.css" "draw-plots.css" "draw-skiplist.css" "draw-table.css"
    "main.js" "api.js" "console.js" "dom.js" "explain.js" "lesson.js" "stage.js" "words.js"
    "draw-key.js" "draw-plots.js" "draw-skiplist.js" "draw-table.js"
);

const LESSONS: EmbeddedFiles = embed!("../../../docs/tour/":
    "en/1-three-reasons.md" "zh/1-three-reasons.md"
    "en/2-hash-table.md" "zh/2-hash-table.md"
    "en/3-strings.md" "zh/3-strings.md"
    "en/4-hashes.md" "zh/4-hashes.md"
    "en/5-lists.md" "zh/5-lists.md"
    "en/6-sets.md" "zh/6-sets.md"
    "en/7-sorted-sets.md" "zh/7-sorted-sets.md"
    "en/8-crashes.md" "zh/8-crashes.md"
    "en/9-where-it-is-slow.md" "zh/9-where-it-is-slow.md"
);

const SOURCES: EmbeddedFiles = embed!("../../":
    "engine/cron.rs"
    "keyspace/entry.rs"
    "keyspace/snapshot.rs"
    "reactor/mod.rs"
    "structures/dict/rehash.rs"
    "structures/intset.rs"
    "structures/quicklist/mod.rs"
    "structures/skiplist/mod.rs"
    "structures/ziplist/mod.rs"
);

/// Returns the media type and content for the URL path `path`.
pub fn get_file(path: &str) -> Option<(&'static str, String)> {
    let find_file =
        |files: EmbeddedFiles, name: &str| Some(files.iter().find(|file| file.0 == name)?.1.into());
    match path.split_once('/') {
        Some(("src", name)) => Some(("text/plain", find_file(SOURCES, name)?)),
        Some(("lessons", language)) => Some(("application/json", render_lessons(language))),
        _ if path.is_empty() => Some(("text/html", find_file(PAGE_FILES, "index.html")?)),
        _ if path.ends_with(".css") => Some(("text/css", find_file(PAGE_FILES, path)?)),
        _ if path.ends_with(".js") => Some(("text/javascript", find_file(PAGE_FILES, path)?)),
        _ => None,
    }
}

/// Returns a JSON array with the HTML of each lesson in `language`.
fn render_lessons(language: &str) -> String {
    let lessons = LESSONS.iter().filter(|(name, _)| name.split('/').next() == Some(language));
    let pages = lessons.map(|(_, markdown)| {
        let mut page = String::new();
        html::push_html(&mut page, Parser::new_ext(markdown, Options::ENABLE_TABLES));
        page
    });
    pages.collect::<serde_json::Value>().to_string()
}
