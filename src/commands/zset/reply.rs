//! Members and scores in replies.

use crate::engine::Task;
use crate::resp::{Replied, Reply};
use crate::text::IntOrBytes;
use crate::values::zset::{ScoredMember, StoredScore};

#[inline(always)]
pub(crate) fn add_score(reply: &mut Reply, item: ScoredMember<'_>) -> Replied {
    match item.stored_score() {
        StoredScore::Formatted(text) => reply.add_double_value(text),
        StoredScore::Binary(score) => reply.add_double(score),
    }
}

#[inline(always)]
pub(crate) fn add_member_and_score(reply: &mut Reply, item: ScoredMember<'_>) -> Replied {
    reply.add_bulk_value(item.member());
    add_score(reply, item)
}

/// ZSCAN returns a score as a string in both protocols. It formats a skiplist's score with 17
/// digits, where other commands use the shortest representation that round-trips.
pub(crate) fn add_zscan_score(reply: &mut Reply, item: ScoredMember<'_>) -> Replied {
    match item.stored_score() {
        StoredScore::Formatted(text) => reply.add_bulk_value(text),
        StoredScore::Binary(score)
            if (1.0..1e17).contains(&score.abs()) && score.fract() == 0.0 =>
        {
            reply.add_bulk_value(IntOrBytes::Int(score as i64))
        }
        StoredScore::Binary(score) => reply.add_bulk_str(&format_17_digits(score)),
    }
}

/// C's `%.17g`.
fn format_17_digits(score: f64) -> String {
    let scientific = format!("{score:.16e}");
    let Some((significand, exponent)) = scientific.split_once('e') else { return scientific };
    let trim_zeros = |text: &str| text.trim_end_matches('0').trim_end_matches('.').to_owned();
    match exponent.parse().unwrap_or(0) {
        exponent @ -4..17 => trim_zeros(&format!("{score:.*}", (16 - exponent).max(1) as usize)),
        exponent => format!("{}e{exponent:+03}", trim_zeros(significand)),
    }
}

/// Whether a list of members includes their scores.
#[derive(Clone, Copy)]
pub(crate) struct MemberListFormat {
    pub(crate) with_scores: bool,
}

impl MemberListFormat {
    #[inline]
    pub fn add_header(self, reply: &mut Reply, len: usize) -> Replied {
        if self.with_scores { reply.add_pairs_len(len) } else { reply.add_array_len(len) }
    }

    #[inline(always)]
    pub(crate) fn add_item(self, reply: &mut Reply, item: ScoredMember<'_>) {
        if self.with_scores {
            reply.add_pair_header();
            add_member_and_score(reply, item);
        } else {
            reply.add_bulk_value(item.member());
        }
    }

    #[inline(always)]
    pub(crate) async fn add_all<'a>(
        self,
        task: &Task<'_>,
        len: usize,
        items: impl Iterator<Item = ScoredMember<'a>>,
    ) -> Replied {
        task.expect_cost(len).await;
        self.add_header(&mut task.reply(), len);
        task.reply_for_each(
            items,
            #[inline(always)]
            move |reply, item| self.add_item(reply, item),
        )
        .await
    }
}
