//! A library of functions, and how its source becomes one: its chunk runs once, and registers them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::lua::{HostFunction, Sandbox, ScriptHost, Stack, StackIndex, Value};
use super::program::{Program, ProgramKind, ScriptFlags};
use crate::resp::{Arg, Error};
use crate::text::split_args;

const INVALID_NAME: &str = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long";

pub(crate) struct Library {
    pub name: Box<[u8]>,
    pub source: Rc<[u8]>,
    pub(crate) functions: BTreeMap<Box<[u8]>, Function>,
    /// Set for a stored library that did not load. It has no functions, but keeps its source.
    pub(crate) load_error: Option<Error>,
}

pub(crate) struct Function {
    pub program: Rc<Program>,
    pub description: Option<Box<[u8]>>,
}

/// Source whose first line, `#!lua name=NAME`, has been read.
pub(crate) struct LibrarySource<'a> {
    pub name: Box<[u8]>,
    source: &'a [u8],
    code_start: usize,
}

impl<'a> LibrarySource<'a> {
    pub fn parse(source: &'a [u8]) -> Result<Self, Error> {
        if !source.starts_with(b"#!") {
            return Err(Error::new("ERR Missing library metadata"));
        }
        let code_start = memchr::memchr(b'\n', source).unwrap_or(0);
        let words = split_args(&source[..code_start]).unwrap_or_default();
        let Some((engine, options)) = words.split_first() else {
            return Err(Error::new("ERR Invalid library metadata"));
        };
        let mut name = None;
        for option in options {
            let Some((_, value)) =
                option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="))
            else {
                return Err(Error::from_parts(&[b"ERR Invalid metadata value given: ", option]));
            };
            if name.replace(value).is_some() {
                let cause = b"name argument was given multiple times";
                return Err(Error::from_parts(&[b"ERR Invalid metadata value, ", cause]));
            }
        }
        let name = name.ok_or(Error::new("ERR Library name was not given"))?;
        if !is_valid_name(name) {
            return Err(Error::from_parts(&[b"ERR ", INVALID_NAME.as_bytes()]));
        }
        if !engine.eq_ignore_ascii_case(b"#!lua") {
            return Err(Error::from_parts(&[b"ERR Engine '", &engine[2..], b"' not found"]));
        }
        Ok(Self { name: name.into(), source, code_start })
    }

    pub fn load(&self, sandbox: &Rc<Sandbox>, timeout: Duration) -> Result<Library, Error> {
        let chunk = sandbox
            .compile(&self.source[self.code_start..], ProgramKind::Function.chunk_name())
            .map_err(|cause| Error::from_parts(&[b"ERR Error compiling function: ", &cause]))?;
        let deadline = Instant::now() + timeout;
        let functions = BTreeMap::new();
        let mut loader = LibraryLoader { sandbox, deadline, functions, copied_bytes: 0 };
        let result = sandbox.run_library_chunk(&mut loader, chunk);
        sandbox.release(chunk);
        result.map_err(|error| {
            Error::from_parts(&[b"ERR Error registering functions: ", &error.message])
        })?;
        let functions = loader.functions;
        if functions.is_empty() {
            return Err(Error::new("ERR No functions registered"));
        }
        let name = self.name.clone();
        Ok(Library { name, source: self.source.into(), functions, load_error: None })
    }

    pub(crate) fn into_failed_library(self, error: Error) -> Library {
        let (name, source) = (self.name, self.source.into());
        Library { name, source, functions: BTreeMap::new(), load_error: Some(error) }
    }
}

fn is_valid_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The host of a library's chunk while it runs.
struct LibraryLoader<'a> {
    sandbox: &'a Rc<Sandbox>,
    deadline: Instant,
    functions: BTreeMap<Box<[u8]>, Function>,
    copied_bytes: usize,
}

impl ScriptHost for LibraryLoader<'_> {
    fn get_stop_reason(&mut self) -> Option<&'static str> {
        (Instant::now() >= self.deadline).then_some("FUNCTION LOAD timeout")
    }

    fn call(&mut self, function: HostFunction, stack: &mut Stack<'_>) {
        let result = match function {
            HostFunction::RegisterFunction => self.register(stack),
            _ => Err("this function can only be called inside a script invocation"),
        };
        match result {
            Ok(()) => stack.pop(stack.pushed_count()),
            Err(cause) => stack.raise_error_table(cause),
        }
    }
}

/// The arguments of `redis.register_function`.
#[derive(Default)]
struct Registration {
    name: Option<StackIndex>,
    callback: Option<StackIndex>,
    description: Option<StackIndex>,
    flags: ScriptFlags,
}

impl LibraryLoader<'_> {
    fn register(&mut self, stack: &mut Stack<'_>) -> Result<(), &'static str> {
        let Registration { name, callback, description, flags } = match stack.argument_count() {
            1 => read_named_arguments(stack)?,
            2 => read_positional_arguments(stack)?,
            _ => return Err("wrong number of arguments to redis.register_function"),
        };
        let name = name.ok_or("redis.register_function must get a function name argument")?;
        let callback = callback.ok_or("redis.register_function must get a callback argument")?;
        let description_len =
            description.and_then(|index| stack.to_bytes(index)).map_or(0, <[u8]>::len);
        let name_bytes = stack.to_bytes(name).unwrap_or_default();
        if !is_valid_name(name_bytes) {
            return Err(INVALID_NAME);
        }
        if self.functions.contains_key(name_bytes) {
            return Err("Function already exists in the library");
        }
        self.copied_bytes += name_bytes.len() + description_len;
        stack.check_output_len(self.copied_bytes);
        stack.push_copy(callback);
        let body = stack.create_ref();

        // Both are strings by now, so nothing below raises an error.
        let copy_string = |index| Box::<[u8]>::from(stack.to_bytes(index).unwrap_or_default());
        let (name, description) = (copy_string(name), description.map(copy_string));
        let (key, sandbox, flags) = (name.clone(), self.sandbox.clone(), Some(flags));
        let program = Program { kind: ProgramKind::Function, name, flags, sandbox, body }.into();
        self.functions.insert(key, Function { program, description });
        Ok(())
    }
}

fn read_positional_arguments(stack: &Stack<'_>) -> Result<Registration, &'static str> {
    let name = stack.argument(1);
    stack.to_bytes(name).ok_or("first argument to redis.register_function must be a string")?;
    if stack.get_argument(2) != Value::Function {
        return Err("second argument to redis.register_function must be a function");
    }
    let callback = Some(stack.argument(2));
    Ok(Registration { name: Some(name), callback, ..Registration::default() })
}

fn read_named_arguments(stack: &mut Stack<'_>) -> Result<Registration, &'static str> {
    if stack.get_argument(1) != Value::Table {
        return Err(
            "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).",
        );
    }
    let mut registration = Registration::default();
    stack.push_nil();
    while let Some((key, value)) = stack.next_pair(stack.argument(1)) {
        let text = |message| stack.to_bytes(value).map(|_| Some(value)).ok_or(message);
        let Some(name) = stack.to_bytes(key) else {
            return Err("named argument key given to redis.register_function is not a string");
        };
        match name {
            _ if name.matches_keyword("function_name") => {
                registration.name = text(
                    "function_name argument given to redis.register_function must be a string",
                )?;
            }
            _ if name.matches_keyword("description") => {
                registration.description =
                    text("description argument given to redis.register_function must be a string")?;
            }
            _ if name.matches_keyword("callback") && stack.get_value(value) == Value::Function => {
                registration.callback = Some(value);
            }
            _ if name.matches_keyword("callback") => {
                return Err(
                    "callback argument given to redis.register_function must be a function",
                );
            }
            _ if name.matches_keyword("flags") => registration.flags = read_flags(stack, value)?,
            _ => return Err("unknown argument given to redis.register_function"),
        }
        // The pair stays on the stack, where the registration refers to it.
        stack.push_copy(key);
    }
    Ok(registration)
}

fn read_flags(stack: &mut Stack<'_>, list: StackIndex) -> Result<ScriptFlags, &'static str> {
    if stack.get_value(list) != Value::Table {
        return Err(
            "flags argument to redis.register_function must be a table representing function flags",
        );
    }
    let mut flags = ScriptFlags::empty();
    for index in 1..=stack.get_length(list) {
        let name = stack.get_item(list, index as isize);
        let name = stack.to_bytes(name).unwrap_or_default();
        flags |= ScriptFlags::parse_ignoring_case(name).ok_or("unknown flag given")?;
        stack.pop(1);
    }
    Ok(flags)
}
