//! State shared by the parts (options, CPU cores, progress bar), and the experiment runner.

use std::io::{Error, Result};

use indicatif::{ProgressBar, ProgressStyle};

use crate::options::Options;
use crate::os;
use crate::server::{Server, ServerKind, find_free_port};
use crate::table::{Cell, Table, Target};

pub struct Bench {
    pub options: Options,
    pub progress: ProgressBar,
    cores: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum CoreSet {
    Server,
    Load,
    All,
}

/// One server's result for one row of a table.
pub struct Measurement {
    label: String,
    cell: Cell,
    target: Target,
}

impl Measurement {
    pub fn new(label: impl Into<String>, value: f64, target: Target) -> Self {
        Self::from_cell(label, Cell::from_value(value), target)
    }

    pub fn from_cell(label: impl Into<String>, cell: Cell, target: Target) -> Self {
        Self { label: label.into(), cell, target }
    }
}

pub type MeasurementsResult = Result<Vec<Measurement>>;

impl Bench {
    pub fn new(options: Options) -> Result<Self> {
        let cores = os::get_allowed_cores()?;
        if cores.len() < 2 {
            return Err(Error::other("needs two cores: one for the server and one for the load"));
        }
        os::catch_interrupts()?;
        os::raise_descriptor_limit();
        let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {elapsed} {msg}");
        let progress = ProgressBar::new(0).with_style(style.map_err(Error::other)?);
        let bench = Self { options, progress, cores };
        os::pin_to_cores(bench.get_cores(CoreSet::Load))?;
        // Start each server once, so that an invalid path fails before any measurement runs.
        for &kind in &bench.options.servers {
            bench.start_server(kind, &[], CoreSet::Server)?;
        }
        Ok(bench)
    }

    pub fn get_cores(&self, cores: CoreSet) -> &[usize] {
        match cores {
            CoreSet::Server => &self.cores[..1],
            CoreSet::Load => &self.cores[1..2],
            CoreSet::All => &self.cores,
        }
    }

    /// Starts a server that persists nothing, unless `flags` say otherwise.
    pub fn start_server(&self, kind: ServerKind, flags: &[&str], cores: CoreSet) -> Result<Server> {
        match self.options.port {
            Some(port) if kind == ServerKind::Kuai => Server::attach(port),
            _ => Server::start(
                &self.options,
                kind,
                &[&["--save", ""], flags].concat(),
                &[],
                self.get_cores(cores),
            ),
        }
    }

    /// [`Self::start_server`], as a cluster of one node that owns every slot.
    pub fn start_cluster_node(
        &self,
        kind: ServerKind,
        flags: &[&str],
        cores: CoreSet,
    ) -> Result<Server> {
        // The default, 10,000 above the client port, may be past the last port.
        let bus_port = find_free_port()?.to_string();
        let flags = [flags, &["--cluster-enabled", "yes", "--cluster-port", &bus_port]].concat();
        let mut server = self.start_server(kind, &flags, cores)?;
        server.client.call("CLUSTER ADDSLOTSRANGE 0 16383")?;
        os::wait_until("cluster_state:ok", || {
            Ok(server.client.call("CLUSTER INFO")?.to_text().contains("cluster_state:ok"))
        })?;
        Ok(server)
    }

    /// Starts a server with default settings, on all cores so that a forked child can use any.
    pub fn start_with_defaults(&self, kind: ServerKind) -> Result<Server> {
        Server::start(&self.options, kind, &[], &[], self.get_cores(CoreSet::All))
    }

    /// Starts a server on the server core with default settings and `flags`, except that a peer has
    /// no save points: after their fork, its reads would pay for copy-on-write faults.
    pub fn start_with_default_aof(&self, kind: ServerKind, flags: &[&str]) -> Result<Server> {
        if kind.is_peer() {
            return self.start_server(kind, flags, CoreSet::Server);
        }
        Server::start(&self.options, kind, flags, &[], self.get_cores(CoreSet::Server))
    }

    pub fn begin_part(&self, part: &'static str, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let selected = names.into_iter().filter(|name| self.options.is_selected(name.as_ref()));
        self.progress.reset();
        self.progress.set_length(selected.count() as u64);
        self.progress.set_prefix(part);
    }

    /// Runs an experiment, if it is selected, on one server after another.
    pub fn run_sequentially(
        &self,
        table: &mut Table,
        name: &str,
        mut run: impl FnMut(ServerKind) -> MeasurementsResult,
    ) -> Result<()> {
        self.run_experiment(table, name, || {
            self.options.servers.iter().map(|&kind| run(kind)).collect()
        })
    }

    /// Runs an experiment on all servers concurrently. Only for experiments that do not measure
    /// time.
    pub fn run_concurrently(
        &self,
        table: &mut Table,
        name: &str,
        run: impl Fn(ServerKind) -> MeasurementsResult + Sync,
    ) -> Result<()> {
        self.run_experiment(table, name, || {
            std::thread::scope(|scope| {
                let run = &run;
                let spawn_thread = |&kind| scope.spawn(move || run(kind));
                let threads: Vec<_> = self.options.servers.iter().map(spawn_thread).collect();
                threads
                    .into_iter()
                    .map(|thread| thread.join().expect("experiment thread panicked"))
                    .collect()
            })
        })
    }

    /// Runs an experiment, if it is selected. `run` returns one result per selected server.
    pub fn run_experiment(
        &self,
        table: &mut Table,
        name: &str,
        run: impl FnOnce() -> Vec<MeasurementsResult>,
    ) -> Result<()> {
        if !self.options.is_selected(name) {
            return Ok(());
        }
        self.progress.set_message(name.to_owned());
        for (&kind, measurements) in self.options.servers.iter().zip(run()) {
            match measurements {
                Ok(measurements) => {
                    for Measurement { label, cell, target } in measurements {
                        table
                            .get_or_insert_row(&format!("{name}: {label}"), target)
                            .set_cell(kind, cell);
                    }
                }
                Err(error) => {
                    table.get_or_insert_row(name, Target::None).set_cell(kind, Cell::from(&error))
                }
            }
        }
        self.progress.inc(1);
        os::check_interrupt()
    }
}
