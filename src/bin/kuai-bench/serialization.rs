//! Flat objects in two binary formats that applications cache: Python's pickle and MessagePack.

pub enum Field<'a> {
    Boolean(bool),
    Integer(i32),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// Encodes an instance of `module.class` with `attributes`, in pickle protocol 4.
pub fn encode_pickle(module: &str, class: &str, attributes: &[(&str, Field<'_>)]) -> Vec<u8> {
    let mut frame = Vec::new();
    append_pickle_field(&mut frame, &Field::Text(module));
    append_pickle_field(&mut frame, &Field::Text(class));
    // STACK_GLOBAL, MEMOIZE, EMPTY_TUPLE, NEWOBJ, MEMOIZE, EMPTY_DICT, MEMOIZE, MARK
    frame.extend_from_slice(b"\x93\x94)\x81\x94}\x94(");
    for (name, field) in attributes {
        append_pickle_field(&mut frame, &Field::Text(name));
        append_pickle_field(&mut frame, field);
    }
    // SETITEMS, BUILD, STOP
    frame.extend_from_slice(b"ub.");
    // PROTO 4, FRAME
    [&b"\x80\x04\x95"[..], &(frame.len() as u64).to_le_bytes(), &frame].concat()
}

fn append_pickle_field(output: &mut Vec<u8>, field: &Field<'_>) {
    const MEMOIZE: u8 = 0x94;
    let mut append_string = |short_opcode: u8, long_opcode: u8, bytes: &[u8]| {
        match u8::try_from(bytes.len()) {
            Ok(len) => output.extend([short_opcode, len]),
            Err(_) => append_tagged(output, long_opcode, &(bytes.len() as u32).to_le_bytes()),
        }
        output.extend_from_slice(bytes);
        output.push(MEMOIZE);
    };
    match *field {
        Field::Text(text) => append_string(0x8c, b'X', text.as_bytes()),
        Field::Bytes(bytes) => append_string(b'C', b'B', bytes),
        Field::Boolean(value) => output.push(if value { 0x88 } else { 0x89 }),
        Field::Integer(value @ 0..=0xff) => output.extend([b'K', value as u8]),
        Field::Integer(value @ 0x100..=0xffff) => {
            append_tagged(output, b'M', &(value as u16).to_le_bytes());
        }
        Field::Integer(value) => append_tagged(output, b'J', &value.to_le_bytes()),
        Field::Float(value) => append_tagged(output, b'G', &value.to_be_bytes()),
    }
}

/// Encodes a map of at most 15 `entries`.
pub fn encode_message_pack(entries: &[(&str, Field<'_>)]) -> Vec<u8> {
    assert!(entries.len() <= 15, "a fixmap holds at most 15 entries, got {}", entries.len());
    let mut output = vec![0x80 | entries.len() as u8];
    for (name, field) in entries {
        append_message_pack_field(&mut output, &Field::Text(name));
        append_message_pack_field(&mut output, field);
    }
    output
}

fn append_message_pack_field(output: &mut Vec<u8>, field: &Field<'_>) {
    let mut append_string = |short_tag: u8, long_tag: u8, bytes: &[u8]| {
        match u8::try_from(bytes.len()) {
            Ok(len) => output.extend([short_tag, len]),
            Err(_) => append_tagged(output, long_tag, &(bytes.len() as u32).to_be_bytes()),
        }
        output.extend_from_slice(bytes);
    };
    match *field {
        Field::Text(text) if text.len() < 32 => {
            append_tagged(output, 0xa0 | text.len() as u8, text.as_bytes());
        }
        Field::Text(text) => append_string(0xd9, 0xdb, text.as_bytes()),
        Field::Bytes(bytes) => append_string(0xc4, 0xc6, bytes),
        Field::Boolean(value) => output.push(if value { 0xc3 } else { 0xc2 }),
        Field::Integer(value @ 0..=0x7f) => output.push(value as u8),
        Field::Integer(value) => append_tagged(output, 0xd2, &value.to_be_bytes()),
        Field::Float(value) => append_tagged(output, 0xcb, &value.to_be_bytes()),
    }
}

fn append_tagged(output: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    output.push(tag);
    output.extend_from_slice(payload);
}
