//! cjson and cmsgpack, whose input must survive being encoded and decoded again, and Lua source.

use kuai::scripting::libraries::LIBRARIES;
use kuai::scripting::lua::{RegistryRef, Sandbox, Value};

use super::Target;

pub const JSON: Target = Target {
    name: "cjson",
    run: |input| JSON_CHECK.with(|check| check.accepts(input)),
    seeds: || JSON_SEEDS.iter().map(|&seed| seed.into()).collect(),
    mutate: None,
};

pub const MESSAGE_PACK: Target = Target {
    name: "cmsgpack",
    run: |input| MESSAGE_PACK_CHECK.with(|check| check.accepts(input)),
    seeds: || MESSAGE_PACK_SEEDS.iter().map(|&seed| seed.into()).collect(),
    mutate: None,
};

pub const SOURCE: Target = Target {
    name: "lua_source",
    run: |input| SOURCE_CHECK.with(|check| check.accepts(input)),
    seeds: || SOURCE_SEEDS.iter().map(|&seed| seed.into()).collect(),
    mutate: None,
};

const SOURCE_SEEDS: &[&str] = &[
    "--[[ a --[[ b ]] return [[c[[]=]], [==[ [[ ]] ]==] -- [[ [[",
    r#"local t = {'\'[[', "[[\\", [ [[k]] ] = 1} return t"#,
];

const JSON_SEEDS: &[&str] = &[
    r#"{"id": 17, "tags": ["a", null, true, false], "inner": {"": []}}"#,
    r#""\u00e9\ud83d\ude00\n\"\\\/ 快""#,
    "[-0, 1.5e-7, 9007199254740993, 0x1F, 1E+308, -inf, nan]",
];

const MESSAGE_PACK_SEEDS: &[&[u8]] = &[
    b"\x83\xa2id\x11\xa4tags\x93\xc0\xc2\xc3\x01\x80",
    b"\xcc\xff\xcd\x01\0\xce\x01\0\0\0\xcf\x7f\0\0\0\0\0\0\0\xd0\x80\xd1\x80\0\xd2\x80\0\0\0\xe0",
    b"\xca\x3f\xc0\0\0\xcb\x3f\xb9\x99\x99\x99\x99\x99\x9a\xd3\x80\0\0\0\0\0\0\0",
    b"\xdc\0\x02\xd9\x01a\xda\0\x01b\xde\0\x01\xdb\0\0\0\x01c\xdd\0\0\0\x01\xdf\0\0\0\0",
];

/// `same(one, other, depth, tolerance)` looks that many tables deep, at keys that are no tables.
const DEEP_EQUAL_SOURCE: &str = "
    local function same(one, other, depth, tolerance)
        if type(one) == 'number' and type(other) == 'number' then
            return one == other or one ~= one and other ~= other
                or math.abs(one - other) <= math.abs(one) * tolerance
        end
        if type(one) ~= 'table' then return one == other end
        if depth == 0 then return true end
        if type(other) ~= 'table' then return false end
        for _, keys in ipairs {one, other} do
            for key in pairs(keys) do
                if type(key) ~= 'table' and not same(one[key], other[key], depth - 1, tolerance) then
                    return false
                end
            end
        end
        return true
    end
";

thread_local! {
    // Nested brackets are reported only in a long string that never ends.
    static SOURCE_CHECK: Check = Check::new("
        local chunk = loadstring(input)
        local _, message = loadstring(input .. ' ]]', '=source')
        assert(not (message or ''):find('^source:%d+: nesting of'), message)
        return chunk ~= nil
    ");

    static JSON_CHECK: Check = Check::new("
        local is_read, value = pcall(cjson.decode, input)
        if not is_read then
            assert(value:find('^Expected') or value:find('UTF') or value:find('nested'), value)
            return false
        end
        local is_written, text = pcall(cjson.encode, value)
        if is_written then
            assert(same(value, cjson.decode(text), 1000, 1e-13), text)
        else
            assert(text:find('must not be NaN or Inf'), text)
        end
        return true
    ");

    // Packing gives nil for tables that are nested more than 16 deep, and a key cannot be nil.
    static MESSAGE_PACK_CHECK: Check = Check::new("
        pcall(cmsgpack.unpack_limit, input, 2, #input % 5)
        local values = {pcall(cmsgpack.unpack, input)}
        if not values[1] then return false end
        local is_read, again = pcall(cmsgpack.unpack, cmsgpack.pack(values))
        assert(is_read and same(values, again, 15, 0) or not is_read and again:find('index is nil'))
        return true
    ");
}

/// Lua that sees `input`, returns whether it was accepted, and raises an error at a bug.
struct Check {
    sandbox: Sandbox,
    chunk: RegistryRef,
}

impl Check {
    fn new(source: &str) -> Self {
        let sandbox = Sandbox::new(LIBRARIES, 1);
        let source = format!("{DEEP_EQUAL_SOURCE} local input = ... {source}");
        Self { chunk: sandbox.compile(source.as_bytes(), "@check").unwrap(), sandbox }
    }

    fn accepts(&self, input: &[u8]) -> bool {
        let result = self.sandbox.enter(|stack| {
            let chunk = stack.push_ref(self.chunk);
            stack.push_bytes(input);
            let result = stack.call(chunk);
            stack.get_value(result) == Value::Boolean(true)
        });
        result.unwrap_or_else(|error| panic!("{}", error.message.escape_ascii()))
    }
}
