//! The nodes of a local cluster, and the options of `kuai cluster` that choose them.

use std::error::Error;
use std::ffi::OsString;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use crate::keyspace::SLOT_COUNT;

const DEFAULT_DIRECTORY: &str = "kuai-cluster";
const DEFAULT_FIRST_PORT: usize = 7000;
/// An election needs a majority of the primaries, so fewer could not replace a failed one.
const MIN_DEFAULT_PRIMARY_COUNT: usize = 3;
const MAX_NODE_COUNT: usize = 1000;
/// A node's bus port is its client port plus this.
pub(super) const BUS_PORT_OFFSET: u16 = 10_000;

#[derive(Default)]
pub(super) struct Options {
    pub directory: PathBuf,
    first_port: Option<usize>,
    primary_count: Option<usize>,
    replicas_per_primary: Option<usize>,
}

impl Options {
    pub fn parse(
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self, Box<dyn Error>> {
        let mut options = Self { directory: DEFAULT_DIRECTORY.into(), ..Self::default() };
        let mut args = args.into_iter().map(Into::into);
        while let Some(name) = args.next() {
            let name = name.to_string_lossy();
            let mut take_value = || args.next().ok_or_else(|| format!("{name} needs a value"));
            let field = match &*name {
                "--dir" => {
                    options.directory = take_value()?.into();
                    continue;
                }
                "--port" => &mut options.first_port,
                "--primaries" => &mut options.primary_count,
                "--replicas" => &mut options.replicas_per_primary,
                _ => return Err(format!("unknown option {name}: see `kuai cluster --help`").into()),
            };
            let value = take_value()?;
            let number = value.to_string_lossy().parse::<u16>();
            let error = |_| format!("{name} takes a number from 0 to 65535, not {value:?}");
            *field = Some(number.map_err(error)?.into());
        }
        Ok(options)
    }

    /// The layout that these options ask for. Those that were not given come from `base`.
    pub fn to_layout(&self, base: Layout) -> Result<Layout, Box<dyn Error>> {
        let layout = Layout {
            first_port: self.first_port.unwrap_or(base.first_port),
            primary_count: self.primary_count.unwrap_or(base.primary_count),
            replicas_per_primary: self.replicas_per_primary.unwrap_or(base.replicas_per_primary),
        };
        let node_count = layout.node_count();
        if !(1..=MAX_NODE_COUNT).contains(&node_count) {
            let counts = format!("from 1 to {MAX_NODE_COUNT} nodes, not {node_count}");
            return Err(format!("--primaries and --replicas must give {counts}").into());
        }
        let max_first_port = usize::from(u16::MAX - BUS_PORT_OFFSET) + 1 - node_count;
        if !(1..=max_first_port).contains(&layout.first_port) {
            let reason = format!("each node also uses its port plus {BUS_PORT_OFFSET}");
            return Err(format!("--port must be from 1 to {max_first_port}, since {reason}").into());
        }
        Ok(layout)
    }
}

/// The nodes have consecutive ports, and the primaries come first.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Layout {
    first_port: usize,
    pub primary_count: usize,
    replicas_per_primary: usize,
}

/// A primary for each core.
impl Default for Layout {
    fn default() -> Self {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            first_port: DEFAULT_FIRST_PORT,
            primary_count: core_count.clamp(MIN_DEFAULT_PRIMARY_COUNT, MAX_NODE_COUNT),
            replicas_per_primary: 0,
        }
    }
}

impl Layout {
    pub fn node_count(self) -> usize {
        self.primary_count * (1 + self.replicas_per_primary)
    }

    pub fn ports(self) -> Range<u16> {
        self.first_port as u16..(self.first_port + self.node_count()) as u16
    }

    /// The slots that the primary at `index` starts with.
    pub fn get_slots(self, index: usize) -> Range<usize> {
        SLOT_COUNT * index / self.primary_count..SLOT_COUNT * (index + 1) / self.primary_count
    }
}

/// As options that [`Options::parse`] reads.
impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first_port, primary_count, replicas_per_primary } = self;
        write!(
            formatter,
            "--port {first_port} --primaries {primary_count} --replicas {replicas_per_primary}"
        )
    }
}
