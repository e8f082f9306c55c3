//! Finds the paths into this crate that a Rust file names, for the layer tests.

use std::collections::BTreeMap;

/// The segments of a path, from the root of the crate.
pub type ModulePath = Vec<String>;

#[derive(Default)]
pub struct SourceFile {
    tokens: Vec<String>,
    /// Every leaf of a `use` tree, and every inline path that starts with `crate` or `super`.
    pub paths: Vec<ModulePath>,
    /// The target of each name that a `use` binds.
    pub imports: BTreeMap<String, ModulePath>,
}

impl SourceFile {
    pub fn parse(text: &str, module: &[String]) -> Self {
        let mut file = Self { tokens: tokenize(text), ..Self::default() };
        let children = file.find_child_modules();
        let mut rest = &file.tokens[..];
        while let [first, second, ..] = rest {
            let is_use = first == "use";
            if is_use || second != "::" || !(first == "crate" || first == "super") {
                rest = &rest[1..];
                let is_local = ["crate", "super", "self"].contains(&second.as_str());
                if !is_use || !(is_local || children.contains(second)) {
                    continue;
                }
            }
            let mut leaves = Vec::new();
            parse_tree(&mut rest, module.to_vec(), &mut leaves);
            for (name, path) in leaves.into_iter().filter(|(_, path)| !path.is_empty()) {
                if is_use {
                    file.imports.insert(name, path.clone());
                }
                file.paths.push(path);
            }
        }
        file
    }

    /// Returns the names of the `mod name;` declarations, whatever their visibility.
    pub fn find_child_modules(&self) -> Vec<String> {
        let declarations = self.tokens.windows(3).filter(|item| item[0] == "mod" && item[2] == ";");
        declarations.map(|item| item[1].clone()).collect()
    }

    /// Returns the identifiers in the header of each `impl` block that is not for a trait.
    pub fn find_inherent_impls(&self) -> Vec<&String> {
        let mut names = Vec::new();
        for (index, pair) in self.tokens.windows(2).enumerate() {
            if pair[1] == "impl" && ["}", ";", "]"].contains(&pair[0].as_str()) {
                let header: Vec<_> =
                    self.tokens[index + 2..].iter().take_while(|token| *token != "{").collect();
                if !header.iter().any(|token| *token == "for") {
                    names.extend(header);
                }
            }
        }
        names
    }
}

/// Consumes a path or a `use` tree relative to `path`, and adds each leaf with the name it binds.
fn parse_tree(rest: &mut &[String], mut path: ModulePath, leaves: &mut Vec<(String, ModulePath)>) {
    loop {
        match rest.split_off_first().unwrap().as_str() {
            "{" => {
                while !skip_token(rest, "}") {
                    parse_tree(rest, path.clone(), leaves);
                    skip_token(rest, ",");
                }
                return;
            }
            "crate" => path.clear(),
            "super" => _ = path.pop(),
            "self" | "<" => {}
            segment => path.push(segment.into()),
        }
        if !skip_token(rest, "::") {
            let name = if skip_token(rest, "as") { rest.first() } else { path.last() };
            let name = name.cloned().unwrap_or_default();
            skip_token(rest, &name);
            return leaves.push((name, path));
        }
    }
}

fn skip_token(rest: &mut &[String], token: &str) -> bool {
    rest.first().is_some_and(|first| first == token) && rest.split_off_first().is_some()
}

/// Splits `text` into words, `::` and single characters. Drops comments and literals of text.
fn tokenize(mut text: &str) -> Vec<String> {
    let mut tokens = Vec::new();
    loop {
        let bytes = text.as_bytes();
        let find_end = |start, end: &str| start + text[start..].find(end).unwrap() + end.len();
        let word_len = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let (len, is_token) = match bytes {
            [] => return tokens,
            [b'/', b'/', ..] => (find_end(2, "\n"), false),
            [b'/', b'*', ..] => (find_end(2, "*/"), false),
            [b'r', b'"', ..] | [b'b', b'r', b'"', ..] => (find_end(word_len + 1, "\""), false),
            [b'r', b'#', b'"', ..] | [b'b', b'r', b'#', b'"', ..] => {
                (find_end(word_len + 2, "\"#"), false)
            }
            [b'\'', b'\\', ..] => (find_end(3, "'"), false),
            [b'\'', _, b'\'', ..] => (3, false),
            [b'"', ..] => {
                let mut end = 1;
                while bytes[end] != b'"' {
                    end += if bytes[end] == b'\\' { 2 } else { 1 };
                }
                (end + 1, false)
            }
            [b':', b':', ..] => (2, true),
            _ if word_len > 0 => (word_len, true),
            _ => (text.ceil_char_boundary(1), !bytes[0].is_ascii_whitespace()),
        };
        if is_token {
            tokens.push(text[..len].to_owned());
        }
        text = &text[len..];
    }
}

#[test]
fn finds_use_trees_and_inline_paths_outside_comments_and_strings() {
    let text = r#"
        // crate::comment
        pub(crate) mod child;
        pub use child::Item as Alias;
        use crate::{a::{self, B}, c::*};
        use std::fmt;
        fn run(quote: impl Quote) { print('"', "\"crate::string"); super::super::d::run::<u8>() }
        impl<'a> Inherent<'a> {}
        impl Trait for Other {}
    "#;
    let file = SourceFile::parse(text, &["x", "y", "z"].map(String::from));
    let paths: Vec<_> = file.paths.iter().map(|path| path.join("::")).collect();
    assert_eq!(paths, ["x::y::z::child::Item", "a", "a::B", "c::*", "x::d::run"]);
    assert_eq!(file.imports["Alias"], file.paths[0]);
    assert_eq!(
        String::from_iter(file.find_inherent_impls().into_iter().cloned()),
        "<'a>Inherent<'a>"
    );
}
