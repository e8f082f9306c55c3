//! Command lookup by name.

use super::entry::intern_entries;
use super::{CommandEntry, Flags, GroupDeclaration};
use crate::config::{self, RenamedCommand};
use crate::resp::{Arg, Args, Error};

/// A power of two, and several times the number of commands, so that few probes are needed.
const BUCKET_COUNT: usize = 2048;

struct NameBucket {
    fingerprint: u64,
    /// The case bit of each letter in `fingerprint`.
    case_mask: u64,
    name: Box<[u8]>,
    entry: &'static CommandEntry,
}

pub struct CommandTable {
    commands: &'static [CommandEntry],
    buckets: Box<[Option<NameBucket>; BUCKET_COUNT]>,
    entry_count: usize,
}

/// The bit in which the two cases of an ASCII letter differ, in each byte.
const CASE_BITS: u64 = u64::from_ne_bytes([0x20; 8]);

/// Up to the first eight bytes of a name as one word.
#[inline(always)]
fn fingerprint(name: &[u8]) -> u64 {
    match (name.first_chunk(), name.first_chunk(), name.last_chunk(), name) {
        (Some(eight), ..) => u64::from_le_bytes(*eight),
        (_, Some(first), Some(last), _) => {
            u64::from(u32::from_le_bytes(*first)) | u64::from(u32::from_le_bytes(*last)) << 32
        }
        (.., &[first, second, third]) => u64::from_le_bytes([first, second, third, 0, 0, 0, 0, 0]),
        _ => name.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[inline(always)]
fn bucket_index(fingerprint: u64, len: usize) -> usize {
    let mixed =
        (fingerprint | CASE_BITS).wrapping_add(len as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> (u64::BITS - BUCKET_COUNT.ilog2())) as usize
}

impl CommandTable {
    pub fn new<H, A>(
        groups: &[&GroupDeclaration<H, A>],
        renamed: &[RenamedCommand],
    ) -> Result<Self, config::Error> {
        let commands = intern_entries(groups);
        let entry_count = commands.iter().map(|entry| 1 + entry.subcommands.len()).sum();
        let mut names: Vec<(Vec<u8>, &CommandEntry)> =
            commands.iter().map(|entry| (entry.name.into(), entry)).collect();
        for RenamedCommand { from, to, location } in renamed {
            let position =
                |name: &[u8]| names.iter().position(|(known, _)| known.eq_ignore_ascii_case(name));
            match (position(from), position(to)) {
                (None, _) => return Err(location.make_error("no such command in rename-command")),
                (_, Some(_)) => {
                    return Err(location.make_error("the new name is already a command"));
                }
                (Some(index), None) if to.is_empty() => _ = names.remove(index),
                (Some(index), None) => names[index].0 = to.to_ascii_lowercase(),
            }
        }
        let mut buckets = Box::new([const { None }; BUCKET_COUNT]);
        for (name, entry) in names {
            let case_mask = fingerprint(&name) ^ fingerprint(&name.to_ascii_uppercase());
            let fingerprint = fingerprint(&name);
            let mut probes =
                (bucket_index(fingerprint, name.len())..).map(|index| index % BUCKET_COUNT);
            let free = probes.find(|&index| buckets[index].is_none()).expect("the table is sparse");
            buckets[free] = Some(NameBucket { fingerprint, case_mask, name: name.into(), entry });
        }
        Ok(Self { commands, buckets, entry_count })
    }

    /// The top-level commands.
    pub fn commands(&self) -> &'static [CommandEntry] {
        self.commands
    }

    /// Every command and subcommand.
    pub fn entries(&self) -> impl Iterator<Item = &'static CommandEntry> + use<> {
        self.commands.iter().flat_map(|entry| std::iter::once(entry).chain(&entry.subcommands))
    }

    /// One more than the highest [`CommandEntry::index`].
    pub(crate) fn entry_count(&self) -> usize {
        self.entry_count
    }

    /// A top-level command, by the name that clients send.
    #[inline(always)]
    pub fn find_by_name(&self, name: &[u8]) -> Option<&'static CommandEntry> {
        let fingerprint = fingerprint(name);
        let mut index = bucket_index(fingerprint, name.len());
        loop {
            let bucket = self.buckets[index].as_ref()?;
            if bucket.fingerprint == fingerprint | bucket.case_mask
                && bucket.name.len() == name.len()
                && (name.len() <= 8 || bucket.name[8..].eq_ignore_ascii_case(&name[8..]))
            {
                return Some(bucket.entry);
            }
            index = (index + 1) % BUCKET_COUNT;
        }
    }

    /// An entry by its original full name, such as `client|list`, ignoring `rename-command`.
    pub(crate) fn find_by_full_name(&self, name: &[u8]) -> Option<&'static CommandEntry> {
        self.entries().find(|entry| name.matches_keyword(entry.name))
    }

    /// The entry for a request. `args` must not be empty.
    #[inline(always)]
    pub fn find(&self, args: Args<'_>) -> Option<&'static CommandEntry> {
        self.find_by_name(&args[0])?.resolve_subcommand(args)
    }

    /// [`Self::find`] for the AOF or the primary. They use the original names of DEL, SELECT and
    /// the like, regardless of `rename-command`.
    #[inline]
    pub(crate) fn find_replayed(&self, args: Args<'_>) -> Option<&'static CommandEntry> {
        self.find(args).or_else(|| {
            let entry = self
                .commands
                .iter()
                .find(|entry| args[0].matches_keyword(entry.name))?
                .resolve_subcommand(args)?;
            let is_propagated = entry.flags.intersects(Flags::WRITE | Flags::REPLAYABLE);
            (is_propagated && !entry.flags.contains(Flags::NO_REPLAY)).then_some(entry)
        })
    }

    /// The error reply for `args` when [`Self::find`] returns `None`.
    #[cold]
    pub(crate) fn unknown_command_error(&self, args: Args<'_>) -> Error {
        if self.find_by_name(&args[0]).is_some() {
            let name = args[1].truncate_for_error(128);
            let container = args[0].to_ascii_uppercase();
            return Error::from_parts(&[
                b"ERR unknown subcommand '",
                name,
                b"'. Try ",
                &container,
                b" HELP.",
            ]);
        }
        let mut shown = Vec::new();
        for arg in &args[1..] {
            let Some(remaining_len @ 1..) = 128usize.checked_sub(shown.len()) else { break };
            shown.extend([b"'", arg.truncate_for_error(remaining_len), b"' "].concat());
        }
        let separator: &[u8] =
            if shown.is_empty() { b"'" } else { b"', with args beginning with: " };
        Error::from_parts(&[
            b"ERR unknown command '",
            args[0].truncate_for_error(128),
            separator,
            &shown,
        ])
    }
}
