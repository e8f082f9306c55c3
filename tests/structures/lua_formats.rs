//! cjson, cmsgpack and struct: what they write reads back, and no input crashes them.

use fastrand::Rng;
use kuai::scripting::libraries::LIBRARIES;
use kuai::scripting::lua::{MAX_CHUNK_LEN, Sandbox, Value};

/// Lua that defines `random_value(depth)` and `same(one, other)`.
const VALUES: &str = "
    local random = math.random
    local function random_text()
        local bytes = {}
        for at = 1, random(0, 2 ^ random(0, 8)) do bytes[at] = random(0, 255) end
        return string.char(unpack(bytes))
    end
    local function random_value(depth)
        local kind = random(depth == 0 and 4 or 6)
        if kind == 1 then return random(2) == 1 end
        if kind == 2 then return (-2) ^ random(0, 45) + random(-1, 1) end
        if kind == 3 then return random(-1e6, 1e6) / 1000 end
        if kind == 4 then return random_text() end
        local container = {}
        for at = 1, random(0, 20) do
            container[kind == 5 and at or random_text()] = random_value(depth - 1)
        end
        return container
    end
    local function same(one, other)
        if type(one) ~= 'table' or type(other) ~= 'table' then return one == other end
        for key, value in pairs(one) do if not same(value, other[key]) then return false end end
        for key in pairs(other) do if one[key] == nil then return false end end
        return true
    end
";

/// Runs `property` on each input, which it sees as `input`. It must return true.
fn check_property(property: &str, inputs: impl Iterator<Item = Vec<u8>>) {
    let sandbox = Sandbox::new(LIBRARIES, 1);
    let source = format!("{VALUES} local input = ... {property}");
    let chunk = sandbox.compile(source.as_bytes(), "@property").unwrap();
    for input in inputs {
        let holds = sandbox.enter(|stack| {
            let chunk = stack.push_ref(chunk);
            stack.push_bytes(&input);
            let result = stack.call(chunk);
            stack.get_value(result) == Value::Boolean(true)
        });
        let holds = holds.map_err(|error| String::from_utf8_lossy(&error.message).into_owned());
        assert_eq!(holds, Ok(true), "on {}", input.escape_ascii());
    }
}

fn generate_seeds() -> impl Iterator<Item = Vec<u8>> {
    (0..500).map(|seed| seed.to_string().into())
}

fn generate_noise(alphabet: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = Rng::with_seed(1);
    (0..5000).map(move |_| (0..rng.usize(..12)).map(|_| *rng.choice(alphabet).unwrap()).collect())
}

#[test]
fn random_values_survive_both_formats() {
    check_property(
        "math.randomseed(input)
        local value = random_value(2)
        return same(value, cjson.decode(cjson.encode(value)))
            and same(value, cmsgpack.unpack(cmsgpack.pack(value)))",
        generate_seeds(),
    );
}

#[test]
fn equal_strings_stay_identical_through_collections() {
    check_property(
        "math.randomseed(input)
        local kept = {}
        for round = 1, 300 do
            local number = random(200)
            local text = ('x'):rep(number % 70) .. number
            if kept[number] and not rawequal(kept[number], text) then return false end
            kept[number] = random(3) == 1 and text or nil
            if random(10) == 1 then collectgarbage('step') end
        end
        return true",
        generate_seeds(),
    );
}

#[test]
fn long_string_ends_at_its_first_closing_bracket() {
    check_property(
        r#"local contents = (input .. ']]'):match('^(.-)%]%]')
        local source = ('--[[%s]] return %q, [[%s]] -- %s'):format(contents, input, contents, input)
        local quoted, long = assert(loadstring(source))()
        return quoted == input and long == contents"#,
        generate_noise(b"[[[]==-'\"\\"),
    );
}

#[test]
fn source_past_the_limit_is_rejected() {
    let result = Sandbox::new(LIBRARIES, 1).compile(&vec![0; MAX_CHUNK_LEN + 1], "@long");
    assert_eq!(result.err().unwrap(), b"the source is longer than the limit of 512 MiB");
}

#[test]
fn json_numbers_are_rounded_as_printf_rounds_them() {
    let mut rng = Rng::with_seed(1);
    let numbers = (0..3000).map(|_| format!("{}e{}", rng.i64(..) >> rng.u32(..64), rng.i8(-25..9)));
    check_property(
        "local number = cjson.decode(input)
        return number == tonumber(input) and cjson.encode(number) == ('%.14g'):format(number)",
        numbers.map(String::into_bytes),
    );
}

#[test]
fn packed_value_that_is_truncated_is_rejected() {
    check_property(
        "math.randomseed(input)
        local packed = cmsgpack.pack({random_value(2)}, nil):sub(1, -2)
        local _, cause = pcall(cmsgpack.unpack, packed:sub(1, random(1, #packed - 1)))
        return cause == 'Missing bytes in input.'",
        generate_seeds(),
    );
}

#[test]
fn any_json_is_read_or_rejected_with_a_cause() {
    check_property(
        "local is_read, value = pcall(cjson.decode, input)
        return is_read and value ~= nil or value:find('^Expected') ~= nil or value:find('UTF') ~= nil",
        generate_noise(b"[]{}\"\":,\\ud8019.e+-x infa\0"),
    );
}

#[test]
fn any_packed_bytes_are_read_or_rejected_with_a_cause() {
    let bytes: Vec<u8> = (0..4).chain(0x7f..=0xe1).collect();
    check_property(
        "local is_read, cause = pcall(cmsgpack.unpack, input)
        return is_read or cause:find(' in input.$') ~= nil or cause:find('table index is') ~= nil",
        generate_noise(&bytes),
    );
}

#[test]
fn record_has_the_size_of_its_format_and_reads_back() {
    check_property(
        "local values = {}
        for at = 1, 12 do values[at] = 7 end
        local is_packed, record = pcall(struct.pack, input, unpack(values))
        if not is_packed then return record:find('^bad argument') ~= nil or record:find('%d') ~= nil end
        local read = {struct.unpack(input, record)}
        for at = 1, #read - 1 do if read[at] ~= 7 then return false end end
        return #record == struct.size(input) and read[#read] == #record + 1",
        generate_noise(b"bBhHiIlLTfdx<>! 1234"),
    );
}
