//! A counter. It has a type byte of its own, stays when it is 0, and is rewritten as RESTORE.

use kuai::command_table::Acl;
use kuai::commands::prelude::*;
use kuai::config::Config;
use kuai::rdb::{Decoder, LoadError, Slice};
use kuai::values::{RdbTypeId, TypeDescriptor, ValueType};

#[derive(Clone, Default)]
pub struct Counter(u64);

impl ValueType for Counter {
    const DESCRIPTOR: TypeDescriptor = TypeDescriptor {
        name: "counter",
        rdb_id: RdbTypeId::TypeByte(100),
        deletes_when_empty: false,
    };

    fn len(&self) -> usize {
        self.0 as usize
    }

    fn encoding(&self) -> &'static str {
        "u64"
    }

    fn memory_usage(&self, _: usize) -> usize {
        0
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        slice.encoder.write_length(self.0);
        true
    }

    fn load_rdb(decoder: &mut Decoder<'_>, _: u16, _: &Config) -> Result<Self, LoadError> {
        decoder.read_length().map(Self)
    }

    fn digest(&self, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        visit(&[IntOrBytes::Int(self.0 as i64)]);
    }

    fn explain(&self) -> Vec<String> {
        Vec::new()
    }
}

pub const COMMAND_GROUP: CommandGroup = CommandGroup {
    name: "counter",
    acl: Acl::empty(),
    commands: &[Command::new("counter.add", 3, add)
        .flags(WRITE.union(DENYOOM))
        .keys(&[KeySpec::at(1, Access::RW_UPDATE)])
        .doc("key increment", "Adds to a counter.")],
};

fn add(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let increment = args[2].parse_integer()?;
    let mut counter = cx.keys.edit_or_create(&args[1], Counter::default)?;
    counter.0 = counter.0.saturating_add_signed(increment);
    counter.record_change(Event::generic("counter.add"), 1);
    Ok(cx.reply.add_integer(counter.0 as i64))
}
