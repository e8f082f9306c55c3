//! MEMORY, and the memory statistics that it shares with INFO.

use super::big_keys::{DEFAULT_SAMPLES, list_big_keys};
use super::{MapWriter, reply_with_text};
use crate::client::{Client, ClientKind};
use crate::commands::prelude::*;
use crate::engine::State;
use crate::keyspace::Keyspace;
use crate::os::{client_memory, heap};
use crate::stats::used_memory;
use crate::structures::arena::{self, Fragmentation};
use crate::text::format_memory_human;

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "server",
    acl: Acl::empty(),
    commands: &[
        Command::container("memory", "Shows where memory goes."),
        Command::new("memory|usage", -3, usage)
            .flags(READONLY)
            .keys(&[KeySpec::at(2, Access::RO)])
            .doc("key [SAMPLES count]", "Returns the bytes that a key and its value take."),
        Command::new("memory|bigkeys", -2, list_big_keys)
            .flags(READONLY)
            .acl(Acl::KEYSPACE)
            .doc("[COUNT count]", "Lists the biggest keys of all databases, without a scan."),
        Command::new("memory|stats", 2, stats).doc("", "Returns the memory in use, by purpose."),
        Command::new("memory|doctor", 2, doctor)
            .doc("", "Describes memory overhead and fragmentation in words."),
        Command::new("memory|malloc-stats", 2, malloc_stats)
            .doc("", "Describes the state of the allocators."),
        Command::new("memory|purge", 2, purge)
            .doc("", "Starts giving unused memory back to the system."),
    ],
};

/// Memory usage by category, in bytes.
pub(super) struct MemoryStats {
    pub used: usize,
    pub(crate) peak: usize,
    pub resident: usize,
    pub(crate) startup: usize,
    /// Clients and their buffers, the shared pools included and the output for replicas not.
    pub clients: usize,
    /// The databases' hash tables, without the entries.
    pub(crate) tables: usize,
    pub(crate) fragmentation: Fragmentation,
}

impl MemoryStats {
    pub fn collect(keys: &Keyspace, state: &mut State) -> Self {
        let metrics = &mut state.observers.metrics;
        metrics.sample(&state.stats, &state.clock);
        let used = used_memory();
        let resident = state.resident_memory.get_current_bytes(used);
        let replicas = state.clients.iter().filter(|client| client.kind() == ClientKind::Replica);
        let replica_buffers: usize = replicas.map(|replica| replica.reply.memory_usage()).sum();
        Self {
            used,
            peak: metrics.peak_memory.max(used),
            resident,
            startup: metrics.startup_memory.min(used),
            clients: state.clients.count() * size_of::<Client>()
                + client_memory::used_bytes().saturating_sub(replica_buffers),
            tables: keys
                .databases()
                .iter()
                .map(|database| database.key_store().memory_usage())
                .sum(),
            fragmentation: arena::get_fragmentation(),
        }
    }

    pub fn overhead(&self) -> usize {
        (self.startup + self.clients + self.tables).min(self.used)
    }

    pub(crate) fn dataset(&self) -> usize {
        self.used - self.overhead()
    }

    /// Used bytes plus the free blocks in partly used pages.
    pub(crate) fn active(&self) -> usize {
        self.used + self.fragmentation.fragmented_bytes
    }

    pub(crate) fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.dataset(), self.used - self.startup)
    }

    pub(crate) fn peak_percent(&self) -> f64 {
        100.0 * ratio(self.used, self.peak)
    }

    pub(crate) fn fragmentation_bytes(&self) -> i64 {
        self.resident as i64 - self.used as i64
    }
}

pub(super) fn ratio(numerator: usize, denominator: usize) -> f64 {
    numerator as f64 / denominator.max(1) as f64
}

fn usage(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut samples = DEFAULT_SAMPLES;
    let mut cursor = ArgCursor::new(&args[3..]);
    while !cursor.is_empty() {
        let value = cursor.take_option("samples").ok_or(Error::SYNTAX)?;
        samples = value.parse_integer()?.try_into().map_err(|_| Error::SYNTAX)?;
    }
    let Some(entry) = cx.keys.peek(&args[2]) else { return Ok(cx.reply.add_null()) };
    // A key also takes a pointer in its bucket.
    Ok(cx.reply.add_count(cx.get_visible_memory_usage(entry, samples) + size_of::<usize>()))
}

fn stats(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let memory = MemoryStats::collect(cx.keys, cx.state);
    let dicts = || cx.keys.databases().iter().map(|database| database.key_store());
    let key_count: usize = dicts().map(|dict| dict.len()).sum();
    Ok(MapWriter::write(cx.reply, |fields| {
        fields.add_key("peak.allocated").add_count(memory.peak);
        fields.add_key("total.allocated").add_count(memory.used);
        fields.add_key("startup.allocated").add_count(memory.startup);
        fields.add_key("clients.normal").add_count(memory.clients);
        for (db, dict) in dicts().enumerate().filter(|(_, dict)| !dict.is_empty()) {
            MapWriter::write(fields.add_key(&format!("db.{db}")), |tables| {
                tables.add_key("overhead.hashtable.main").add_count(dict.memory_usage());
                // Expire times are stored in the entries, and have no table of their own.
                tables.add_key("overhead.hashtable.expires").add_count(0);
            });
        }
        fields.add_key("overhead.db.hashtable.lut").add_count(memory.tables);
        fields.add_key("overhead.total").add_count(memory.overhead());
        fields
            .add_key("db.dict.rehashing.count")
            .add_count(dicts().filter(|dict| dict.is_rehashing()).count());
        fields.add_key("keys.count").add_count(key_count);
        fields
            .add_key("keys.bytes-per-key")
            .add_count((memory.used - memory.startup).checked_div(key_count).unwrap_or(0));
        fields.add_key("dataset.bytes").add_count(memory.dataset());
        fields.add_key("dataset.percentage").add_double(memory.dataset_percent());
        fields.add_key("peak.percentage").add_double(memory.peak_percent());
        fields.add_key("allocator.allocated").add_count(memory.used);
        fields.add_key("allocator.active").add_count(memory.active());
        fields
            .add_key("allocator.resident")
            .add_count(memory.active() + memory.fragmentation.empty_page_bytes);
        fields
            .add_key("allocator-fragmentation.ratio")
            .add_double(ratio(memory.active(), memory.used));
        fields
            .add_key("allocator-fragmentation.bytes")
            .add_count(memory.fragmentation.fragmented_bytes);
        fields.add_key("fragmentation").add_double(ratio(memory.resident, memory.used));
        fields.add_key("fragmentation.bytes").add_integer(memory.fragmentation_bytes());
    }))
}

fn doctor(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    const MIN_REPORTED_BYTES: usize = 16 << 20;
    let memory = MemoryStats::collect(cx.keys, cx.state);
    let size = |bytes: usize| format_memory_human(bytes as u64);
    let mut findings = String::new();
    for (bytes, advice) in [
        (
            memory.fragmentation.fragmented_bytes,
            "lies in gaps between small blocks. Compaction closes them; MEMORY PURGE starts it now.",
        ),
        (memory.clients, "is in clients' buffers. CLIENT LIST shows whose, under tot-mem."),
        (memory.peak - memory.used, "more was in use at the peak, and may be needed again."),
    ] {
        if bytes > MIN_REPORTED_BYTES.max(memory.used / 4) {
            findings += &format!("{} {advice}\n", size(bytes));
        }
    }
    let findings = if findings.is_empty() { "Nothing is being wasted.\n" } else { &findings };
    reply_with_text(
        cx,
        &format!(
            "{} is in use and {} is resident.\n{findings}",
            size(memory.used),
            size(memory.resident)
        ),
    )
}

fn malloc_stats(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    let Fragmentation { fragmented_bytes: gaps, empty_page_bytes: empty_pages } =
        arena::get_fragmentation();
    let text = format!(
        "arena: {} bytes used, {gaps} in gaps, {empty_pages} in empty pages, {} allocations\n\
         mimalloc and mapped tables: {} bytes used, {} allocations\n",
        arena::used_bytes(),
        arena::allocation_count(),
        heap::used_bytes(),
        heap::allocation_count()
    );
    reply_with_text(cx, &text)
}

fn purge(cx: &mut CommandContext<'_>, _: Args<'_>) -> CommandResult {
    // Defragments at a far lower threshold than cron uses.
    cx.keys.start_defrag_if_fragmented(0);
    heap::trim(true);
    Ok(cx.reply.add_ok())
}
