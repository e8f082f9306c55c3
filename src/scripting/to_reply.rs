//! A script's result as a reply: the reverse of the table in `from_reply.rs`. A number loses its
//! fraction, and an array ends at its first nil.

use super::lua::{ScriptError, Stack, StackIndex, Value};
use crate::resp::{Arg, Error, Protocol, Replied, Reply};

/// Tables nested deeper are replaced by an error, which is also what ends a cycle.
const MAX_DEPTH: usize = 1000;

pub(crate) struct ReplyWriter<'a> {
    reply: &'a mut Reply,
    /// As the script chose with `redis.setresp`.
    protocol: Protocol,
    len_before: usize,
    /// A cycle with branches would take exponential time to follow to the limit on every path.
    was_too_deep: bool,
}

impl<'a> ReplyWriter<'a> {
    #[inline]
    pub fn new(reply: &'a mut Reply, protocol: Protocol) -> Self {
        Self { len_before: reply.len(), reply, protocol, was_too_deep: false }
    }

    /// Writes the reply, unless the whole of it is an error.
    #[inline]
    pub fn finish(
        mut self,
        stack: &mut Stack<'_>,
        result: StackIndex,
    ) -> Result<Replied, ScriptError> {
        self.write_value(stack, result, 0)
    }

    fn write_value(
        &mut self,
        stack: &mut Stack<'_>,
        index: StackIndex,
        depth: usize,
    ) -> Result<Replied, ScriptError> {
        Ok(match stack.get_value(index) {
            Value::String(text) => self.reply.add_bulk(text),
            // Redis leaves a number that does not fit to the processor. This is x86's answer.
            Value::Number(number) if number < i64::MAX as f64 => {
                self.reply.add_integer(number as i64)
            }
            Value::Number(_) => self.reply.add_integer(i64::MIN),
            Value::Boolean(value) if self.protocol == Protocol::Resp3 => self.reply.add_bool(value),
            Value::Boolean(true) => self.reply.add_flag(true),
            Value::Table => return self.write_table(stack, index, depth + 1),
            _ => self.reply.add_null(),
        })
    }

    fn write_element(&mut self, stack: &mut Stack<'_>, index: StackIndex, depth: usize) {
        stack.check_output_len(self.reply.len() - self.len_before);
        if let Err(error) = self.write_value(stack, index, depth) {
            self.reply.add_error(&Error::from_parts(&[&error.message]));
        }
    }

    fn write_table(
        &mut self,
        stack: &mut Stack<'_>,
        table: StackIndex,
        depth: usize,
    ) -> Result<Replied, ScriptError> {
        self.was_too_deep |= depth > MAX_DEPTH || stack.is_too_deep();
        if self.was_too_deep {
            return Err(ScriptError::new("reached lua stack limit"));
        }
        // Seeing that a short list has no fields at all is quicker than asking for each.
        if stack.get_length(table) < 10 && stack.scan_array_keys(table).is_some() {
            return Ok(self.write_array(stack, table, depth));
        }
        for tag in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
            let field = stack.get_field(table, tag);
            let result = match (stack.get_value(field), tag) {
                (Value::Nil, _) => None,
                (Value::String(_), "err") => Some(Err(stack.read_error_table(table))),
                (Value::String(text), "ok") => {
                    Some(Ok(self.reply.add_status(text.truncate_for_error(usize::MAX))))
                }
                (Value::Number(number), "double") => Some(Ok(self.reply.add_double(number))),
                (Value::String(digits), "big_number") => Some(Ok(self.write_big_number(digits))),
                (Value::Table, "verbatim_string") => self.write_verbatim(stack, field).map(Ok),
                (Value::Table, "map") => Some(Ok(self.write_pairs(stack, field, true, depth))),
                (Value::Table, "set") => Some(Ok(self.write_pairs(stack, field, false, depth))),
                _ => None,
            };
            stack.pop_from(field);
            if let Some(result) = result {
                return result;
            }
        }
        Ok(self.write_array(stack, table, depth))
    }

    fn write_array(&mut self, stack: &mut Stack<'_>, table: StackIndex, depth: usize) -> Replied {
        let (start, mut len) = (self.reply.position(), 0usize);
        loop {
            let item = stack.get_item(table, len as isize + 1);
            if stack.is_nil(item) {
                stack.pop(1);
                return self.reply.set_deferred_len(start, |reply| reply.add_array_len(len));
            }
            self.write_element(stack, item, depth);
            stack.pop(1);
            len += 1;
        }
    }

    fn write_pairs(
        &mut self,
        stack: &mut Stack<'_>,
        table: StackIndex,
        is_map: bool,
        depth: usize,
    ) -> Replied {
        let len = stack.count_pairs(table);
        let done = if is_map { self.reply.add_map_len(len) } else { self.reply.add_set_len(len) };
        stack.for_each_pair(table, |stack, key, value| {
            self.write_element(stack, key, depth);
            if is_map {
                self.write_element(stack, value, depth);
            }
        });
        done
    }

    fn write_big_number(&mut self, digits: &[u8]) -> Replied {
        let blank = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.reply.add_big_number(&digits.iter().map(blank).collect::<Vec<_>>())
    }

    fn write_verbatim(&mut self, stack: &mut Stack<'_>, table: StackIndex) -> Option<Replied> {
        let fields = ["format", "string"].map(|name| stack.get_field(table, name));
        let [Value::String(format), Value::String(text)] =
            fields.map(|index| stack.get_value(index))
        else {
            return None;
        };
        let format = std::array::from_fn(|position| {
            format.truncate_for_error(3).get(position).copied().unwrap_or(b' ')
        });
        Some(self.reply.add_verbatim(&format, text))
    }
}
