//! Reads RESP2 and RESP3 replies: one tokenizer, and two consumers of its tokens.
//!
//! | Type | Use |
//! | --- | --- |
//! | [`ReplyToken`] | One scalar or the header of one aggregate. Allocates nothing. |
//! | [`ReplyValue`] | One whole reply, as a tree that borrows its strings. |
//! | [`ReplyScanner`] | Finds where replies end in input that arrives in chunks. Builds nothing. |

mod scanner;
mod token;
mod value;

pub use scanner::{ReplyScanner, read_reply_bytes};
pub(crate) use token::ReplyToken;
pub use token::{ReplyKind, ReplyParseError};
pub use value::ReplyValue;
