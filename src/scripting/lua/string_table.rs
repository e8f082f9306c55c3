//! The table in which Lua interns its strings, with Redis's hash function.
//!
//! Lua 5.1 hashes only a sample of a string of 32 bytes or more, and Redis hashes every byte. The
//! hash decides the order of `pairs`, `cjson.encode` and `cmsgpack.pack`, so a table keyed by UUIDs
//! would be encoded differently. And long values that differ only between the sampled bytes would
//! share one chain, which makes reading them quadratic.
//!
//! Lua has no setting for this. But it is a static library, from which the linker takes an object
//! file only to resolve an undefined symbol. This module defines the three symbols of `lstring.o`,
//! so that file is never linked.
//!
//! ```text
//!   buckets[hash % bucket_count] ──> | StringHeader | bytes | 0 | ──next──> ...
//! ```

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use mlua::ffi;

use super::internals::{StringHeader, Thread};

/// The collector alternates between two white bits. During a sweep, the previous one marks garbage.
const WHITE_BITS: u8 = 0b11;
/// The collector's phase in which it keeps an index into the buckets.
const PHASE_SWEEP_STRINGS: u8 = 2;

unsafe extern "C-unwind" {
    /// Lua's accounted `realloc`. It raises a memory error instead of returning null.
    fn luaM_realloc_(
        thread: *mut Thread,
        block: *mut c_void,
        old_size: usize,
        new_size: usize,
    ) -> *mut c_void;
}

fn hash_bytes(mut bytes: &[u8]) -> u32 {
    let mut hash = bytes.len() as u32;
    while let [rest @ .., last] = bytes {
        hash ^= (hash << 5).wrapping_add(hash >> 2).wrapping_add(*last as u32);
        bytes = rest;
    }
    hash
}

/// Returns the one string that has these `len` bytes, and creates it if there is none.
#[unsafe(export_name = "luaS_newlstr")]
unsafe extern "C-unwind" fn intern_string(
    thread: *mut Thread,
    start: *const u8,
    len: usize,
) -> *mut StringHeader {
    // SAFETY: Lua passes a live thread and `len` readable bytes. Each chain holds live allocations
    // of a header and its bytes, and nothing is linked until the allocation has succeeded.
    unsafe {
        let bytes = if len == 0 { &[] } else { slice::from_raw_parts(start, len) };
        let hash = hash_bytes(bytes);
        let global = (*thread).global;
        let white = (*global).current_white & WHITE_BITS;
        let bucket_count = (*global).bucket_count;
        let bucket = (*global).buckets.add(hash as usize & (bucket_count as usize - 1));

        let mut string = *bucket;
        while !string.is_null() {
            if (*string).hash == hash
                && slice::from_raw_parts(string.add(1).cast::<u8>(), (*string).len) == bytes
            {
                // Garbage that has not been swept yet is in use again.
                if (*string).marks & (white ^ WHITE_BITS) != 0 {
                    (*string).marks ^= WHITE_BITS;
                }
                return string;
            }
            string = (*string).next;
        }

        let size = size_of::<StringHeader>() + len + 1;
        let string = luaM_realloc_(thread, ptr::null_mut(), 0, size).cast::<StringHeader>();
        let type_tag = ffi::LUA_TSTRING as u8;
        let next = bucket.replace(string);
        string.write(StringHeader { next, type_tag, marks: white, keyword_number: 0, hash, len });
        let contents = string.add(1).cast::<u8>();
        contents.copy_from_nonoverlapping(bytes.as_ptr(), len);
        contents.add(len).write(0);

        (*global).string_count += 1;
        // The memory limit keeps the count far from overflow.
        if (*global).string_count > bucket_count as u32 {
            resize_table(thread, bucket_count * 2);
        }
        string
    }
}

/// Rehashes every string into `bucket_count` buckets.
#[unsafe(export_name = "luaS_resize")]
unsafe extern "C-unwind" fn resize_table(thread: *mut Thread, bucket_count: c_int) {
    const BUCKET_SIZE: usize = size_of::<*mut StringHeader>();
    // SAFETY: Lua passes a live thread and a power of two. The table is changed only after the
    // allocation has succeeded.
    unsafe {
        let global = (*thread).global;
        if (*global).collector_phase == PHASE_SWEEP_STRINGS {
            return;
        }
        let old_count = (*global).bucket_count as usize;
        let new_count = bucket_count as usize;
        let buckets = luaM_realloc_(thread, ptr::null_mut(), 0, new_count * BUCKET_SIZE);
        let buckets = buckets.cast::<*mut StringHeader>();
        buckets.write_bytes(0, new_count);
        for index in 0..old_count {
            let mut string = *(*global).buckets.add(index);
            while !string.is_null() {
                let next = (*string).next;
                let bucket = buckets.add((*string).hash as usize & (new_count - 1));
                (*string).next = bucket.replace(string);
                string = next;
            }
        }
        luaM_realloc_(thread, (*global).buckets.cast(), old_count * BUCKET_SIZE, 0);
        (*global).buckets = buckets;
        (*global).bucket_count = bucket_count;
    }
}

/// Refuses to create a userdata. Nothing in the sandbox needs one, and only a userdata can have a
/// finalizer, so the collector never runs a script's code.
#[unsafe(export_name = "luaS_newudata")]
unsafe extern "C-unwind" fn reject_userdata(
    thread: *mut ffi::lua_State,
    _size: usize,
    _environment: *mut c_void,
) -> *mut c_void {
    // SAFETY: Lua passes a live thread, and its caller expects that an error may be raised.
    unsafe { ffi::luaL_error(thread, c"userdata is not supported".as_ptr()) };
    unreachable!("luaL_error does not return")
}
