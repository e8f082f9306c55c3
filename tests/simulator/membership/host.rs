//! One running node. This file does the reactor's job.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use kuai::client::Peer;
use kuai::cluster::Cluster;
use kuai::config::{Config, ResolvedAddress, StartupAction};
use kuai::engine::{
    BusRequest, Engine, Environment, EventLoopHandle, FlushScope, LinkId, NextStep, OwnedEngine,
    Readiness,
};
use kuai::extensions::create_engine;
use kuai::os::background_thread::{BackgroundThread, ManualExecutor};
use kuai::os::{Clock, ResidentMemory, SimulatedClock, Stopwatch};

use super::network::{Network, SocketId, SocketUse};
use crate::disk::Disk;

const FIRST_PORT: u16 = 7000;
const FIRST_BUS_PORT: u16 = FIRST_PORT + 10000;
const LOCALHOST: Ipv4Addr = Ipv4Addr::LOCALHOST;

pub fn get_port(node: usize) -> u16 {
    FIRST_PORT + node as u16
}

/// Runs the jobs of every thread but the one that saves `nodes.conf`.
struct DataThreads(ManualExecutor);

impl EventLoopHandle for DataThreads {
    fn process_events(&mut self, _: &mut Engine<'_>) {
        self.0.run_next_job();
    }

    fn listen(&mut self, _: &Config, _: &[ResolvedAddress]) -> Result<(), String> {
        Ok(())
    }
}

pub struct Host {
    engine: OwnedEngine,
    data_threads: DataThreads,
    pub cluster_thread: ManualExecutor,
    pub is_data_disk_frozen: bool,
    pub clock: SimulatedClock,
    bus_sockets: BTreeMap<LinkId, SocketId>,
    /// The links that are connecting, each with the node that it is for.
    pub connecting: BTreeMap<LinkId, usize>,
    pub ready: BTreeSet<SocketId>,
    /// The bus sockets that were written since this was last taken.
    pub written: Vec<SocketId>,
}

impl Host {
    pub fn start(node: usize, options: &str, disk: &Disk, unix_ms: i64, seed: u64) -> Self {
        let options = format!("--dir / --cluster-enabled yes --port {} {options}", get_port(node));
        let Ok(StartupAction::Run(config)) = Config::from_args(options.split_whitespace()) else {
            panic!("invalid options: {options}")
        };
        let mut data_threads = DataThreads(ManualExecutor::default());
        let cluster_thread = ManualExecutor::default();
        let create_thread = |executor: &ManualExecutor| {
            BackgroundThread::with_manual_executor(executor.clone(), Default::default())
        };
        let clock = SimulatedClock::new(unix_ms);
        let environment = Environment {
            training_thread: None,
            files: Arc::new(disk.clone()),
            disk_thread: create_thread(&data_threads.0),
            aof_thread: create_thread(&data_threads.0),
            config_thread: create_thread(&data_threads.0),
            cluster_thread: create_thread(&cluster_thread),
            clock: Clock::Simulated(clock.clone()),
            stopwatch: Stopwatch::simulated(1000),
            seed: std::array::from_fn(|index| seed.to_le_bytes()[index % 8]),
            resident_memory: ResidentMemory::Simulated(kuai::stats::used_memory),
        };
        let mut engine = create_engine(*config, &[], environment).unwrap();
        engine.as_engine().load_data(&mut data_threads).expect("a node starts from its disk");
        Self {
            engine,
            data_threads,
            cluster_thread,
            is_data_disk_frozen: false,
            clock,
            bus_sockets: BTreeMap::new(),
            connecting: BTreeMap::new(),
            ready: BTreeSet::new(),
            written: Vec::new(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.engine.state.cluster.as_ref().unwrap()
    }

    pub fn is_replication_link_up(&self) -> bool {
        self.engine.state.replication.link().is_some_and(|link| link.is_up())
    }

    /// Returns the node to which replication needs a connection.
    pub fn get_primary_to_connect(&mut self) -> Option<usize> {
        self.engine.as_engine().get_primary_connect_id()?;
        let port = self.engine.state.config.replicaof.as_ref()?.port;
        port.checked_sub(FIRST_PORT).map(usize::from)
    }

    /// `None` means that the connection was refused.
    pub fn finish_primary_connect(&mut self, socket: Option<SocketId>, network: &mut Network) {
        let mut engine = self.engine.as_engine();
        let Some(id) = socket else {
            let error = ErrorKind::ConnectionRefused.into();
            return engine.fail_primary_connect(error, &mut self.data_threads);
        };
        network.get_socket(id).usage = SocketUse::Client;
        engine.attach_primary(create_peer(id), &mut self.data_threads);
    }

    pub fn accept_client(&mut self, id: SocketId, network: &mut Network) {
        network.get_socket(id).usage = SocketUse::Client;
        self.engine.as_engine().connect(create_peer(id), &mut self.data_threads).unwrap();
    }

    pub fn accept_bus_link(&mut self, id: SocketId, network: &mut Network) {
        let link = self.engine.as_engine().accept_bus_link(LOCALHOST.into(), LOCALHOST.into());
        self.register_bus_socket(link.unwrap(), id, network);
    }

    /// `None` means that the connection was refused.
    pub fn finish_bus_connect(
        &mut self,
        link: LinkId,
        id: Option<SocketId>,
        network: &mut Network,
    ) {
        self.connecting.remove(&link);
        let Some(id) = id else { return self.engine.as_engine().close_bus_link(link) };
        self.register_bus_socket(link, id, network);
        self.engine.as_engine().handle_bus_link_connected(link);
    }

    fn register_bus_socket(&mut self, link: LinkId, id: SocketId, network: &mut Network) {
        network.get_socket(id).usage = SocketUse::Bus(link);
        self.bus_sockets.insert(link, id);
    }

    /// Runs one iteration of the event loop, and then the data threads' jobs.
    pub fn run_iteration(&mut self, network: &mut Network) {
        let mut engine = self.engine.as_engine();
        for id in std::mem::take(&mut self.ready) {
            let socket = network.get_socket(id);
            if let SocketUse::Bus(link) = socket.usage {
                while engine.read_bus_input(link, &mut socket.buffers, &mut self.data_threads) {}
                continue;
            }
            let is_read_closed = socket.buffers.is_at_eof;
            let readiness = Readiness { is_readable: true, is_read_closed, ..Readiness::default() };
            engine.record_readiness(id, readiness);
            engine.read_input(id, &mut socket.buffers);
            engine.process_input(id, &mut self.data_threads);
        }
        self.flush(network);
        let mut engine = self.engine.as_engine();
        engine.run_sliced_commands(0, &mut self.data_threads);
        engine.run_cron(0, &mut self.data_threads);
        self.run_bus_requests(network);
        self.flush(network);
        while !self.is_data_disk_frozen && self.data_threads.0.run_next_job() {}
    }

    fn flush(&mut self, network: &mut Network) {
        let mut engine = self.engine.as_engine();
        engine.begin_flush(FlushScope::All);
        while let Some(id) = engine.pop_scheduled() {
            let result = engine.write_output(id, &mut network.get_socket(id).buffers);
            network.schedule_delivery(id);
            match result.next_step {
                NextStep::Wait => {}
                NextStep::Serve => _ = self.ready.insert(id),
                NextStep::Close => {
                    let buffers = &mut network.get_socket(id).buffers;
                    engine.disconnect(id, buffers, &mut self.data_threads);
                    self.ready.remove(&id);
                    network.close(id);
                }
            }
        }
    }

    fn run_bus_requests(&mut self, network: &mut Network) {
        let mut engine = self.engine.as_engine();
        while let Some(request) = engine.pop_bus_request() {
            match request {
                BusRequest::Connect { link, port, .. } => {
                    self.connecting.insert(link, usize::from(port - FIRST_BUS_PORT));
                }
                BusRequest::Write(link) => {
                    let Some(&id) = self.bus_sockets.get(&link) else { continue };
                    while engine.write_bus_output(link, &mut network.get_socket(id).buffers) {}
                    network.schedule_delivery(id);
                    self.written.push(id);
                }
                BusRequest::Close(link) => {
                    self.connecting.remove(&link);
                    if let Some(id) = self.bus_sockets.remove(&link) {
                        self.written.retain(|written| *written != id);
                        network.close(id);
                    }
                }
            }
        }
    }
}

fn create_peer(token: SocketId) -> Peer {
    let address = SocketAddr::from((LOCALHOST, FIRST_PORT));
    Peer { token: Some(token), addresses: Some((address, address)), ..Peer::default() }
}
