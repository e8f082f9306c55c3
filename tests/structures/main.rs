//! Seeded model tests: each structure against a std collection.

mod aof_checksum;
mod aof_reader;
mod hash;
mod intset;
mod lua_formats;
mod random_sample;
mod rdb_strings;
mod set;

mod arena;
mod benchmark;
mod chunked_map;
mod cluster_formats;
mod compression;
mod config;
mod dict;
mod floats;
mod glob;
mod layers;
mod list;
mod protocol;
mod quoting;
mod reply_parser;
mod skiplist;
mod slot_store;
mod sort;
mod source_paths;
mod stream;
mod ziplist;
mod zset;

#[global_allocator]
static ALLOCATOR: kuai::Allocator = kuai::Allocator;

/// Calls `step` until it returns a result.
fn repeat_step<R>(mut step: impl FnMut() -> Option<R>) -> R {
    loop {
        if let Some(result) = step() {
            return result;
        }
    }
}
