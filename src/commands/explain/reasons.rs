//! Why a value has its encoding, and what would change that, with the configured thresholds.

use crate::config::Config;
use crate::keyspace::EntryRef;
use crate::structures::quicklist::NodeLimit;
use crate::values::{MAX_EMBSTR_LEN, ObjectType};

pub(crate) fn explain_encoding(entry: EntryRef<'_>, config: &Config) -> [String; 2] {
    let object_type = entry.value_type();
    let node_limit = match NodeLimit::from_config(config.list_max_listpack_size) {
        NodeLimit::Bytes(bytes) => format!("{bytes} bytes (list-max-listpack-size)"),
        NodeLimit::Entries(entries) => format!("{entries} entries (list-max-listpack-size)"),
    };
    let (entries, bytes, large_encoding) = match object_type {
        ObjectType::Hash => {
            (config.hash_max_listpack_entries, config.hash_max_listpack_value, "hashtable")
        }
        ObjectType::Set => {
            (config.set_max_listpack_entries, config.set_max_listpack_value, "hashtable")
        }
        _ => (config.zset_max_listpack_entries, config.zset_max_listpack_value, "skiplist"),
    };
    let name = object_type.name();
    let limits = format!(
        "{entries} elements ({name}-max-listpack-entries) or {bytes} bytes in one ({name}-max-listpack-value)"
    );
    let (reason, next_encoding) = match (object_type, entry.encoding()) {
        (_, "int") => (
            "the text is a 64-bit integer, so the entry holds the number".into(),
            "embstr or raw, with any other text".into(),
        ),
        (_, "embstr") => (
            format!("a string of up to {MAX_EMBSTR_LEN} bytes fits inside the key's entry"),
            format!("raw, past {MAX_EMBSTR_LEN} bytes or once edited in place, as by APPEND"),
        ),
        (_, "raw") => (
            format!(
                "a string over {MAX_EMBSTR_LEN} bytes, or one edited in place, has its own block"
            ),
            "int or embstr, if SET replaces it with a short value".into(),
        ),
        (ObjectType::List, "listpack") => {
            ("the whole list fits in one ziplist".into(), format!("quicklist, past {node_limit}"))
        }
        (ObjectType::List, _) => (
            format!("it outgrew one ziplist; a node now holds up to {node_limit}"),
            "listpack, once it has shrunk to half a node".into(),
        ),
        (_, "intset") => (
            "every member is an integer, and they are few".into(),
            format!(
                "listpack or hashtable, with any other member or past {} (set-max-intset-entries)",
                config.set_max_intset_entries
            ),
        ),
        (_, "listpack" | "listpackex") => (
            "its elements are few and short, so one ziplist holds them".into(),
            format!("{large_encoding}, past {limits}"),
        ),
        (ObjectType::Stream, _) => ("a stream has one encoding".into(), "nothing".into()),
        _ => (
            format!("it outgrew its compact encoding; a ziplist now holds up to {limits}"),
            "nothing: it keeps this encoding when it shrinks".into(),
        ),
    };
    [format!("why {reason}"), format!("next {next_encoding}")]
}
