//! The AOF reader and manifest: what counts as a truncated tail, and what as corruption.

use kuai::persistence::Input;
use kuai::persistence::aof::{AofReader, FileEnd, Manifest};

pub fn encode_record(words: &[&str]) -> String {
    let bulks = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len()));
    format!("*{}\r\n{}", words.len(), bulks.collect::<String>())
}

pub fn encode_set(key: &str) -> String {
    encode_record(&["SET", key, "value"])
}

pub fn encode_transaction(keys: &[&str]) -> String {
    encode_record(&["MULTI"])
        + &keys.iter().map(|key| encode_set(key)).collect::<String>()
        + &encode_record(&["EXEC"])
}

/// Returns the keys that were read, and how the file ended.
pub fn read_aof(aof: &[u8]) -> (String, FileEnd) {
    let mut reader = AofReader::new(Input::new(aof, aof.len() as u64));
    let mut keys = String::new();
    loop {
        if let Some(ending) = reader.advance(|name| name == b"SET").unwrap() {
            return (keys, ending);
        }
        for (_, mut words) in reader.commands() {
            keys += &String::from_utf8_lossy(words.nth(1).unwrap_or_default());
        }
    }
}

#[test]
fn aof_truncated_at_any_byte_recovers_to_its_last_complete_unit() {
    let units = [
        (encode_set("a"), "a"),
        ("#TS:1\r\n".into(), ""),
        (encode_transaction(&["b", "c"]), "bc"),
        (encode_set("d"), "d"),
    ];
    let mut whole = String::new();
    let mut keys = String::new();
    for (unit, unit_keys) in units {
        let truncated = FileEnd::Truncated { valid_len: whole.len() as u64 };
        assert_eq!(read_aof(whole.as_bytes()), (keys.clone(), FileEnd::Complete));
        for (length, zeros) in
            (0..unit.len()).flat_map(|length| [(length, 0), (length, 100)]).skip(1)
        {
            let aof = [whole.as_bytes(), &unit.as_bytes()[..length], &vec![0; zeros]].concat();
            assert_eq!(
                read_aof(&aof),
                (keys.clone(), truncated),
                "{length} bytes and {zeros} zeros"
            );
        }
        whole += &unit;
        keys += unit_keys;
    }
}

#[test]
fn corruption_inside_the_aof_is_never_treated_as_a_truncated_tail() {
    let head = encode_set("a");
    let middle = encode_set("b") + &encode_transaction(&["c"]);
    let aof = [head.as_str(), &middle, &encode_set("d")].concat().into_bytes();
    for index in head.len()..head.len() + middle.len() {
        for byte in [0, b'9', b'1', b'x', b'*', b'$', b'\n', b'#'] {
            let mut corrupted = aof.clone();
            corrupted[index] = byte;
            let (keys, ending) = read_aof(&corrupted);
            let refused = matches!(ending, FileEnd::Corrupt { .. });
            assert!(
                refused || ending == FileEnd::Complete && keys.ends_with('d'),
                "{byte} at {index}"
            );
        }
    }
}

#[test]
fn length_past_the_end_is_corruption_if_valid_records_follow() {
    let aof = encode_set("a") + &encode_set("b").replace("$5", "$50000") + &encode_set("c");
    let offset = encode_set("a").len() as u64;
    let corrupted = FileEnd::Corrupt { valid_len: offset, offset };
    assert_eq!(read_aof(aof.as_bytes()).1, corrupted);
    assert_eq!(read_aof((aof + "*3\r\n$3\r\nSE").as_bytes()).1, corrupted);
}

#[test]
fn truncated_value_may_quote_commands() {
    for value in
        [encode_set("x").repeat(9), format!("as in {} and so on. ", encode_set("x")).repeat(2)]
    {
        let aof = encode_set("a") + &encode_record(&["SET", "b", &value]);
        let truncated = FileEnd::Truncated { valid_len: encode_set("a").len() as u64 };
        assert_eq!(read_aof(&aof.as_bytes()[..aof.len() - 5]), ("a".into(), truncated));
    }
}

#[test]
fn transaction_may_be_larger_than_the_window() {
    let (keys, ending) = read_aof(
        (encode_set("a") + &encode_transaction(&["b"; 20_000]) + &encode_set("c")).as_bytes(),
    );
    assert_eq!((keys.len(), ending), (20_002, FileEnd::Complete));
}

#[test]
fn manifest_reads_back_and_skips_history() {
    let text = "# note\nfile \"a b.2.base.rdb\" seq 2 type b\nfile old seq 1 type h\n\
                file a.3.incr.aof seq 3 type i startoffset 0\n";
    let manifest = Manifest::parse(text.as_bytes()).unwrap();
    let names: Vec<_> = manifest.entries().map(|part| part.name.as_str()).collect();
    assert_eq!(names, ["a b.2.base.rdb", "a.3.incr.aof"]);
    assert_eq!(Manifest::parse(manifest.to_text().as_bytes()).unwrap(), manifest);
}

#[test]
fn bad_manifest_is_rejected_with_its_line() {
    for line in
        ["file ../x seq 2 type i", "file b seq 1 type i", "file b seq 2", "file b seq x type b"]
    {
        let error =
            Manifest::parse(format!("file a seq 1 type i\n{line}\n").as_bytes()).unwrap_err();
        assert!(error.starts_with("line 2"), "{error}");
    }
    assert!(Manifest::parse(b"").is_err());
}
