//! A blocking RESP2 client that reads replies into the notation of the lessons' transcripts.

use std::io::{BufReader, Error, Result, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use kuai::resp::{ReplyKind, ReplyScanner, ReplyValue, encode_request, read_reply_bytes};
use kuai::text::quote_bytes;
use serde_json::Value;

/// Arrays and strings are truncated to these lengths before they are sent to the page.
const MAX_ARRAY_ITEMS: usize = 200;
const MAX_STRING_BYTES: usize = 16 << 10;

pub struct Client(BufReader<UnixStream>);

impl Client {
    pub fn connect(socket_path: &Path) -> Result<Self> {
        Ok(Self(BufReader::with_capacity(64 << 10, UnixStream::connect(socket_path)?)))
    }

    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Value> {
        let mut request = Vec::new();
        encode_request(&mut request, args);
        self.send(&request)?;
        self.read_reply()
    }

    pub fn send(&mut self, requests: &[u8]) -> Result<()> {
        self.0.get_mut().write_all(requests)
    }

    /// Reads the next reply as a JSON array, or as a string in transcript notation.
    pub fn read_reply(&mut self) -> Result<Value> {
        let bytes = read_reply_bytes(&mut self.0, u64::MAX)?;
        convert_reply(&ReplyValue::parse(&mut &bytes[..])?)
    }

    /// Discards `count` replies with minimal parsing, so that client overhead does not distort a
    /// measurement. Returns the first error reply, if any.
    pub fn skip_replies(&mut self, count: u64) -> Result<Option<String>> {
        let mut scanner = ReplyScanner::new(count as usize);
        scanner.read_from(&mut self.0, |_| {})?;
        Ok(scanner.first_error().map(String::from))
    }
}

fn convert_reply(reply: &ReplyValue<'_>) -> Result<Value> {
    let bytes = reply.token.bytes;
    Ok(match reply.token.kind {
        ReplyKind::Status | ReplyKind::Integer => String::from_utf8_lossy(bytes).into(),
        ReplyKind::Error => format!("(error) {}", String::from_utf8_lossy(bytes)).into(),
        ReplyKind::NullBulk => "nil".into(),
        ReplyKind::NullArray => "nil[]".into(),
        ReplyKind::Bulk => format_string(bytes).into(),
        ReplyKind::Array => convert_array(&reply.items)?.into(),
        _ => return Err(Error::other("the reply is not RESP2")),
    })
}

fn format_string(bytes: &[u8]) -> String {
    let (shown, omitted) = bytes.split_at(bytes.len().min(MAX_STRING_BYTES));
    // Printable UTF-8, such as Chinese text, is shown unescaped.
    let text = match str::from_utf8(shown) {
        Ok(text) if !text.contains(char::is_control) => Value::from(text).to_string(),
        _ => quote_bytes(shown),
    };
    if omitted.is_empty() { text } else { format!("{text} (+{})", omitted.len()) }
}

fn convert_array(items: &[ReplyValue<'_>]) -> Result<Vec<Value>> {
    let (shown, omitted) = items.split_at(items.len().min(MAX_ARRAY_ITEMS));
    let mut values: Vec<_> = shown.iter().map(convert_reply).collect::<Result<_>>()?;
    if !omitted.is_empty() {
        values.push(format!("(+{})", omitted.len()).into());
    }
    Ok(values)
}
