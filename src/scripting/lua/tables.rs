//! Access to tables. It is raw: no metamethod runs, and so no script's code.

#![allow(unsafe_code)]

use std::ffi::c_int;

use mlua::ffi;

use super::internals::Table;
use super::{Stack, StackIndex, Value};

/// Describes a table whose keys are all positive integers.
pub(crate) struct ArrayKeys {
    pub count: usize,
    pub(crate) max_index: usize,
}

/// A table's capacity decides the order of `pairs`, and which `nil` the `#` operator stops at.
/// Redis lets its tables grow from empty, which ends at the next power of two.
#[inline]
fn get_array_capacity(item_count: usize) -> usize {
    if item_count == 0 { 0 } else { item_count.min(1 << 24).next_power_of_two() }
}

impl Stack<'_> {
    /// Pushes an empty table that will get the items 1 to `item_count`, none of them nil.
    #[inline]
    pub(crate) fn push_table(&mut self, item_count: usize) -> StackIndex {
        let index = self.record_push();
        lua!(lua_createtable(self, get_array_capacity(item_count) as c_int, 0));
        index
    }

    /// Tries to make `value` equal to a result of [`Self::push_table`], except that the items 1 to
    /// `item_count` remain to be overwritten. Returns whether it succeeded.
    #[inline]
    pub(crate) fn recycle_table(&mut self, value: StackIndex, item_count: usize) -> bool {
        if lua!(lua_type(self, value.0)) != ffi::LUA_TTABLE {
            return false;
        }
        let pointer = lua!(lua_topointer(self, value.0)).cast::<Table>();
        // SAFETY: the value is a table, and the reference ends before the next call of Lua.
        let table = unsafe { &*pointer };
        let capacity = get_array_capacity(item_count);
        let has_hash_part = table.node_count_log2 > 0 || table.last_free_node != table.nodes;
        if has_hash_part || !table.metatable.is_null() || table.array_capacity as usize != capacity
        {
            return false;
        }
        for key in item_count + 1..capacity + 1 {
            self.push_nil();
            self.set_item(value, key);
        }
        true
    }

    /// Stores `items` as strings in `table`, from index 1.
    #[inline]
    pub(crate) fn set_string_items(&mut self, table: StackIndex, items: &[impl AsRef<[u8]>]) {
        for (item, index) in items.iter().zip(1..) {
            self.push_bytes(item.as_ref());
            self.set_item(table, index);
        }
    }

    /// Pushes `table[key]`.
    #[inline]
    pub(crate) fn get_item(&mut self, table: StackIndex, key: isize) -> StackIndex {
        self.assert_table(table);
        let index = self.record_push();
        lua!(lua_rawgeti_(self, table.0, key as c_int));
        index
    }

    #[inline]
    pub(crate) fn get_field(&mut self, table: StackIndex, name: &str) -> StackIndex {
        self.push_bytes(name.as_bytes());
        self.get_by_key(table)
    }

    /// Pops a key and pushes `table[key]`.
    #[inline]
    pub(crate) fn get_by_key(&mut self, table: StackIndex) -> StackIndex {
        self.assert_table(table);
        self.record_pop(1);
        lua!(lua_rawget_(self, table.0));
        self.record_push()
    }

    /// Pops a value into `table[key]`.
    #[inline]
    pub(crate) fn set_item(&mut self, table: StackIndex, key: usize) {
        self.assert_table(table);
        self.record_pop(1);
        lua!(lua_rawseti_(self, table.0, key as c_int));
    }

    /// Pops a key and, above it, a value into `table`.
    #[inline]
    pub(crate) fn set_pair(&mut self, table: StackIndex) {
        self.assert_table(table);
        self.record_pop(2);
        lua!(lua_rawset(self, table.0));
    }

    /// Stores the one value that `push` pushes in `table[name]`.
    #[inline]
    pub(crate) fn set_field<T>(
        &mut self,
        table: StackIndex,
        name: &str,
        push: impl FnOnce(&mut Self) -> T,
    ) {
        self.push_bytes(name.as_bytes());
        push(self);
        self.set_pair(table);
    }

    /// Pops a key (nil to start) and pushes the key and value that follow it in `table`.
    #[inline]
    pub(crate) fn next_pair(&mut self, table: StackIndex) -> Option<(StackIndex, StackIndex)> {
        self.assert_table(table);
        self.reserve(1);
        self.record_pop(1);
        (lua!(lua_next(self, table.0)) != 0).then(|| (self.record_push(), self.record_push()))
    }

    /// Visits each key and value in the order of `pairs`. `visit` must leave the stack unchanged.
    pub(crate) fn for_each_pair(
        &mut self,
        table: StackIndex,
        mut visit: impl FnMut(&mut Self, StackIndex, StackIndex),
    ) {
        self.push_nil();
        while let Some((key, value)) = self.next_pair(table) {
            visit(self, key, value);
            self.pop(1);
        }
    }

    pub(crate) fn count_pairs(&mut self, table: StackIndex) -> usize {
        let mut count = 0;
        self.for_each_pair(table, |_, _, _| count += 1);
        count
    }

    /// Returns `None` if `table` has a key that is not a positive integer.
    pub(crate) fn scan_array_keys(&mut self, table: StackIndex) -> Option<ArrayKeys> {
        let mut keys = ArrayKeys { count: 0, max_index: 0 };
        self.push_nil();
        while let Some((key, _)) = self.next_pair(table) {
            match self.get_value(key) {
                Value::Number(index) if index >= 1.0 && index == index as u64 as f64 => {
                    keys.count += 1;
                    keys.max_index = keys.max_index.max(index as usize);
                    self.pop(1);
                }
                _ => {
                    self.pop(2);
                    return None;
                }
            }
        }
        Some(keys)
    }

    /// The `#` operator.
    #[inline]
    pub(crate) fn get_length(&self, table: StackIndex) -> usize {
        lua!(lua_objlen(self, table.0))
    }

    /// Pushes the metatable of the value at `index`, if it has one.
    #[inline]
    pub(crate) fn get_metatable(&mut self, index: StackIndex) -> Option<StackIndex> {
        self.reserve(1);
        (lua!(lua_getmetatable(self, index.0)) != 0).then(|| self.record_push())
    }

    /// Returns whether `table` has a metatable in which the field `name` is true.
    #[inline]
    pub(crate) fn has_metafield(&mut self, table: StackIndex, name: &str) -> bool {
        let Some(metatable) = self.get_metatable(table) else { return false };
        let field = self.get_field(metatable, name);
        let is_true = self.get_value(field).is_true();
        self.pop(2);
        is_true
    }

    /// Pops a table and makes it the metatable of `table`.
    pub(crate) fn set_metatable(&mut self, table: StackIndex) {
        self.assert_table(table);
        self.assert_table(StackIndex(self.top));
        self.record_pop(1);
        lua!(lua_setmetatable(self, table.0));
    }

    /// Pops a table and makes it the global environment of every chunk that is compiled later.
    pub(super) fn set_globals(&mut self) {
        self.assert_table(StackIndex(self.top));
        self.record_pop(1);
        lua!(lua_replace(self, ffi::LUA_GLOBALSINDEX));
    }

    #[inline]
    fn assert_table(&self, index: StackIndex) {
        assert!(lua!(lua_type(self, index.0)) == ffi::LUA_TTABLE);
    }
}
