//! DEBUG PROTOCOL: a sample of each type of reply, for testing clients and scripts.

use crate::commands::prelude::*;

const UNKNOWN_TYPE: Error = Error::new(
    "ERR Wrong protocol type name. Please use one of the following: \
     string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
);

pub fn protocol(cx: &mut CommandContext<'_>, args: Args<'_>) -> CommandResult {
    let reply = &mut *cx.reply;
    Ok(match &args[2].to_ascii_lowercase()[..] {
        b"string" => reply.add_bulk_str("Hello World"),
        b"integer" => reply.add_integer(12345),
        b"double" => reply.add_formatted_double(b"3.141"),
        b"bignum" => reply.add_big_number(b"1234567999999999999999999999999999999"),
        b"null" => reply.add_null(),
        b"true" => reply.add_bool(true),
        b"false" => reply.add_bool(false),
        b"verbatim" => reply.add_verbatim(b"txt", b"This is a verbatim\nstring"),
        b"array" => add_sample_aggregate(reply, Reply::add_array_len),
        b"set" => add_sample_aggregate(reply, Reply::add_set_len),
        b"map" => {
            reply.add_map_len(3);
            for number in 0..3 {
                reply.add_integer(number);
                reply.add_bool(number == 1);
            }
            Replied
        }
        b"attrib" => {
            if reply.is_resp3() {
                reply.add_raw(b"|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n");
            }
            reply.add_bulk_str("Some real reply following the attribute")
        }
        b"push" if reply.is_resp3() => {
            let push_reply = &mut cx.state.clients[cx.client].reply;
            push_reply.add_raw(b">2\r\n$16\r\nserver-cpu-usage\r\n:42\r\n");
            reply.add_bulk_str("Some real reply following the push reply")
        }
        b"push" => return Err(Error::new("ERR RESP2 is not supported by this command")),
        _ => return Err(UNKNOWN_TYPE),
    })
}

fn add_sample_aggregate(reply: &mut Reply, header: fn(&mut Reply, usize) -> Replied) -> Replied {
    header(reply, 3);
    for number in 0..3 {
        reply.add_integer(number);
    }
    Replied
}
