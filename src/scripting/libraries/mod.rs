//! The libraries that Redis adds to Lua.

mod bit;
mod json;
mod lua_struct;
mod message_pack;
mod random;
mod redis;

pub(crate) use redis::DIGEST_LEN;
pub use redis::compute_digest;

use super::lua::LuaLibrary;

pub const LIBRARIES: &[LuaLibrary] = &[
    bit::LIBRARY,
    json::LIBRARY,
    message_pack::LIBRARY,
    random::LIBRARY,
    lua_struct::LIBRARY,
    redis::LIBRARY,
];
