//! A whole reply as a tree.

use super::token::{ReplyParseError, ReplyToken};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplyValue<'a> {
    pub token: ReplyToken<'a>,
    pub items: Vec<ReplyValue<'a>>,
}

impl<'a> ReplyValue<'a> {
    /// Bounds the recursion of whatever visits or drops the tree. A script's reply is nested at most 1,000 deep.
    pub const MAX_DEPTH: usize = 1024;

    /// Removes the first reply from `input`. After an error, `input` is unchanged.
    pub fn parse(input: &mut &'a [u8]) -> Result<Self, ReplyParseError> {
        let mut rest = *input;
        // The aggregates that still lack items, outermost first.
        let mut parents: Vec<Self> = Vec::new();
        loop {
            // `item_count` is untrusted, so no capacity is reserved for it.
            let mut value = Self { token: ReplyToken::parse(&mut rest)?, items: Vec::new() };
            while value.items.len() == value.token.item_count {
                let Some(mut parent) = parents.pop() else {
                    *input = rest;
                    return Ok(value);
                };
                parent.items.push(value);
                value = parent;
            }
            if parents.len() == Self::MAX_DEPTH {
                return Err(ReplyParseError::TooDeep);
            }
            parents.push(value);
        }
    }
}
