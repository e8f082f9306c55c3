//! Read-only tables. Redis patches a flag into Lua's tables; here a script gets a proxy instead.
//!
//! ```text
//!   proxy (empty) ── metatable.__index ──> target         registry[proxy] = target
//!                 └─ metatable.__newindex: raises an error
//! ```
//!
//! The built-in functions that bypass metatables have guards, so no script ever holds a target.

use super::{Stack, StackIndex, Value};

const READ_ONLY: &str = "Attempt to modify a readonly table";

/// `create_proxy(target)`.
pub(crate) fn create_proxy(stack: &mut Stack<'_>) {
    let target = stack.check_table(1);
    let proxy = stack.push_table(0);
    let metatable = stack.push_table(0);
    stack.set_field(metatable, "__index", |stack| stack.push_copy(target));
    stack.set_field(metatable, "__newindex", |stack| {
        stack.push_function(|stack| stack.raise_message(READ_ONLY))
    });
    stack.set_metatable(proxy);
    stack.push_copy(proxy);
    stack.push_copy(target);
    stack.set_pair(StackIndex::REGISTRY);
}

/// The `__index` of a table of globals.
pub(crate) fn raise_undefined_global(stack: &mut Stack<'_>) {
    if !matches!(stack.get_argument(2), Value::String(_) | Value::Number(_)) {
        stack.raise_message("Second argument to luaProtectedTableError must be a string or number");
    }
    stack.push_caller_location();
    stack.push_bytes(b"Script attempted to access nonexistent global variable '");
    stack.push_copy(stack.argument(2));
    stack.push_bytes(b"'");
    stack.concatenate(4);
    stack.throw();
}

/// Guards a function that modifies its first argument.
pub(crate) fn reject_proxy(stack: &mut Stack<'_>) {
    if stack.push_proxy_target(stack.argument(1)).is_some() {
        stack.push_bytes(READ_ONLY.as_bytes());
        stack.throw();
    }
}

/// Guards a function that reads its first argument, and does not return it.
pub(crate) fn resolve_proxy(stack: &mut Stack<'_>) {
    if stack.push_proxy_target(stack.argument(1)).is_some() {
        stack.replace_argument(1);
    }
}

/// `pairs`, whose upvalue is the built-in `next`. Only a proxy pays for the guard in each iteration.
pub fn pairs(stack: &mut Stack<'_>) {
    let table = stack.check_table(1);
    if stack.push_proxy_target(table).is_some() {
        stack.pop(1);
        stack.push_guarded(resolve_proxy, StackIndex::UPVALUE);
    } else {
        stack.push_copy(StackIndex::UPVALUE);
    }
    stack.push_copy(table);
    stack.push_nil();
}

impl Stack<'_> {
    /// Pushes the target if the value at `index` is a proxy.
    #[inline]
    fn push_proxy_target(&mut self, index: StackIndex) -> Option<StackIndex> {
        self.get_metatable(index)?;
        self.pop(1);
        self.push_copy(index);
        let target = self.get_by_key(StackIndex::REGISTRY);
        if self.is_nil(target) {
            self.pop(1);
            return None;
        }
        Some(target)
    }

    /// Pushes the table whose contents a script sees in `table`: its target, or itself.
    #[inline]
    pub(crate) fn push_contents(&mut self, table: StackIndex) -> StackIndex {
        self.push_proxy_target(table).unwrap_or_else(|| self.push_copy(table))
    }
}
