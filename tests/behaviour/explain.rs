//! EXPLAIN against the structures that it describes, and DEBUG REHASH.

use kuai::structures::dict::{Key, hash};
use kuai::text::encode_hex;
use kuai::values::{Hash, Set};

use crate::session::{Session, check_transcript};

/// The value of `field` on each line that starts with `word`.
fn get_field_values(reply: &str, word: &str, field: &str) -> Vec<String> {
    let lines = reply[1..reply.len() - 1].split(", ");
    let pairs = lines.filter_map(|line| line.strip_prefix(word)?.strip_prefix(' '));
    let values = pairs.flat_map(|pairs| pairs.split(' ').filter_map(|pair| pair.split_once('=')));
    values.filter(|(name, _)| *name == field).map(|(_, value)| value.into()).collect()
}

fn fill(session: &mut Session, command: &str, count: usize, element: fn(usize) -> String) {
    let elements: Vec<_> = (0..count).map(element).collect();
    assert_eq!(session.run(&format!("{command} {}", elements.join(" "))), count.to_string());
}

#[test]
fn key_position_matches_its_hash_throughout_a_rehash() {
    let mut session = Session::new(&[]);
    session.run_transcript("> DEBUG POPULATE 64\nOK\n> DEBUG REHASH HOLD\nOK\n> SET one more\nOK");
    for moved in 0..8 {
        let dict = session.run("EXPLAIN DICT");
        let tags = get_field_values(&dict, "bucket", "tags");
        assert_eq!((tags.len(), tags.concat().len()), (8 + 16, 65 * 2));
        for name in (0..64).map(|number| format!("key:{number}")) {
            let (reply, hash) =
                (session.run(&format!("EXPLAIN KEY {name}")), hash(name.as_bytes()));
            let [table, bucket, slot] = ["table", "bucket", "slot"]
                .map(|field| get_field_values(&reply, "key", field)[0].parse::<usize>().unwrap());
            assert_eq!(table, usize::from(hash % 8 < moved));
            assert_eq!(bucket as u64, hash % (8 << table));
            assert_eq!(
                tags[table * 8 + bucket][slot * 2..][..2],
                encode_hex(&[((hash >> 56) as u8).max(1)])
            );
        }
        session.advance_time(200);
        assert_eq!(session.run("DEBUG REHASH STEP"), (7 - moved).to_string());
        session.keys.key_store().check_invariants();
    }
}

#[test]
fn ziplist_and_an_intset_are_shown_byte_for_byte() {
    let mut session = Session::new(&[]);
    session.run_transcript("> HSET h name ann age 30 debt -70000\n3\n> SADD s 1 -5 70000\n3");
    let reply = session.run("EXPLAIN KEY h");
    let [heads, texts, trailers] =
        ["head", "text", "trailer"].map(|it| get_field_values(&reply, "item", it));
    let entries: String =
        (0..6).map(|at| [&*heads[at], &texts[at], &trailers[at]].concat()).collect();
    let [header, end] =
        ["header", "end"].map(|it| get_field_values(&reply, "ziplist", it).concat());
    let Ok(Some(Hash::Listpack(pairs))) = session.keys.get(&Key::new(b"h")) else { panic!() };
    assert_eq!(header + &entries + &end, encode_hex(pairs.list().as_bytes()));

    let reply = session.run("EXPLAIN KEY s");
    let shown =
        [get_field_values(&reply, "intset", "header"), get_field_values(&reply, "item", "cell")]
            .concat();
    let Ok(Some(Set::Intset(set))) = session.keys.get(&Key::new(b"s")) else { panic!() };
    assert_eq!(shown.concat(), encode_hex(set.as_bytes()));
}

#[test]
fn skiplist_search_path_ends_at_the_member_and_spans_sum_to_its_rank() {
    let mut session = Session::new(&[]);
    fill(&mut session, "ZADD z", 5000, |number| format!("{} m{number}", number * 7919 % 1000));
    for member in (0..5000).step_by(333).map(|number| format!("m{number}")) {
        let reply = session.run(&format!("EXPLAIN KEY z {member}"));
        assert_eq!(
            get_field_values(&reply, "found", "rank"),
            [session.run(&format!("ZRANK z {member}"))]
        );
        assert_eq!(get_field_values(&reply, "run", "level"), ["2", "1", "0"]);
        let links = get_field_values(&reply, "item", "down");
        assert!(
            get_field_values(&reply, "run", "node")[1..].iter().all(|node| links.contains(node))
        );
        assert!(get_field_values(&reply, "item", "member").contains(&format!("\"{member}\"")));
    }
    assert!(get_field_values(&session.run("EXPLAIN KEY z absent"), "found", "rank").is_empty());
}

#[test]
fn large_set_shows_the_bucket_of_the_named_member() {
    let mut session = Session::new(&[]);
    fill(&mut session, "SADD s", 1000, |number| format!("m{number}"));
    // Lookups finish any rehash, so that one table is shown.
    (0..200).for_each(|_| session.run_transcript("> SISMEMBER s m0\n1"));
    for member in (0..1000).step_by(99).map(|number| format!("m{number}")) {
        let reply = session.run(&format!("EXPLAIN KEY s {member}"));
        let [bucket, slot] =
            ["bucket", "slot"].map(|it| get_field_values(&reply, "member", it).concat());
        let shown = get_field_values(&reply, "bucket", "index")
            .iter()
            .position(|it| *it == bucket)
            .unwrap();
        let tags = &get_field_values(&reply, "bucket", "tags")[shown];
        let tag = encode_hex(&[(hash(member.as_bytes()) >> 56) as u8]);
        assert_eq!(tags[slot.parse::<usize>().unwrap() * 2..][..2], tag);
    }
}

#[test]
fn loop_counts_the_commands_since_the_last_reset() {
    let mut session = Session::new(&[]);
    session.run_transcript("> PING\nPONG\n> CONFIG RESETSTAT\nOK");
    let commands = |session: &mut Session| -> u64 {
        get_field_values(&session.run("EXPLAIN LOOP"), "counts", "commands")[0].parse().unwrap()
    };
    assert_eq!(commands(&mut session), 1);
    session.run_transcript("> PING\nPONG\n> PING\nPONG");
    assert_eq!(commands(&mut session), 4);
}

#[test]
fn reply_is_short_however_large_the_value() {
    let mut session = Session::new(&["--list-max-listpack-size", "2"]);
    fill(&mut session, "RPUSH list", 3000, |number| format!("{number:x>200}"));
    fill(&mut session, "SADD set", 3000, |number| format!("{number:x>200}"));
    fill(&mut session, "SADD integers", 500, |number| number.to_string());
    fill(&mut session, "HSET hash", 500, |number| format!("{number:x>60} {number:x>60}"));
    fill(&mut session, "ZADD zset", 3000, |number| format!("0 {number:x>200}"));
    session.run_transcript("> SETRANGE string 1000000 x\n1000001\n> XADD stream 1-1 a b\n\"1-1\"");
    for key in ["list", "set", "integers", "hash", "zset", "string", "stream"] {
        let reply = session.run(&format!("EXPLAIN KEY {key} {}", "y".repeat(9000)));
        assert!(reply.contains(", entry bytes=") && reply.len() < 8000, "{reply}");
    }
}

#[test]
fn explain_does_not_touch_the_key_and_escapes_bytes() {
    check_transcript(
        r#"
        > SET "a\r\nb" 1 PX 9000
        OK
        +5000ms
        > EXPLAIN KEY "a\r\nb"
        [key name="a\r\nb" hash=... key=610d0a62 deadline=... value=0100]
        > OBJECT IDLETIME "a\r\nb"
        5
        +5000ms
        > EXPLAIN KEY "a\r\nb"
        [key name="a\r\nb" hash=... slot=none]
        > EXPLAIN KEY a b c
        (error) ERR wrong number of arguments for 'explain|key' command
        "#,
    );
}

#[test]
fn user_can_explain_only_the_keys_that_they_can_read() {
    check_transcript(
        "
        > ACL SETUSER ann on nopass %R~mine %W~inbox +explain
        OK
        > AUTH ann any
        OK
        > EXPLAIN KEY mine
        [key name=...]
        > EXPLAIN KEY inbox
        (error) NOPERM ...
        ",
    );
}

#[test]
fn paused_rehash_resumes_before_the_table_is_overloaded() {
    check_transcript(
        "
        > DEBUG REHASH HOLD
        OK
        > DEBUG POPULATE 2000
        OK
        > EXPLAIN DICT
        [dict items=2000 ... table number=0 buckets=64 ...]
        > DEBUG REHASH STEP 9223372036854775807
        0
        > DEBUG REHASH STEP -1
        (error) ERR ...
        > DEBUG REHASH BACKWARDS
        (error) ERR unknown subcommand ...
        ",
    );
}
