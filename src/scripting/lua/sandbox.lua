-- Builds the environment of scripts: an allowlist of globals, all of them read-only.
-- Returns the tables that `Sandbox` keeps.

local function copy_fields(source, names)
  local copy = {}
  for name in names:gmatch("%S+") do
    copy[name] = source[name]
  end
  return copy
end

-- Reading a missing field of such a table is an error.
local STRICT = {
  __index = raise_undefined_global,
  __metatable = create_proxy({ __index = raise_undefined_global }),
}

local globals = copy_fields(_G, [[_VERSION assert collectgarbage error gcinfo getmetatable ipairs
  load loadstring next pairs pcall rawequal rawget rawset select setmetatable tonumber tostring type
  unpack xpcall]])
local libraries = copy_fields(_G, "bit cjson cmsgpack coroutine math redis server string struct table")
libraries.os = copy_fields(os, "clock")
for name, library in pairs(libraries) do
  globals[name] = create_proxy(library)
end
globals._G = create_proxy(setmetatable(globals, STRICT))

-- Strings are the only basic type with a metatable, which all scripts share (CVE-2025-46818).
getmetatable("").__metatable = create_proxy({ __index = globals.string })

-- While a function library loads, it may only register its functions.
local loading_globals = setmetatable({}, STRICT)
for _, name in ipairs({ "redis", "server" }) do
  local api = copy_fields(libraries[name], [[register_function log LOG_DEBUG LOG_VERBOSE LOG_NOTICE
    LOG_WARNING REDIS_VERSION REDIS_VERSION_NUM SERVER_NAME VALKEY_VERSION VALKEY_VERSION_NUM]])
  loading_globals[name] = create_proxy(setmetatable(api, STRICT))
  libraries[name].register_function = nil
end

return {
  globals = globals,
  loading_globals = loading_globals,
  -- These strings stay interned as long as this table lives.
  pinned_strings = {
    -- Each reply is searched for these fields.
    "err", "ok", "double", "big_number", "verbatim_string", "map", "set",
    -- Lua creates these where it cannot catch a memory error, and would end the process.
    "error in error handling", "C stack overflow", "cannot resume non-suspended coroutine",
    -- Ballast. A collection starts when the heap has doubled, and marks all of the libraries. This
    -- string takes no time to mark, and halves the number of collections in a nearly empty heap.
    (" "):rep(44 * 1024),
  },
}
