//! A stack of strings. It is saved as a module's type, in slices, and rewritten as commands.

use kuai::command_table::Acl;
use kuai::commands::prelude::*;
use kuai::config::Config;
use kuai::rdb::{Decoder, LoadError, ModuleTypeId, Slice};
use kuai::values::{CommandVisitor, RdbTypeId, TypeDescriptor, ValueType};

#[derive(Clone, Default)]
pub struct Stack(Vec<Vec<u8>>);

impl ValueType for Stack {
    const DESCRIPTOR: TypeDescriptor = TypeDescriptor {
        name: "TestStack",
        rdb_id: RdbTypeId::Module(ModuleTypeId::new("TestStack", 1)),
        deletes_when_empty: true,
    };

    fn len(&self) -> usize {
        self.0.len()
    }

    fn encoding(&self) -> &'static str {
        "vector"
    }

    fn memory_usage(&self, _: usize) -> usize {
        self.0.capacity() * size_of::<Vec<u8>>() + self.0.iter().map(Vec::capacity).sum::<usize>()
    }

    fn save_rdb(&self, slice: &mut Slice<'_>) -> bool {
        if !slice.progress.has_started {
            slice.encoder.write_module_unsigned(self.0.len() as u64);
        }
        for element in &self.0[slice.progress.cursor as usize..] {
            if slice.is_full() {
                return false;
            }
            slice.encoder.write_module_string(element);
            slice.progress.cursor += 1;
        }
        true
    }

    fn load_rdb(decoder: &mut Decoder<'_>, _: u16, _: &Config) -> Result<Self, LoadError> {
        let mut elements = Vec::new();
        for _ in 0..decoder.read_module_unsigned()? {
            elements.push(decoder.read_module_string()?.to_vec());
        }
        Ok(Self(elements))
    }

    fn digest(&self, visit: &mut dyn FnMut(&[IntOrBytes<'_>])) {
        for (index, element) in (0..).zip(&self.0) {
            visit(&[IntOrBytes::Int(index), IntOrBytes::Bytes(element)]);
        }
    }

    fn explain(&self) -> Vec<String> {
        vec![format!("stack elements={}", self.0.len())]
    }

    fn free_incrementally(&mut self, budget: &mut usize) -> bool {
        let free_count = self.0.len().min(*budget);
        self.0.truncate(self.0.len() - free_count);
        *budget -= free_count;
        self.0.is_empty()
    }

    fn rewrite_aof(&self, cursor: u64, visit: &mut CommandVisitor<'_>) -> Option<u64> {
        visit("STACK.PUSH", &[IntOrBytes::Bytes(&self.0[cursor as usize])]);
        Some((cursor + 1) % self.0.len() as u64)
    }
}

pub const COMMAND_GROUP: CommandGroup =
    CommandGroup { name: "stack", acl: Acl::empty(), commands: COMMANDS };

const WRITE_KEY_SPECS: &[KeySpec] = &[KeySpec::at(1, Access::RW_UPDATE)];

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command::new("stack.push", -3, push)
        .flags(WRITE.union(DENYOOM)).keys(WRITE_KEY_SPECS)
        .doc("key element [element ...]", "Pushes elements."),
    Command::new("stack.pop", 2, pop)
        .flags(WRITE).keys(WRITE_KEY_SPECS)
        .doc("key", "Removes and returns the top element."),
    Command::new("stack.len", 2, len)
        .flags(READONLY).keys(READ_KEY_SPECS)
        .doc("key", "Returns the number of elements."),
];

fn push(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let mut stack = cx.keys.edit_or_create(&args[1], Stack::default)?;
    stack.0.extend(args[2..].iter().map(|element| element.to_vec()));
    stack.record_change(Event::generic("stack.push"), args.len() - 2);
    Ok(cx.reply.add_count(stack.0.len()))
}

fn pop(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let Some(mut stack) = cx.keys.edit::<Stack>(&args[1])? else { return Ok(cx.reply.add_null()) };
    let element = stack.0.pop().expect("an empty stack is deleted");
    stack.commit(Event::generic("stack.pop"), 1);
    Ok(cx.reply.add_bulk(&element))
}

fn len(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    Ok(cx.reply.add_count(cx.keys.get::<Stack>(&args[1])?.map_or(0, Stack::len)))
}
