use crate::session::{Session, check_transcript};

#[test]
fn lock_is_released_only_by_its_holder() {
    let release = r#"EVAL "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0" 1 lock"#;
    let mut session = Session::new(&[]);
    assert_eq!(session.run("SET lock mine NX PX 1000"), "OK");
    assert_eq!(session.run(&format!("{release} yours")), "0");
    assert_eq!(session.run(&format!("{release} mine")), "1");
    assert_eq!(session.run("GET lock"), "nil");
}

#[test]
fn values_convert_by_the_protocols_of_script_and_client() {
    check_transcript(
        r#"
        > EVAL "return {1.9, 'a', true, false, {ok='FINE'}, {err='BAD news'}, nil, 'unseen'}" 0
        [1, "a", 1, nil, FINE, (error) BAD news]
        > EVAL "return {redis.call('get', 'none') == false, redis.call('echo', 2^53)}" 0
        [1, "9007199254740992"]
        > EVAL "return {{double=1.5}, {map={a=1}}, {set={b=true}}}" 0
        ["1.5", ["a", 1], ["b"]]
        > HELLO 3
        ...
        > EVAL "redis.setresp(3) return {false, {double=1.5}, {map={a=1}}, {set={b=true}}}" 0
        [false, 1.5d, {"a": 1}, ~["b"]]
        > EVAL "return false" 0
        nil
        "#,
    );
}

#[test]
fn error_names_its_line_and_is_counted_once() {
    let mut session = Session::new(&[]);
    session.run_transcript(
        r#"
        > EVAL "local key = 'n'\nreturn redis.call('incrby', key, 'x')" 0
        (error) ERR value is not an integer or out of range script: ..., on @user_script:2.
        > EVAL "return select(2, pcall(redis.call, 'multi'))" 0
        "ERR This Redis command is not allowed from script"
        > EVAL "return +" 0
        (error) ERR Error compiling script (new function): user_script:1: unexpected symbol near '+'
        "#,
    );
    assert_eq!(session.state.stats.error_replies, 3);
}

#[test]
fn script_is_propagated_as_one_transaction_of_its_effects() {
    let mut session = Session::new(&[]);
    session.take_propagated();
    session.run(r#"EVAL "return redis.call('get', 'a')" 0"#);
    assert_eq!(session.take_propagated(), "");
    session.run(
        r#"EVAL "redis.call('set', 'a', 1) redis.set_repl(redis.REPL_AOF) redis.call('set', 'b', 2)
            redis.set_repl(redis.REPL_ALL) redis.call('select', 1) redis.call('set', 'c', 3)
            redis.set_repl(redis.REPL_NONE) error('late')" 0"#,
    );
    assert_eq!(session.take_propagated(), "MULTI\nSELECT 0\nset a 1\nSELECT 1\nset c 3\nEXEC");
    session.run("SET d 4");
    assert_eq!(session.take_propagated(), "SELECT 0\nSET d 4");
}

#[test]
fn read_only_scripts_cannot_write() {
    check_transcript(
        r##"
        > EVAL_RO "return redis.call('set', 'a', 1)" 0
        (error) ERR Write commands are not allowed from read-only scripts. ...
        > EVAL "#!lua flags=no-writes\nreturn redis.call('set', 'a', 1)" 0
        (error) ERR Write commands are not allowed from read-only scripts. ...
        > EVAL_RO "#!lua\nreturn 1" 0
        (error) ERR Can not execute a script with write flag using *_ro command.
        > GET a
        nil
        "##,
    );
}

#[test]
fn a_script_sees_no_change_that_an_earlier_one_made_to_keys_or_argv() {
    let describe = "local pairs_seen = {} \
        for key, value in pairs(ARGV) do table.insert(pairs_seen, key .. '=' .. value) end \
        return table.concat(pairs_seen, ',') .. ';' .. #ARGV .. ';' .. tostring(ARGV.missing)";
    let changes = [
        "",
        "ARGV[4] = 'extra'",
        "ARGV[9] = 'extra'",
        "ARGV.name = 'extra'",
        "ARGV.first = 1 ARGV.second = 2 ARGV.first = nil",
        "table.remove(ARGV, 1)",
        "setmetatable(ARGV, {__index = function() return 'found' end})",
    ];
    let mut session = Session::new(&[]);
    for change in changes {
        session.run(&format!(r#"EVAL "{change}" 0 a b c"#));
        let reply = session.run(&format!(r#"EVAL "{describe}" 0 x y z"#));
        assert_eq!(reply, r#""1=x,2=y,3=z;3;nil""#, "after {change:?}");
    }
}

#[test]
fn every_script_flag_is_accepted() {
    check_transcript(
        r##"
        > EVAL "#!lua flags=no-writes,allow-oom,allow-stale,no-cluster,allow-cross-slot-keys\nreturn 1" 0
        1
        "##,
    );
}

#[test]
fn eval_keeps_its_latest_scripts_and_script_load_keeps_all() {
    let mut session = Session::new(&[]);
    let digests = ["return 'loaded'", "return 0", "return 1"]
        .map(|source| session.send(1, &["EVAL", "return redis.sha1hex(ARGV[1])", "0", source]));
    session.run("SCRIPT LOAD \"return 'loaded'\"");
    for number in 0..600 {
        session.send(1, &["EVAL", &format!("return {number}"), "0"]);
        session.send(1, &["EVAL", "return 0", "0"]);
    }
    let exists = format!("SCRIPT EXISTS {}", digests.join(" "));
    assert_eq!(session.run(&exists), "[1, 1, 0]");
    assert_eq!(session.run(&format!("EVALSHA {} 0", digests[0].to_uppercase())), "\"loaded\"");
    session.run("SCRIPT FLUSH");
    assert_eq!(session.run(&exists), "[0, 0, 0]");
}

/// Each script must fail with `cause`, and leave the interpreter working.
#[track_caller]
fn assert_all_fail(cause: &str, scripts: &[&str]) {
    let mut session = Session::new(&[]);
    for script in scripts {
        let reply = session.send(1, &["EVAL", script, "0"]);
        assert!(reply.contains("(error)") && reply.contains(cause), "{script}: {reply}");
        assert_eq!(session.run("EVAL \"return redis.call('ping')\" 0"), "PONG");
    }
}

#[test]
fn nothing_outside_the_sandbox_can_be_reached() {
    let names =
        "io debug package require module dofile loadfile getfenv setfenv newproxy create_proxy";
    for name in names.split(' ') {
        assert_all_fail("nonexistent global variable", &[&format!("return {name}")]);
    }
    assert_all_fail("a nil value", &["os.execute()", "loadstring(string.dump(function() end))()"]);
    assert_all_fail(
        "unexpected symbol near 'char(27)'",
        &[
            "\x1bLuaQ",
            "assert(loadstring(string.dump(function() end)))",
            "local code = string.dump(function() end)
            assert(load(function() local piece = code code = nil return piece end))",
        ],
    );
}

#[test]
fn no_script_can_change_what_the_next_one_sees() {
    assert_all_fail(
        "Attempt to modify a readonly table",
        &[
            "x = 1",
            "string.rep = nil",
            "rawset(_G, 'x', 1)",
            "rawget(_G, 'redis').call = nil",
            "table.insert(math, 1)",
            "setmetatable(cjson, nil)",
            "getmetatable('').__index.rep = nil",
            "select(2, pairs(redis)).call = nil",
            "loadstring('x = 1')()",
            "coroutine.wrap(function() loadstring('x = 1')() end)()",
            "getmetatable(_G).__index = nil",
            "getmetatable('').__index = {}",
            "server.call = nil",
            "table.foreach(_G, function(_, value) if type(value) == 'table' then value.x = 1 end end)",
        ],
    );
}

/// Each script must return its expected reply.
#[track_caller]
fn assert_replies(cases: &[(&str, &str)]) {
    let mut session = Session::new(&[]);
    for (script, expected) in cases {
        assert_eq!(session.send(1, &["EVAL", script, "0"]), *expected, "{script}");
    }
}

#[test]
fn language_is_lua_5_1() {
    assert_replies(&[
        ("return #{1, nil, 3}", "3"),
        ("return (function(...) return select('#', unpack({...})) end)(1, nil, 3)", "3"),
        ("return string.sub('abcdef', 2, 2^31)", r#""bcdef""#),
        ("local function f(...) return unpack(arg) end return f(1)", "1"),
        ("return {('a'):find('%g') == nil, #('%q'):format('\\0\\1')}", "[1, 7]"),
        (
            "return loadstring('local n = 0 local function f() n = n + 1 end ' .. ('f() '):rep(8000) .. 'return n')()",
            "8000",
        ),
        ("--[[ a --[[ b ]] return [[c[[]=]] .. '[[[[]]'", r#""c[[]=[[[[]]""#),
        ("for i = 1, 2, 0 do return 'entered' end return 0", "0"),
        (
            "return {bit.tohex(-2, -4), bit.arshift(-16, 2), bit.bxor(2^32 + 5, 1)}",
            r#"["FFFE", -4, 4]"#,
        ),
        ("return {server.call('ping'), server.SERVER_NAME}", r#"[PONG, "valkey"]"#),
    ]);
}

/// The expected orders are those of Redis 8.8.
#[test]
fn keys_of_any_length_have_the_order_that_redis_gives_them() {
    let list_keys = |prefix: &str| {
        format!(
            "local t, order = {{}}, {{}}
            for i = 1, 9 do t['{prefix}' .. i .. 'x'] = i end
            for _, i in pairs(t) do order[#order + 1] = i end
            return table.concat(order) .. ' ' .. cjson.encode(t):gsub('%b\"\"', ''):gsub('%D', '')"
        )
    };
    assert_replies(&[
        (&list_keys("field"), r#""846217935 846217935""#),
        (&list_keys("550e8400-e29b-41d4-a716-4466554400"), r#""352198746 352198746""#),
    ]);
}

#[test]
fn unpack_rejects_a_range_whose_length_overflows() {
    assert_all_fail(
        "too many results to unpack",
        &["unpack({}, 0, 2^31 - 1)", "unpack({}, -2^31, 2^31 - 1)", "unpack({}, -2^31, 0)"],
    );
}

/// Unguarded, the parser reads the chunk's name after a collection has freed it.
#[test]
fn name_of_a_chunk_survives_its_compilation() {
    // With these settings each allocation is followed by a full collection. A string of the
    // name's length would then reuse its memory.
    let setup = "collectgarbage('setpause', 0) collectgarbage('setstepmul', 0) collectgarbage()
        local source = 'local first, second = 1, [[12345]] error(first)'";
    let reader = "local is_done local function read()
        collectgarbage() local reused = ('y'):rep(7)
        if not is_done then is_done = true return source end
    end";
    assert_replies(&[
        (&format!("{setup} {reader} return select(2, pcall(load(read)))"), r#""(load):1: 1""#),
        (
            &format!("{setup} return select(2, pcall(loadstring(source, '=name\\0rest')))"),
            r#""name:1: 1""#,
        ),
    ]);
}

#[test]
fn collector_settings_end_with_the_script() {
    assert_replies(&[
        (
            "collectgarbage('stop') collectgarbage('setpause', 9) return collectgarbage('setpause', 9)",
            "9",
        ),
        ("for i = 1, 1e5 do local garbage = {} end return collectgarbage('count') < 2000", "1"),
        ("return collectgarbage('setpause', 200)", "200"),
    ]);
}

#[test]
fn hostile_arguments_to_the_libraries_are_errors() {
    assert_all_fail(
        "pattern too complex",
        &[
            "local n = 1e5 string.find(('a'):rep(n), ('a?'):rep(n))",
            "string.match('', ('a*'):rep(1e5))",
            "string.gsub('', ('a-'):rep(1e5), '')",
            "string.gfind('', ('a*'):rep(1e5))()",
            "string.match('', ('%%*[%]]*[]]*[^]]*'):rep(1500))",
            "string.match('', '%b[[' .. ('a*'):rep(1e5) .. ']')",
            "string.match('', ('--'):rep(1e5))",
        ],
    );
    assert_all_fail("integral size overflow", &["struct.pack('c2147483648', '')"]);
    assert_all_fail(
        "data string too short",
        &["struct.unpack('bc0', '\\255')", "struct.unpack('b', 'a', -1)"],
    );
    assert_replies(&[
        ("return bit.tohex(65535, -2^31)", r#""0000FFFF""#),
        ("return string.find('', ('a*'):rep(5000))", "1"),
        ("return #cmsgpack.pack(unpack({}, 1, 7990))", "7990"),
    ]);
}

#[test]
fn unbounded_recursion_is_an_error() {
    let check = || {
        assert_all_fail(
            "stack overflow",
            &[
                "local function f() return 1 + f() end f()",
                "local function f() return (('a'):gsub('a', f)) end f()",
                "local function f() table.sort({1, 2}, f) end f()",
                "local function f() coroutine.wrap(f)() end f()",
                "cmsgpack.unpack(('\\145'):rep(1e5))",
                "cmsgpack.unpack(('\\1'):rep(1e4))",
                "struct.unpack(('b'):rep(1e4), ('\\1'):rep(1e4))",
                "local json = cjson.new() json.decode_max_depth(1e9) json.decode(('['):rep(1e5))",
                "local json, t = cjson.new(), {} t.t = t json.encode_max_depth(1e9) json.encode(t)",
            ],
        );
        assert_all_fail("too many syntax levels", &["assert(loadstring('x=' .. ('{'):rep(1e4)))"]);
        assert_all_fail("reached lua stack limit", &["local t = {} t[1], t[2] = t, t return t"]);
    };
    // The server runs on the main thread, whose stack is larger than a test's.
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn literal_characters_are_not_counted_as_quantifiers() {
    let mut session = Session::new(&[]);
    for item in ["a%-", "a[+-]", "a[]-]", "a[%]-]", "a[^*]", "[a-z]%p"] {
        let script = format!("return #string.match(('a-'):rep(6000), ('{item}'):rep(6000))");
        assert_eq!(session.send(1, &["EVAL", &script, "0"]), "12000", "{item}");
    }
}

#[test]
fn unseeded_random_numbers_continue_from_script_to_script() {
    let mut session = Session::new(&[]);
    let request = ["EVAL", "return {math.random(1e9), math.random(1e9)}", "0"];
    assert_ne!(session.send(1, &request), session.send(1, &request));
}

#[test]
fn garbage_is_collected_before_it_reaches_the_memory_limit() {
    // Marking the small tables takes more steps than the 1.2 GB of large ones trigger.
    let script = "local live = {} for i = 1, 5e5 do live[i] = {} end collectgarbage()
        local function allocate(...) for i = 1, 11000 do local garbage = {...} end end
        allocate(unpack(live, 1, 7000))
        local result = {#live} result[2] = collectgarbage('setstepmul', 200) return result";
    assert_eq!(Session::new(&[]).send(1, &["EVAL", script, "0"]), "[500000, 200]");
}

#[test]
fn memory_is_limited_and_freed() {
    // One concatenation of 150 strings of 8 MiB is rejected before anything is copied.
    let script =
        format!("local s = 'x' for i = 1, 23 do s = s .. s end return s{}", " .. s".repeat(149));
    assert_all_fail("not enough memory", &[&script]);
    let mut session = Session::new(&[]);
    let reply =
        session.send(1, &["EVAL", "local t = {} for i = 1, 2^21 do t[i] = i end return #t", "0"]);
    assert_eq!(reply, "2097152");
    let scripts = &kuai::scripting::Scripting::from_state(&mut session.state).scripts;
    assert!(scripts.interpreter.memory_usage() < 1 << 20);
}

#[test]
fn error_in_a_native_function_leaks_nothing() {
    let mut session = Session::new(&["--slowlog-log-slower-than", "-1"]);
    let script = r#"local text = ('x'):rep(1000)
        for i = 1, 100 do
            assert(not pcall(cjson.encode, {text, type}))
            assert(not pcall(cjson.decode, '["\\n' .. text .. '",]'))
            assert(not pcall(struct.pack, 'si', text, 'x'))
            assert(not pcall(cjson.encode_keep_buffer, text))
            assert(not pcall(redis.call, 'mset', 1, 2, 3, 4, 5, 6, 7, 8, 9, {}))
            assert(not pcall(redis.call, 'incrby', 'key', text))
            assert(not pcall(redis.acl_check_cmd, text))
            assert(not pcall(redis.setresp))
        end"#;
    let mut measure_after_run = || {
        assert_eq!(session.send(1, &["EVAL", script, "0"]), "nil");
        kuai::os::heap::used_bytes()
    };
    measure_after_run();
    let before = measure_after_run();
    assert!(measure_after_run() < before + 100);
}

#[test]
fn functions_are_loaded_whole_or_not_at_all() {
    check_transcript(
        r##"
        > FUNCTION LOAD "#!lua name=shop\nredis.register_function('Buy', function(keys, args) return redis.call('incrby', keys[1], args[1]) end)"
        "shop"
        > FCALL buy 1 sold 3
        3
        > FUNCTION LOAD REPLACE "#!lua name=shop\nredis.register_function('sell', function() end) redis.call('ping')"
        (error) ERR Error registering functions: ...nonexistent global variable 'call'
        > FUNCTION LOAD "#!lua name=other\nredis.register_function('BUY', function() end)"
        (error) ERR Function BUY already exists
        > FUNCTION LIST
        [["library_name", "shop", "engine", "LUA", "functions", [["name", "Buy", "description", nil, "flags", []]]]]
        > FCALL_RO buy 1 sold 3
        (error) ERR Can not execute a script with write flag using *_ro command.
        > FUNCTION DELETE shop
        OK
        > FCALL buy 1 sold 3
        (error) ERR Function not found
        "##,
    );
}
