//! Prefetching for the commands of one pipeline, or for single requests of many clients.

use arrayvec::ArrayVec;

use super::state::batch_buffers::{BatchBuffers, recycle_args};
use crate::command_table::{CommandEntry, CommandTable};
use crate::keyspace::{Keyspace, Lookup};
use crate::resp::{Args, Limits, ParseResult, Parser};

/// Prefetches the keys of `commands`, up to `PREFETCH_BATCH_LEN`.
#[inline(always)]
pub(crate) fn prefetch_commands<'a>(
    keys: &Keyspace,
    commands: impl Iterator<Item = (&'static CommandEntry, Args<'a>)>,
) {
    let mut batch = keys.prefetcher();
    for (entry, args) in commands {
        if !entry.has_one_leading_key {
            if !entry.accepts_arg_count(args.len()) {
                continue;
            }
            for spec in entry.keys {
                let positions =
                    spec.positions(args).into_iter().flatten().take(Keyspace::PREFETCH_BATCH_LEN);
                for index in positions {
                    batch.add(Lookup { key: &args[index], member: None });
                }
            }
        } else if let Some(key) = args.get(1) {
            let member = if entry.member > 0 { args.get(entry.member) } else { None };
            batch.add(Lookup { key, member });
        }
    }
    batch.finish();
}

impl BatchBuffers {
    /// Prefetches for the requests in several clients' short `inputs`. Nothing is consumed: each is
    /// parsed again when its client runs, which costs far less than its cache misses would.
    pub(crate) fn prefetch<'a>(
        &mut self,
        keys: &Keyspace,
        table: &CommandTable,
        inputs: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut args = recycle_args(std::mem::take(&mut self.args));
        let mut requests = ArrayVec::<_, { Keyspace::PREFETCH_BATCH_LEN }>::new();
        for mut input in inputs {
            let limits = Limits { max_bulk_len: usize::MAX, authenticated: true };
            while !requests.is_full()
                && let first = args.len()
                && let Ok(ParseResult::Request(len)) =
                    Parser::default().parse(input, limits, &mut args)
            {
                input = &input[len..];
                let entry = args.get(first).and_then(|_| table.find(&args[first..]));
                requests.extend(entry.map(|entry| (entry, first..args.len())));
            }
        }
        prefetch_commands(
            keys,
            requests.iter().map(|(entry, arg_range)| (*entry, &args[arg_range.clone()])),
        );
        self.args = recycle_args(args);
    }
}
