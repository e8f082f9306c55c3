//! Every loaded library, and its functions by name. Each change is atomic.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use memchr::memmem;

use super::Interpreter;
use super::library::{Library, LibrarySource};
use super::program::Program;
use crate::resp::Error;

/// What happens to the libraries that are loaded already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RestorePolicy {
    /// They are kept, and a duplicate name is an error.
    Append,
    /// Those with the name of a new library are removed.
    Replace,
    /// They are all removed.
    Flush,
}

#[derive(Default)]
pub(crate) struct FunctionRegistry {
    pub interpreter: Interpreter,
    libraries: BTreeMap<Box<[u8]>, Library>,
    /// By lower-case name.
    functions: BTreeMap<Box<[u8]>, Rc<Program>>,
}

impl FunctionRegistry {
    pub fn libraries(&self) -> impl ExactSizeIterator<Item = &Library> {
        self.libraries.values()
    }

    pub(crate) fn has_library(&self, name: &[u8]) -> bool {
        self.libraries.contains_key(name)
    }

    pub(crate) fn function_count(&self) -> usize {
        self.functions.len()
    }

    /// Bytes held outside the interpreter.
    pub fn memory_usage(&self) -> usize {
        let sources: usize = self.libraries().map(|library| library.source.len()).sum();
        sources + self.function_count() * size_of::<Program>()
    }

    #[inline]
    pub(crate) fn find_function(&self, name: &[u8]) -> Option<Rc<Program>> {
        // A name that is in lower case already needs no copy.
        self.functions.get(name).or_else(|| self.functions.get(&to_key(name))).cloned()
    }

    /// Returns the error for a call of the unknown function `name`. The functions of a library that
    /// did not load are unknown too, so such a library is named: preferably one that mentions `name`.
    #[cold]
    pub(crate) fn describe_missing_function(&self, name: &[u8]) -> Error {
        let name = name.to_ascii_lowercase();
        let lacks_name =
            |library: &Library| memmem::find(&library.source.to_ascii_lowercase(), &name).is_none();
        let failed =
            self.libraries().filter_map(|library| Some((library, library.load_error.as_ref()?)));
        let Some((library, error)) = failed.min_by_key(|(library, _)| lacks_name(library)) else {
            return Error::new("ERR Function not found");
        };
        Error::from_parts(&[
            b"ERR Function not found. The stored library '",
            &library.name,
            b"' did not load (",
            error.message().trim_prefix(b"ERR "),
            b"). Correct it with FUNCTION LOAD REPLACE, or remove it with FUNCTION DELETE.",
        ])
    }

    /// Loads each source. One that `is_replayed` from a file or a primary has been accepted before,
    /// so it gets a longer timeout, and is stored even if it does not load.
    pub fn load(
        &mut self,
        sources: Vec<LibrarySource<'_>>,
        policy: RestorePolicy,
        is_replayed: bool,
        seed: u64,
    ) -> Result<(), Error> {
        let timeout = Duration::from_millis(if is_replayed { 60_000 } else { 500 });
        let mut new = Self::default();
        for source in sources {
            let name = &source.name;
            if new.has_library(name) || (policy == RestorePolicy::Append && self.has_library(name))
            {
                return Err(Error::from_parts(&[b"ERR Library ", name, b" already exists"]));
            }
            let library = match source.load(&self.interpreter.start(seed), timeout) {
                Ok(library) => library,
                Err(error) if is_replayed => {
                    log::warn!(
                        "The function library '{}' is stored, but cannot be called until it is replaced: {}",
                        name.escape_ascii(),
                        String::from_utf8_lossy(error.message()).replace(char::is_control, " ")
                    );
                    source.into_failed_library(error)
                }
                Err(error) => return Err(error),
            };
            new.check_names(&library, &BTreeSet::new())?;
            new.insert(library);
        }
        if policy == RestorePolicy::Flush {
            (self.libraries, self.functions) = (new.libraries, new.functions);
            return Ok(());
        }
        let replaced = new.libraries.keys().filter_map(|name| self.libraries.get(name));
        let removed_keys = replaced.flat_map(|library| library.functions.keys());
        let removed_keys = removed_keys.map(|name| to_key(name)).collect();
        new.libraries().try_for_each(|library| self.check_names(library, &removed_keys))?;
        new.libraries.keys().for_each(|name| _ = self.remove(name));
        new.libraries.into_values().for_each(|library| self.insert(library));
        Ok(())
    }

    /// Returns whether there was such a library.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.libraries.remove(name) else { return false };
        library.functions.keys().for_each(|name| _ = self.functions.remove(&to_key(name)));
        true
    }

    fn check_names(
        &self,
        library: &Library,
        removed_keys: &BTreeSet<Box<[u8]>>,
    ) -> Result<(), Error> {
        for name in library.functions.keys() {
            let key = to_key(name);
            if self.functions.contains_key(&key) && !removed_keys.contains(&key) {
                return Err(Error::from_parts(&[b"ERR Function ", name, b" already exists"]));
            }
        }
        Ok(())
    }

    fn insert(&mut self, library: Library) {
        for (name, function) in &library.functions {
            self.functions.insert(to_key(name), function.program.clone());
        }
        self.libraries.insert(library.name.clone(), library);
    }
}

/// FCALL ignores the case of a function's name.
fn to_key(name: &[u8]) -> Box<[u8]> {
    name.to_ascii_lowercase().into()
}
