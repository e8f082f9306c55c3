//! `cjson`. Each instance has its own settings, and `cjson.new()` creates another.

mod decode;
mod encode;
mod settings;

use crate::scripting::lua::{LuaLibrary, NativeFunction, Stack};

pub(crate) const LIBRARY: LuaLibrary = LuaLibrary {
    name: "cjson",
    functions: &[("new", create_instance)],
    guards: &[],
    setup: "cjson = cjson.new()",
};

/// A table whose metatable has this field is an array, even when it is empty.
const ARRAY_METAFIELD: &str = "__is_cjson_array";

fn create_instance(stack: &mut Stack<'_>) {
    let settings = stack.push_table(0);
    let instance = stack.push_table(0);
    let codecs: [(&str, NativeFunction); _] =
        [("encode", encode::encode), ("decode", decode::decode)];
    for &(name, function) in codecs.iter().chain(settings::FUNCTIONS) {
        stack.set_field(instance, name, |stack| stack.push_closure(function, settings));
    }
    stack.set_field(instance, "new", |stack| stack.push_function(create_instance));
    stack.set_field(instance, "null", |stack| stack.push_null());
    stack.set_field(instance, "_NAME", |stack| stack.push_bytes(b"cjson"));
    stack.set_field(instance, "_VERSION", |stack| stack.push_bytes(b"2.1.0"));
    stack.pop_all_but_top();
}

fn check_one_argument(stack: &Stack<'_>) {
    if stack.argument_count() != 1 {
        stack.raise_argument_error(1, "expected 1 argument");
    }
}
