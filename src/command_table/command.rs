//! The declaration of a command: its metadata, and callbacks whose types the engine chooses.

use std::ops::Deref;

use super::edit_target::EditTargetFinder;
use super::{Access, Acl, ChannelArgs, DatabaseArgs, Flags, KeySpec, SecretArgs};
use crate::resp::Args;
use crate::structures::dict::Key;

/// Reports the index and access of each key, for a command whose key specs are incomplete.
pub(crate) type KeyFinder = fn(Args<'_>, &mut dyn FnMut(usize, Access));

/// Reports the prefix and the suffix of each pattern by which a command reads further keys.
pub(crate) type PatternFinder = fn(Args<'_>, &mut dyn FnMut(&[u8], &[u8]));

/// A command's metadata. Arity checks, COMMAND, ACLs, prefetching, statistics and the manual's page
/// of commands all derive from it.
#[derive(Clone, Copy)]
pub struct CommandSpec {
    /// In lower case. A subcommand is `object|encoding`.
    pub name: &'static str,
    /// The number of arguments, the name included; if negative, the minimum number.
    pub arity: i32,
    pub flags: Flags,
    pub acl: Acl,
    pub keys: &'static [KeySpec],
    pub(crate) key_finder: Option<KeyFinder>,
    pub(crate) pattern_finder: Option<PatternFinder>,
    pub(crate) edit_target_finder: Option<EditTargetFinder>,
    pub(crate) channels: ChannelArgs,
    pub databases: DatabaseArgs,
    pub(crate) secrets: SecretArgs,
    /// The argument that is looked up inside the first key's value, or 0.
    pub member: usize,
    /// The arguments, as in `key [NX|XX] member [member ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,
}

impl CommandSpec {
    pub(super) const fn new(name: &'static str, arity: i32) -> Self {
        Self {
            name,
            arity,
            flags: Flags::empty(),
            acl: Acl::empty(),
            keys: &[],
            key_finder: None,
            pattern_finder: None,
            edit_target_finder: None,
            channels: ChannelArgs::None,
            databases: DatabaseArgs::None,
            secrets: SecretArgs::ByFlag,
            member: 0,
            syntax: "",
            summary: "",
        }
    }

    /// The name without its container's.
    pub(crate) fn short_name(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or(self.name)
    }

    #[inline(always)]
    pub fn accepts_arg_count(&self, args: usize) -> bool {
        let args = args as isize;
        let arity = self.arity as isize;
        args == arity || (arity < 0 && args >= -arity)
    }

    /// Calls `on_key` with the index and access of each key. Returns false if `args` do not match
    /// the key specs. The arity must have been checked.
    pub fn find_keys(&self, args: Args<'_>, mut on_key: impl FnMut(usize, Access)) -> bool {
        if let Some(finder) = self.key_finder {
            finder(args, &mut on_key);
            return true;
        }
        self.keys.iter().filter(|spec| !spec.access.contains(Access::NOT_KEY)).all(|spec| {
            spec.positions(args)
                .map(|positions| positions.for_each(|index| on_key(index, spec.access)))
                .is_some()
        })
    }

    /// Visits the arguments whose slot decides which cluster node runs the command: its keys or its
    /// shard channels. The arity must have been checked.
    pub(crate) fn visit_routing_keys<'a>(
        &self,
        args: Args<'a>,
        mut visit: impl FnMut(&'a Key<'a>),
    ) {
        if !self.flags.contains(Flags::PUBSUB) {
            self.find_keys(args, |index, _| visit(&args[index]));
            return;
        }
        // SUNSUBSCRIBE declares key specs, but uses no channel, so any node runs it.
        if matches!(self.channels, ChannelArgs::None) {
            return;
        }
        for spec in self.keys {
            spec.positions(args).into_iter().flatten().for_each(|index| visit(&args[index]));
        }
    }

    /// Whether it can make a cluster node own or import a slot.
    pub(crate) fn assigns_slots(&self) -> bool {
        matches!(self.name, "cluster|setslot" | "cluster|addslots" | "cluster|addslotsrange")
    }

    /// Whether it reads keys that it does not name, as SCAN and DBSIZE do.
    pub(crate) fn reads_whole_keyspace(&self) -> bool {
        self.keys.is_empty()
            && self.flags.contains(Flags::READONLY)
            && self.acl.contains(Acl::KEYSPACE)
    }
}

/// A command as its module declares it. The table keeps only `spec`, and the engine keeps the
/// handler `H` and the flag adjuster `A`.
#[derive(Clone, Copy)]
pub struct CommandDeclaration<H, A> {
    pub spec: CommandSpec,
    pub(crate) handler: H,
    pub(crate) flag_adjuster: Option<A>,
}

impl<H: Copy, A: Copy> CommandDeclaration<H, A> {
    pub const fn new(name: &'static str, arity: i32, handler: H) -> Self {
        Self { spec: CommandSpec::new(name, arity), handler, flag_adjuster: None }
    }

    /// Adds flags; it can be called more than once.
    pub const fn flags(mut self, flags: Flags) -> Self {
        self.spec.flags = self.spec.flags.union(flags);
        self
    }

    pub(crate) const fn adjust_flags(mut self, adjuster: A) -> Self {
        self.flag_adjuster = Some(adjuster);
        self
    }

    /// Adds categories to those of the command group.
    pub const fn acl(mut self, acl: Acl) -> Self {
        self.spec.acl = self.spec.acl.union(acl);
        self
    }

    pub(crate) const fn key_finder(mut self, finder: KeyFinder) -> Self {
        self.spec.key_finder = Some(finder);
        self
    }

    pub(crate) const fn pattern_finder(mut self, finder: PatternFinder) -> Self {
        self.spec.pattern_finder = Some(finder);
        self
    }

    pub(crate) const fn edit_target_finder(mut self, finder: EditTargetFinder) -> Self {
        self.spec.edit_target_finder = Some(finder);
        self
    }

    pub const fn keys(mut self, keys: &'static [KeySpec]) -> Self {
        self.spec.keys = keys;
        self
    }

    pub(crate) const fn channels(mut self, channels: ChannelArgs) -> Self {
        self.spec.channels = channels;
        self
    }

    pub const fn databases(mut self, databases: DatabaseArgs) -> Self {
        self.spec.databases = databases;
        self
    }

    pub(crate) const fn secrets(mut self, secrets: SecretArgs) -> Self {
        self.spec.secrets = secrets;
        self
    }

    /// Lets a batch prefetch the field or member at this position.
    pub const fn member(mut self, member: usize) -> Self {
        self.spec.member = member;
        self
    }

    pub const fn doc(mut self, syntax: &'static str, summary: &'static str) -> Self {
        self.spec.syntax = syntax;
        self.spec.summary = summary;
        self
    }
}

impl<H, A> Deref for CommandDeclaration<H, A> {
    type Target = CommandSpec;

    fn deref(&self) -> &CommandSpec {
        &self.spec
    }
}

/// The commands of one module.
pub struct GroupDeclaration<H: 'static, A: 'static> {
    /// As in COMMAND DOCS, such as `sorted-set`.
    pub name: &'static str,
    /// The categories that all its commands are in.
    pub acl: Acl,
    pub commands: &'static [CommandDeclaration<H, A>],
}
