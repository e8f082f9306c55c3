//! The `redis` table, and `server`, which is Valkey's name for it. Functions that need the server
//! are passed on to the script's host.

use sha1::{Digest, Sha1};

use crate::resp::Arg;
use crate::scripting::lua::{HostFunction, LuaLibrary, Stack, Value};
use crate::text::encode_hex_array;

pub(crate) const LIBRARY: LuaLibrary = LuaLibrary {
    name: "redis",
    functions: &[
        ("call", |stack| stack.call_host(HostFunction::Call)),
        ("pcall", |stack| stack.call_host(HostFunction::ProtectedCall)),
        ("setresp", |stack| stack.call_host(HostFunction::SetProtocol)),
        ("set_repl", |stack| stack.call_host(HostFunction::SetReplication)),
        ("acl_check_cmd", |stack| stack.call_host(HostFunction::CheckPermission)),
        ("register_function", |stack| stack.call_host(HostFunction::RegisterFunction)),
        ("error_reply", |stack| push_reply_table(stack, true)),
        ("status_reply", |stack| push_reply_table(stack, false)),
        ("sha1hex", sha1hex),
        ("log", log),
        // Scripts are always propagated as their effects, and there is no debugger.
        ("replicate_commands", |stack| _ = stack.push_boolean(true)),
        ("breakpoint", |stack| _ = stack.push_boolean(false)),
        ("debug", |_| {}),
    ],
    guards: &[],
    setup: "
        redis.LOG_DEBUG, redis.LOG_VERBOSE, redis.LOG_NOTICE, redis.LOG_WARNING = 0, 1, 2, 3
        redis.REPL_NONE, redis.REPL_AOF, redis.REPL_ALL = 0, 1, 3
        redis.REPL_REPLICA, redis.REPL_SLAVE = 2, 2
        redis.REDIS_VERSION, redis.REDIS_VERSION_NUM = '8.8.0', 0x080800

        -- A copy, so that a script that tests `redis.SERVER_NAME` gets Redis's result.
        server = { SERVER_NAME = 'valkey', VALKEY_VERSION = '9.1.0', VALKEY_VERSION_NUM = 0x090100 }
        for name, value in pairs(redis) do server[name] = value end",
};

pub(crate) const DIGEST_LEN: usize = 40;

/// SHA-1 in lower-case hexadecimal.
pub fn compute_digest(bytes: &[u8]) -> [u8; DIGEST_LEN] {
    encode_hex_array(&Sha1::digest(bytes))
}

fn sha1hex(stack: &mut Stack<'_>) {
    if stack.argument_count() != 1 {
        stack.raise_error_table("wrong number of arguments");
    }
    stack.push_bytes(&compute_digest(stack.to_bytes(stack.argument(1)).unwrap_or_default()));
}

fn push_reply_table(stack: &mut Stack<'_>, is_error: bool) {
    match (stack.argument_count(), stack.get_argument(1)) {
        (1, Value::String(text)) if is_error => {
            // Redis reads it as a C string.
            stack.push_error(text.truncate_for_error(usize::MAX).trim_prefix(b"-"));
        }
        (1, Value::String(text)) => {
            let table = stack.push_table(0);
            stack.set_field(table, "ok", |stack| stack.push_bytes(text));
        }
        _ => _ = stack.push_error(b"ERR wrong number or type of arguments"),
    }
}

fn log(stack: &mut Stack<'_>) {
    use log::Level::{Debug, Info, Trace, Warn};

    if stack.argument_count() < 2 {
        stack.raise_error_table("redis.log() requires two arguments or more.");
    }
    let Some(level) = stack.to_number(stack.argument(1)) else {
        stack.raise_error_table("First argument must be a number (log level).");
    };
    let Some(&level) = [Trace, Debug, Info, Warn].get(level as isize as usize) else {
        stack.raise_error_table("Invalid log level.");
    };
    if log::log_enabled!(level) {
        let line = stack.take_buffer();
        for word in (2..=stack.argument_count())
            .filter_map(|position| stack.to_bytes(stack.argument(position)))
        {
            stack.check_output_len(line.len() + word.len());
            if !line.is_empty() {
                line.push(b' ');
            }
            line.extend_from_slice(word);
        }
        // A script must not be able to forge a line of the log.
        log::log!(level, "{}", String::from_utf8_lossy(line).replace(char::is_control, " "));
    }
}
