//! The wire protocol: requests and replies, each parsed and encoded.

mod arg_cursor;
mod args;
pub(crate) mod encode;
mod error;
mod parser;
mod reply;
mod reply_parser;

pub use crate::structures::shared::BlobRef;
pub(crate) use crate::structures::shared::SharedBlob;
pub(crate) use arg_cursor::ArgCursor;
pub use args::Arg;
pub use args::Args;
pub use encode::encode_request;
pub use error::Error;
pub(crate) use parser::count_requests;
pub use parser::{Limits, ParseResult, Parser};
pub use reply::Reply;
pub(crate) use reply::{Protocol, Replied, ReplyPosition};
pub(crate) use reply_parser::ReplyToken;
pub use reply_parser::{ReplyKind, ReplyParseError, ReplyScanner, ReplyValue, read_reply_bytes};

/// What a handler returns: proof that it replied, or the error to reply with.
pub type CommandResult = Result<Replied, Error>;
