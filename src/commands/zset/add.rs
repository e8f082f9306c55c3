//! Adding members and changing their scores.

use super::PREFETCH_BATCH_LEN;
use crate::commands::prelude::*;
use crate::values::Zset;

const ZADD_EVENT: Event = Event::zset("zadd");
const ZINCR_EVENT: Event = Event::zset("zincr");

/// The options of ZADD: NX, XX, GT, LT, CH and INCR.
#[derive(Clone, Copy, Default)]
pub(crate) struct ZaddFlags {
    pub(crate) only_new: bool,
    pub(crate) only_existing: bool,
    pub(crate) only_greater: bool,
    pub(crate) only_less: bool,
    /// Whether the reply counts changed scores as well as new members.
    pub(crate) counts_changes: bool,
    pub(crate) increments: bool,
}

impl ZaddFlags {
    /// Parses the leading options that are in `names`, and returns the remaining arguments.
    #[inline]
    pub fn parse<'a>(&mut self, mut args: Args<'a>, names: &[&str]) -> Args<'a> {
        while let [option, rest @ ..] = args
            && option.first().is_some_and(u8::is_ascii_alphabetic)
            && let Some(&name) = names.iter().find(|name| option.matches_keyword(name))
        {
            match name {
                "NX" => self.only_new = true,
                "XX" => self.only_existing = true,
                "GT" => self.only_greater = true,
                "LT" => self.only_less = true,
                "CH" => self.counts_changes = true,
                _ => self.increments = true,
            }
            args = rest;
        }
        args
    }

    #[inline]
    fn validate(self, pairs: usize) -> Result<(), Error> {
        if self.only_new && self.only_existing {
            Err(Error::new("ERR XX and NX options at the same time are not compatible"))
        } else if u8::from(self.only_new) + u8::from(self.only_greater) + u8::from(self.only_less)
            > 1
        {
            Err(Error::new("ERR GT, LT, and/or NX options at the same time are not compatible"))
        } else if self.increments && pairs > 1 {
            Err(Error::new("ERR INCR option supports a single increment-element pair"))
        } else {
            Ok(())
        }
    }

    /// Returns the member's new score, or `None` to leave it unchanged. Adding opposite infinities
    /// gives NaN.
    #[inline]
    fn compute_new_score(self, old: Option<f64>, input_score: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(input_score) };
        let new = if self.increments { old + input_score } else { input_score };
        let is_skipped =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!is_skipped).then_some(new)
    }
}

/// ZADD, and ZINCRBY, which is ZADD with INCR implied.
pub(crate) fn zadd(cx: &mut CommandContext<'_>, args: Args<'_>, increments: bool) -> CommandResult {
    let mut flags = ZaddFlags { increments, ..ZaddFlags::default() };
    let rest = flags.parse(&args[2..], &["NX", "XX", "GT", "LT", "CH", "INCR"]);
    let (pairs @ [_, ..], []) = rest.as_chunks::<2>() else { return Err(Error::SYNTAX) };
    flags.validate(pairs.len())?;
    // All scores are parsed before anything changes. A single pair needs no allocation.
    if let [[score, member]] = pairs {
        return add_members(cx, &args[1], flags, &[(score.parse_double()?, member)]);
    }
    let pairs = pairs.iter().map(|[score, member]| Ok((score.parse_double()?, member)));
    add_members(cx, &args[1], flags, &pairs.collect::<Result<Vec<_>, Error>>()?)
}

pub(crate) fn add_members(
    cx: &mut CommandContext<'_>,
    key: &Key,
    flags: ZaddFlags,
    pairs: &[(f64, &Key)],
) -> CommandResult {
    let config = &cx.state.config;
    let mut edit = cx.keys.edit_or_create(key, Zset::default)?;
    let zset = &mut *edit;
    zset.convert_for_len(pairs.len(), config);
    let mut added = 0;
    let mut changed = 0;
    let mut result = None;
    for batch in pairs.chunks(PREFETCH_BATCH_LEN) {
        zset.prefetch_all(batch.iter().map(|&(_, member)| member));
        for &(input_score, member) in batch {
            zset.update(member, config, |old| {
                result = flags.compute_new_score(old, input_score);
                let new = result.filter(|&new| !new.is_nan() && Some(new) != old)?;
                if old.is_some() {
                    changed += 1;
                } else {
                    added += 1;
                }
                Some(new)
            });
        }
    }
    edit.commit(if flags.increments { ZINCR_EVENT } else { ZADD_EVENT }, added + changed);
    match result {
        _ if !flags.increments => {
            Ok(cx.reply.add_count(added + if flags.counts_changes { changed } else { 0 }))
        }
        Some(score) if score.is_nan() => {
            Err(Error::new("ERR resulting score is not a number (NaN)"))
        }
        Some(score) => Ok(cx.reply.add_double(score)),
        None => Ok(cx.reply.add_null()),
    }
}
