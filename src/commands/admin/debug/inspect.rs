//! DEBUG's views of how keys are stored.

use crate::commands::admin::reply_with_text;
use crate::commands::prelude::*;
use crate::persistence::rdb_file::Payload;
use crate::text::quote_user_data;
use crate::values::List;

pub(crate) fn object(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let entry = cx.keys.key_store().get(&args[2]).ok_or(Error::NO_SUCH_KEY)?;
    let address = entry.unpadded_bytes().as_ptr();
    let encoding = entry.encoding();
    let clock = entry.clock();
    let memory = cx.get_visible_memory_usage(entry, 0);
    let idle = cx.keys.access_clock().idle_seconds(clock);
    // A payload adds a type byte, a version and a checksum to the value.
    const PAYLOAD_OVERHEAD: usize = 1 + 2 + 8;
    let serialized_len = Payload::serialize_entry(entry, &cx.state.config).len() - PAYLOAD_OVERHEAD;
    let mut text = format!(
        "Value at:{address:p} refcount:1 encoding:{encoding} serializedlength:{serialized_len} \
         lru:{clock} lru_seconds_idle:{idle} memory:{memory}"
    );
    if encoding == "quicklist" {
        let nodes = entry.value::<List>()?.node_count();
        let limit = cx.state.config.list_max_listpack_size;
        let mean = entry.value_len() as f64 / nodes as f64;
        text += &format!(
            " ql_nodes:{nodes} ql_avg_node:{mean:.2} ql_listpack_max:{limit} ql_compressed:0"
        );
    }
    Ok(cx.reply.add_status(text))
}

pub fn listpack(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let entry = cx.keys.peek(&args[2]).ok_or(Error::NO_SUCH_KEY)?;
    if !entry.encoding().starts_with("listpack") {
        return Err(Error::new("ERR Not a listpack encoded object."));
    }
    log::warn!(
        "DEBUG LISTPACK: {} has {} elements in {} bytes",
        quote_user_data(&args[2]),
        entry.value_len(),
        entry.memory_usage(0)
    );
    Ok(cx.reply.add_status("Listpack structure printed on stdout"))
}

pub(crate) fn htstats(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let database = cx.keys.databases().get(args[2].parse_integer()? as usize);
    let dict = database.ok_or(Error::new("ERR Out of range database"))?.key_store().inspect();
    let shape = dict.table_sizes();
    let len = dict.item_count();
    let mut text = format!(
        "[Dictionary HT]\nHash table 0 stats (main hash table):\n table size: {}\n number of elements: {len}\n",
        shape.old_buckets
    );
    if dict.is_rehashing() {
        let size = shape.new_buckets;
        let moved = shape.rehash_index;
        text += &format!(
            "Hash table 1 stats (rehashing target):\n table size: {size}\n buckets moved: {moved}\n"
        );
    }
    reply_with_text(cx, &text)
}
