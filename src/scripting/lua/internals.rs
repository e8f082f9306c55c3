//! The private structs of Lua 5.1.5, the last release of 5.1, for what its C API does not offer.

use std::ffi::{c_int, c_void};

/// The first fields of `lua_State`.
#[repr(C)]
pub(crate) struct Thread {
    next: *mut c_void,
    type_tag: u8,
    marks: u8,
    status: u8,
    top: *mut c_void,
    base: *mut c_void,
    pub(crate) global: *mut GlobalState,
}

/// The first fields of `global_State`.
#[repr(C)]
pub(crate) struct GlobalState {
    pub(crate) buckets: *mut *mut StringHeader,
    pub(crate) string_count: u32,
    /// A power of two.
    pub(crate) bucket_count: c_int,
    allocator: *mut c_void,
    allocator_data: *mut c_void,
    pub(crate) current_white: u8,
    pub(crate) collector_phase: u8,
    sweep_index: c_int,
    object_lists: [*mut c_void; 6],
    concatenation_buffer: [usize; 3],
    /// The collector runs a step once `total_bytes` has reached this.
    pub(crate) threshold_bytes: usize,
    total_bytes: usize,
    /// What the last cycle found to be live.
    pub(crate) live_bytes: usize,
    debt_bytes: usize,
    pause_percent: c_int,
    /// The work of one step. With 0, a step finishes the cycle.
    pub(crate) step_percent: c_int,
}

/// `Table`.
#[repr(C)]
pub(crate) struct Table {
    next: *mut c_void,
    type_tag: u8,
    marks: u8,
    absent_metamethods: u8,
    pub(crate) node_count_log2: u8,
    pub(crate) metatable: *mut c_void,
    array: *mut c_void,
    pub(crate) nodes: *mut c_void,
    /// It starts at the end of `nodes`, and moves only on a collision.
    pub(crate) last_free_node: *mut c_void,
    collector_list: *mut c_void,
    pub(crate) array_capacity: c_int,
}

/// `TString`.
#[repr(C)]
pub(crate) struct StringHeader {
    pub next: *mut StringHeader,
    pub(crate) type_tag: u8,
    pub(crate) marks: u8,
    pub(crate) keyword_number: u8,
    pub hash: u32,
    pub len: usize,
}
