//! Scripts and functions give the same bytes as in Redis, errors included.

mod generator;

use fastrand::Rng;

use crate::common::{Client, REDIS, Server, VALKEY};

/// One script a line.
const SCRIPTS: &str = include_str!("scripts.txt");

/// Sends each command to both servers, in both protocols.
fn compare<Word: AsRef<[u8]>>(commands: &[Vec<Word>]) {
    let mut differences = Vec::new();
    for protocol in [2, 3] {
        let servers = [Server::start_peer(REDIS, &[]), Server::start_kuai(&[])];
        let mut clients = servers.each_ref().map(Server::connect);
        for client in clients.iter_mut() {
            _ = client.run(&format!("HELLO {protocol}"));
        }
        for command in commands {
            let [expected, actual] = clients.each_mut().map(|client| client.call(command).unwrap());
            if expected != actual {
                let words = command.iter().map(|word| String::from_utf8_lossy(word.as_ref()));
                let words: Vec<_> =
                    words.map(|word| word.replace(generator::PRELUDE, "")).collect();
                differences.push(format!("{words:?}\n  expected {expected:?}\n  got {actual:?}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences[..differences.len().min(20)].join("\n"));
}

/// Commands whose words are separated by `|`.
fn compare_lines(lines: &[&str]) {
    compare(&lines.iter().map(|line| line.split('|').collect()).collect::<Vec<_>>());
}

#[test]
fn scripts_give_the_same_replies() {
    compare(&SCRIPTS.lines().map(|line| vec!["EVAL", line, "1", "k", "v"]).collect::<Vec<_>>());
}

/// Compares `count` scripts from `generate`. Each gets up to 12 arguments.
fn compare_generated(count: usize, generate: fn(&mut Rng) -> String) {
    let mut rng = Rng::with_seed(1);
    let commands = (0..count).map(|_| {
        let mut command = vec!["EVAL".into(), generate(&mut rng), "0".into()];
        command.extend((0..rng.usize(..=12)).map(|number| number.to_string()));
        command
    });
    compare(&commands.collect::<Vec<_>>());
}

#[test]
fn generated_library_calls_give_the_same_replies() {
    compare_generated(3000, generator::generate_library_call);
}

#[test]
fn generated_expressions_give_the_same_replies() {
    compare_generated(500, generator::generate_arithmetic);
}

#[test]
fn generated_tables_have_the_same_order_and_length() {
    compare_generated(1000, generator::generate_table_script);
}

#[test]
fn server_table_behaves_as_in_valkey() {
    let servers = [Server::start_peer(VALKEY, &[]), Server::start_kuai(&[])];
    let library =
        "#!lua name=l\nserver.register_function('f', function() return server.call('ping') end)";
    let fields = "return {server.SERVER_NAME, server.VALKEY_VERSION, server.VALKEY_VERSION_NUM}";
    let [expected, actual] = servers.each_ref().map(|server| {
        let mut client = server.connect();
        [
            ["FUNCTION", "LOAD", library],
            ["FCALL", "f", "0"],
            ["EVAL", fields, "0"],
            [
                "EVAL",
                "return {server.pcall('echo', 1), server.sha1hex(''), server.LOG_NOTICE}",
                "0",
            ],
        ]
        .map(|command| client.call(&command).unwrap())
    });
    assert_eq!(actual, expected);
}

#[test]
fn script_commands_and_shebangs() {
    compare_lines(&[
        "EVAL|#!lua|0",
        "EVAL|#!\n|0",
        "EVAL|#!lua \"a\n|0",
        "EVAL|#!LUA\n|0",
        "EVAL|#!lua x\n|0",
        "EVAL|#!lua flags=a,b\n|0",
        "EVAL|#!lua flags=no-writes,\n|0",
        "EVAL|#!lua flags=\n\nerror('x')|0",
        "EVAL|#!lua flags=no-writes\nreturn redis.call('set','a',1)|0",
        "EVAL_RO|#!lua\nreturn 1|0",
        "EVAL_RO|return redis.pcall('del','a')|0",
        "EVAL_RO|return redis.pcall('publish','a','b')|0",
        "EVAL|return 1|x",
        "EVAL|return 1|-1",
        "EVAL|return +|5",
        "EVALSHA|short|x",
        "EVALSHA|e0e1f9fabfc9d4800c877a703b823ac0578ff8db|x",
        "EVALSHA|e0e1f9fabfc9d4800c877a703b823ac0578ff8db|0",
        "SCRIPT|LOAD|return 1",
        "SCRIPT|LOAD|return +",
        "EVALSHA_RO|E0E1F9FABFC9D4800C877A703B823AC0578FF8DB|0",
        "SCRIPT|EXISTS|e0e1f9fabfc9d4800c877a703b823ac0578ff8db|other",
        "SCRIPT|FLUSH|x",
        "SCRIPT|FLUSH|SYNC|x",
        "SCRIPT|FLUSH|ASYNC",
        "SCRIPT|EXISTS|e0e1f9fabfc9d4800c877a703b823ac0578ff8db",
        "SCRIPT|KILL",
        "SCRIPT|DEBUG|x",
        "SCRIPT|DEBUG|NO",
    ]);
}

#[test]
fn function_commands() {
    compare_lines(&[
        "FUNCTION|LOAD|x",
        "FUNCTION|LOAD|x|y",
        "FUNCTION|LOAD|#!lua",
        "FUNCTION|LOAD|#!lua\n",
        "FUNCTION|LOAD|#!lua a\n",
        "FUNCTION|LOAD|#!lua name=a NAME=b\n",
        "FUNCTION|LOAD|#!x name=a-\n",
        "FUNCTION|LOAD|#!x name=a\n",
        "FUNCTION|LOAD|#!lua name=a\n",
        "FUNCTION|LOAD|#!lua name=a\n+",
        "FUNCTION|LOAD|#!lua name=a\nx=1",
        "FUNCTION|LOAD|#!lua name=a\nlocal s=string",
        "FUNCTION|LOAD|#!lua name=a\nredis.call('ping')",
        "FUNCTION|LOAD|#!lua name=a\nredis.register_function(1)",
        "FUNCTION|LOAD|#!lua name=a\nredis.register_function{1}",
        "FUNCTION|LOAD|#!lua name=a\nredis.register_function('Put',function(k,a) \
            return redis.call('set',k[1],a[1]) end)",
        "FUNCTION|LOAD|#!lua name=a\n+",
        "FUNCTION|LOAD|#!lua name=b\nredis.register_function('PUT',function() end)",
        "FUNCTION|LOAD|#!lua name=b\nredis.register_function{function_name='get',description='d',\
            flags={'allow-stale','no-writes'},callback=function(k) return redis.call('get',k[1]) end}",
        "FCALL|put|1|k|v",
        "FCALL|put|0",
        "FCALL|put|x",
        "FCALL|put|2|k",
        "FCALL|none|x",
        "FCALL_RO|put|1|k|v",
        "FCALL_RO|get|1|k",
        "FUNCTION|LIST|LIBRARYNAME|B|WITHCODE",
        "FUNCTION|LIST|LIBRARYNAME",
        "FUNCTION|LIST|x",
        "FUNCTION|STATS",
        "FUNCTION|LOAD|#!lua name=c\nredis.register_function('x',type) redis.register_function('X',type)",
        "FCALL|x|0",
        "FUNCTION|STATS",
        "FUNCTION|DELETE|c",
        "FUNCTION|LOAD|#!lua name=c\ngoto done ::done::",
        "FUNCTION|KILL",
        "FUNCTION|DELETE|A",
        "FUNCTION|DELETE|a",
        "FUNCTION|LIST",
        "FUNCTION|RESTORE|x",
        "FUNCTION|RESTORE|x|y",
        "FUNCTION|RESTORE|x|y|z",
        "FUNCTION|FLUSH|x",
        "FUNCTION|FLUSH|x|y",
        "FUNCTION|FLUSH",
        "FUNCTION|DUMP",
    ]);
}

#[test]
fn dumped_functions_move_both_ways() {
    let transfer = |from: &mut Client, to: &mut Client| {
        let payload = from.run("FUNCTION DUMP").body;
        assert_eq!(
            to.call(&[&b"FUNCTION"[..], b"RESTORE", &payload, b"FLUSH"]).unwrap().to_text(),
            "OK"
        );
        assert_eq!(to.run("FCALL seven 0").to_integer(), Some(7));
    };
    let servers = [Server::start_peer(REDIS, &[]), Server::start_kuai(&[])];
    let [mut redis, mut kuai] = servers.each_ref().map(Server::connect);
    let source = "#!lua name=l\nredis.register_function('seven', function() return 7 end)";
    redis.call(&["FUNCTION", "LOAD", &format!("{source}{}", " ".repeat(100))]).unwrap();
    transfer(&mut redis, &mut kuai);
    transfer(&mut kuai, &mut redis);
}

fn generate_json(rng: &mut Rng, depth: u32) -> String {
    const STRING_FRAGMENTS: &[&str] =
        &["a", "é", "/", "\\n", "\\\\", "\\u0001", "\\ud83d\\ude00", "\\\""];
    let text = |rng: &mut Rng| -> String {
        (0..rng.usize(..40))
            .map(|_| STRING_FRAGMENTS[rng.usize(..STRING_FRAGMENTS.len())])
            .collect()
    };
    match rng.u32(..if depth == 0 { 5 } else { 8 }) {
        0 => ["null", "true", "false", "-0.0"][rng.usize(..4)].into(),
        1 => (rng.i64(..) >> rng.u32(..64)).to_string(),
        2 => format!("{}e{}", rng.i64(..) >> rng.u32(..64), rng.i32(-25..20)),
        3 => format!("{}.{}", rng.i16(..), rng.u8(..)),
        4 => format!("\"{}\"", text(rng)),
        5 => {
            let members: Vec<_> = (0..rng.usize(..12))
                .map(|_| format!(" \"{}\" :{}", text(rng), generate_json(rng, depth - 1)))
                .collect();
            format!("{{{}}}", members.join(","))
        }
        _ => {
            let items: Vec<_> =
                (0..rng.usize(..20)).map(|_| generate_json(rng, depth - 1)).collect();
            format!("[{}]", items.join(", "))
        }
    }
}

#[test]
fn random_and_corrupt_documents_decode_and_encode_alike() {
    const SCRIPT: &[u8] = b"local value = cjson.decode(ARGV[1])
        cjson.encode_number_precision(tonumber(ARGV[2]))
        local packed = cmsgpack.pack(value)
        local cut_short = select(2, pcall(cmsgpack.unpack, packed:sub(1, -2)))
        local unpacked = select(2, pcall(cjson.encode, (cmsgpack.unpack(packed))))
        return {cjson.encode(value), packed, unpacked, cut_short}";
    let mut rng = Rng::with_seed(1);
    let commands = (0..3000).map(|round| {
        let mut document = generate_json(&mut rng, 2).into_bytes();
        if round % 3 == 0 {
            let at = rng.usize(..document.len());
            document[at] = *rng.choice(b"[]{}:,\"\\ux.e+-0 in").unwrap();
        }
        let precision = if round % 2 == 0 { 14 } else { rng.u8(1..=14) };
        vec![b"EVAL".into(), SCRIPT.into(), b"0".into(), document, precision.to_string().into()]
    });
    compare(&commands.collect::<Vec<Vec<Vec<u8>>>>());
}
