//! The benchmark's request rendering and value serialization, on which its results depend.

#[path = "../../src/bin/kuai-bench/serialization.rs"]
mod serialization;
#[path = "../../src/bin/kuai-bench/template.rs"]
mod template;

use std::collections::BTreeSet;

use serialization::{Field, encode_message_pack, encode_pickle};
use template::Template;

fn render(template: &mut Template) -> String {
    let mut copy = template.bytes.clone();
    template.patch(&mut copy);
    String::from_utf8(copy).unwrap()
}

#[test]
fn template_renders_as_resp() {
    let mut template = Template::parse("MGET k{#100}*2 ; EVAL 'a {b}' {=1} *").unwrap();
    assert_eq!((template.command_count, template.period), (2, 10_000));
    assert_eq!(
        (0..=1234).map(|_| render(&mut template)).last().unwrap(),
        "*3\r\n$4\r\nMGET\r\n$3\r\nk12\r\n$3\r\nk34\r\n\
         *4\r\n$4\r\nEVAL\r\n$5\r\na {b}\r\n$2\r\n12\r\n$1\r\n*\r\n"
    );
}

#[test]
fn random_numbers_reach_exactly_the_keys_that_counters_made() {
    let distinct = |text, times| -> BTreeSet<_> {
        let mut template = Template::parse(text).unwrap();
        (0..times).map(|_| render(&mut template)).collect()
    };
    let made = distinct("GET key:{#20}", 20);
    assert_eq!(made.len(), 20);
    assert_eq!(distinct("GET key:{20}", 2000), made);
}

const FIELDS: [(&str, Field<'_>); 7] = [
    ("a", Field::Integer(7)),
    ("b", Field::Integer(300)),
    ("c", Field::Integer(70_000)),
    ("d", Field::Boolean(true)),
    ("e", Field::Float(1.5)),
    ("f", Field::Text("text")),
    ("g", Field::Bytes(b"\x00\xff")),
];

#[test]
fn pickle_equals_the_output_of_python() {
    // `pickle.dumps(row, 4)` in Python 3.11.
    let expected =
        b"\x80\x04\x95T\x00\x00\x00\x00\x00\x00\x00\x8c\x04shop\x94\x8c\x03Row\x94\x93\x94\
        )\x81\x94}\x94(\x8c\x01a\x94K\x07\x8c\x01b\x94M,\x01\x8c\x01c\x94Jp\x11\x01\x00\
        \x8c\x01d\x94\x88\x8c\x01e\x94G?\xf8\x00\x00\x00\x00\x00\x00\x8c\x01f\x94\x8c\x04\
        text\x94\x8c\x01g\x94C\x02\x00\xff\x94ub.";
    assert_eq!(encode_pickle("shop", "Row", &FIELDS), expected);
}

#[test]
fn message_pack_encodes_each_field_type() {
    let expected = b"\x87\xa1a\x07\xa1b\xd2\0\0\x01\x2c\xa1c\xd2\0\x01\x11\x70\xa1d\xc3\
        \xa1e\xcb\x3f\xf8\0\0\0\0\0\0\xa1f\xa4text\xa1g\xc4\x02\0\xff";
    assert_eq!(encode_message_pack(&FIELDS), expected);
}
