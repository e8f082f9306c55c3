//! Seeded generators of scripts, for the cases where Lua implementations differ.

use fastrand::Rng;

/// Defines `show(...)`, which gives the type and text of each value, and tables in `pairs` order.
/// It hides addresses, and the sign of a NaN, which depends on the C compiler and library.
pub const PRELUDE: &str = "local function show(...)
    local parts = {}
    for index = 1, select('#', ...) do
        local value = select(index, ...)
        if type(value) == 'table' then
            local pairs_text = {}
            for key, item in pairs(value) do pairs_text[#pairs_text + 1] = show(key, item) end
            parts[index] = '{' .. table.concat(pairs_text, ';') .. '}#' .. #value
        elseif type(value) == 'function' then
            parts[index] = 'function'
        else
            local text = tostring(value):gsub('%-nan', 'nan'):gsub('^table: .*', 'address')
            parts[index] = type(value) .. ':' .. text
        end
    end
    return table.concat(parts, ',')
end\n";

const NUMBERS: &str = "0 1 2 3 7 -1 -2 -7 31 32 255 0.5 -1.5 2.5 1e-7 1e15 123456789012345678 1/3 \
    2^31 2^31-1 -2^31 2^32 2^32+3 2^53 -2^53 2^63 1/0 -1/0";

const STRINGS: &str =
    r"'' 'a' 'abcdef' 'a,b,,c' '12' '0x1F' '1e2' '0b11' '\32\0497\32' 'a\0b' '\200\t' 'Aa1_(x)'";

const OTHER_VALUES: &str = "nil true false {} {1,2,3} {1,nil,3} {3,1,2} {'b','a'} {a=1,b=2}";

const PATTERNS: &str = "'%a+' '%g' '(.)(.)' '[^,]*' '^a' '%d' '()' '%b()' '%f[%w]%w+' '%z' '.-' '%' '[a' '(' '%1' 'a?'";

const FORMATS: &str = "'%d' '%5d' '%x' '%g' '%.3f' '%e' '%q' '%s' '%5.2s' '%c' '%i' '%u' '%o' '%a' '%-8s|' '%%' '%.14g' '%100d'";

const RECORD_FORMATS: &str = "'b' '>I2' '<i3' 'i' 'l' '>d' 'f' 's' 'c2' 'bc0' '!4bi' 'xB' 'hH'";

/// Each function, and a letter for the kind of each argument. `string.rep` gets small counts, and
/// `table.insert` small positions, since others would take minutes.
const FUNCTIONS: &str = "string.sub:snn string.byte:snn string.char:ii string.rep:sis string.len:s \
    string.upper:s string.reverse:s string.find:spn string.match:spn string.gsub:spsi \
    string.format:fv string.format:fn string.format:fs tonumber:s tonumber:si tostring:v select:ivv \
    unpack:tii unpack:tnn next:t rawget:tv rawequal:vv type:v getmetatable:t table.concat:tsii \
    table.insert:tiv table.remove:ti table.maxn:t table.getn:t table.sort:t math.floor:n math.fmod:nn \
    math.modf:n math.max:nnn math.log:nn math.frexp:n math.ldexp:ni math.sqrt:n bit.tobit:n \
    bit.bnot:n bit.bswap:n bit.band:nnn bit.bor:nn bit.bxor:nnn bit.lshift:nn bit.rshift:nn \
    bit.arshift:nn bit.rol:nn bit.ror:nn bit.tohex:nn cjson.encode:v cjson.decode:s cmsgpack.pack:vv \
    cmsgpack.unpack:s struct.pack:rii struct.unpack:rsi struct.size:r redis.sha1hex:v \
    redis.status_reply:s redis.error_reply:s loadstring:s assert:vs error:v";

fn choose(rng: &mut Rng, words: &'static str) -> &'static str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn generate_argument(rng: &mut Rng, kind: char) -> String {
    match kind {
        'i' => rng.i32(-3..20).to_string(),
        _ if rng.u8(..12) == 0 => choose(rng, OTHER_VALUES).into(),
        'n' => choose(rng, NUMBERS).into(),
        's' => choose(rng, STRINGS).into(),
        'p' => choose(rng, PATTERNS).into(),
        'f' => choose(rng, FORMATS).into(),
        'r' => choose(rng, RECORD_FORMATS).into(),
        't' => choose(rng, OTHER_VALUES).into(),
        _ => {
            let words = rng.choice([NUMBERS, STRINGS, OTHER_VALUES]).unwrap();
            choose(rng, words).into()
        }
    }
}

/// Calls a library function with boundary values, and sometimes with missing or mistyped ones.
pub fn generate_library_call(rng: &mut Rng) -> String {
    let (function, kinds) = choose(rng, FUNCTIONS).split_once(':').unwrap();
    let count = if rng.u8(..4) == 0 { rng.usize(..=kinds.len()) } else { kinds.len() };
    let arguments: Vec<_> =
        kinds.chars().take(count).map(|kind| generate_argument(rng, kind)).collect();
    format!("{PRELUDE}return show({function}({}))", arguments.join(", "))
}

fn generate_expression(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        let kind = if rng.u8(..6) == 0 { 's' } else { 'n' };
        return format!("({})", generate_argument(rng, kind));
    }
    let operator = choose(rng, "+ - * / % % ^ .. == < and or");
    let left = generate_expression(rng, depth - 1);
    let right_depth = rng.u32(..depth);
    format!("({left} {operator} {})", generate_expression(rng, right_depth))
}

pub fn generate_arithmetic(rng: &mut Rng) -> String {
    let depth = rng.u32(1..3);
    format!("{PRELUDE}return show({})", generate_expression(rng, depth))
}

/// Returns a field name. Half have 32 bytes or more, of which unpatched Lua hashes only a sample.
pub fn generate_field_name(rng: &mut Rng) -> String {
    let len = if rng.bool() { rng.usize(1..8) } else { rng.usize(32..100) };
    (0..len).map(|_| rng.alphanumeric()).collect()
}

/// Gets a table from each kind of source, adds and removes keys, and shows its order and length.
pub fn generate_table_script(rng: &mut Rng) -> String {
    let len = rng.usize(1..20);
    let names: Vec<_> = (0..len).map(|_| generate_field_name(rng)).collect();
    let join = |format_name: fn(&String) -> String| {
        names.iter().map(format_name).collect::<Vec<_>>().join(",")
    };
    let list = join(|name| format!("'{name}'"));
    let record = join(|name| format!("['{name}']=1"));
    let fields = join(|name| format!("'{name}',1"));
    let source = match rng.u8(..12) {
        0 => format!("t = {{{list}}}"),
        1 => format!("t = {{{record}}}"),
        2 => format!("t = (function(...) return arg end)({list})"),
        3 => format!("t = cjson.decode(cjson.encode({{{list}}}))"),
        4 => format!("t = cjson.decode(cjson.encode({{{record}}}))"),
        5 => format!("t = cmsgpack.unpack(cmsgpack.pack({{{list}}}))"),
        6 => format!("t = cmsgpack.unpack(cmsgpack.pack({{{record}}}))"),
        7 => format!("redis.call('rpush', 't', {list}) t = redis.call('lrange', 't', 0, -1)"),
        8 => format!(
            "redis.setresp(3) redis.call('hset', 't', {}) t = redis.call('hgetall', 't').map",
            fields
                .split(',')
                .map(|word| format!("tostring({word}):sub(1, 60)"))
                .collect::<Vec<_>>()
                .join(",")
        ),
        9 => format!(
            "redis.setresp(3) redis.call('hset', 't', '{}', 1) t = redis.call('hmget', 't', {list})",
            names[len / 2]
        ),
        10 => format!(
            "t = {}",
            choose(rng, "redis.pcall('incr') redis.pcall('incrby','t','x') redis.call('ping')")
        ),
        _ => "t = ARGV".into(),
    };
    let mut script = format!("{PRELUDE}local t redis.call('del', 't') {source}\n");
    for _ in 0..rng.usize(..8) {
        let key = match rng.u8(..5) {
            0 => format!("'{}'", generate_field_name(rng)),
            1 => format!("'{}'", names[rng.usize(..len)]),
            _ => rng.usize(1..len + 4).to_string(),
        };
        script += &format!("t[{key}] = {}\n", choose(rng, "nil nil 7"));
    }
    script
        + "return {show(t), show(unpack(t)), show(pcall(cjson.encode, t)), cmsgpack.pack(t), {map = t}}"
}
