//! A run's list of actions. It is drawn before the run starts, and an action that does not apply
//! does nothing, so any subset of the list is a valid run. That is what makes shrinking possible.

use fastrand::Rng;

use crate::request::Request;
use crate::settings::{Settings, choose};
use crate::workload::{Workload, generate_amplified_writes, generate_large_replies};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskState {
    Healthy,
    /// Background jobs complete now and then.
    Slow,
    /// Background jobs do not complete.
    Frozen,
    Full {
        free_bytes: usize,
    },
    /// One call fails, after this many others.
    FailingCall {
        delay_calls: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrashKind {
    Kill,
    PowerLoss,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// A client connects if necessary and writes a pipeline. Every node then runs one iteration.
    Send {
        client: usize,
        requests: Vec<Request>,
    },
    SetReading {
        client: usize,
        is_reading: bool,
    },
    Disconnect {
        client: usize,
    },
    /// Time passes, and the nodes do all the work that they can.
    Sleep {
        duration_ms: i64,
    },
    /// Time passes until the node is receiving a snapshot, or for at most two seconds.
    WaitForFullSync {
        node: usize,
    },
    /// An operator's command. A `node` of `None` is the current primary.
    Operate {
        node: Option<usize>,
        request: Request,
    },
    /// REPLICAOF NO ONE. Clients move to this node.
    Promote {
        node: usize,
    },
    /// REPLICAOF `target`, or the current primary.
    Follow {
        node: usize,
        target: Option<usize>,
    },
    /// The node's connections to other nodes stop or resume delivering.
    SetPartitioned {
        node: usize,
        is_partitioned: bool,
    },
    /// The node reads at most this much from another node in each iteration.
    SetBandwidth {
        node: usize,
        max_read_len: usize,
    },
    /// The next snapshot that the node receives has a wrong byte.
    CorruptSnapshot {
        node: usize,
    },
    SetDisk {
        node: usize,
        state: DiskState,
    },
    /// The node crashes now, or just before the file system call after `delay_calls` others.
    Crash {
        node: usize,
        kind: CrashKind,
        delay_calls: Option<usize>,
    },
    /// The node crashes as soon as its link to its primary next comes up.
    CrashAfterSync {
        node: usize,
        kind: CrashKind,
    },
    /// Starts a node that is down.
    Start {
        node: usize,
    },
}

/// An action, with the seed of the choices made while it runs.
#[derive(Clone)]
pub struct Step {
    pub action: Action,
    pub seed: u64,
}

#[derive(Clone)]
pub struct Plan {
    pub settings: Settings,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
enum Fault {
    SlowReader,
    Disconnect,
    Job,
    Operation,
    Failover,
    Promotion,
    Chain,
    Partition,
    Disk,
    Crash,
    Shutdown,
    FullSync,
    SlowReplica,
    /// 20 to 28 MB of writes during a full sync. The primary spills all but the newest 16 MB.
    WriteBurst,
}

const FAULTS: &[Fault] = {
    use Fault::*;
    &[
        SlowReader,
        Disconnect,
        Job,
        Job,
        Job,
        Operation,
        Failover,
        Promotion,
        Chain,
        Partition,
        Disk,
        Disk,
        Crash,
        Crash,
        Shutdown,
        FullSync,
        SlowReplica,
    ]
};

const OPERATIONS: &[&str] = &[
    "SAVE",
    "CLIENT PAUSE 200 WRITE",
    "CLIENT KILL TYPE replica",
    "CLIENT KILL TYPE master",
    "CONFIG SET min-replicas-to-write 1",
    "CONFIG SET min-replicas-to-write 0",
    "CONFIG SET min-replicas-to-write 0",
];

impl Plan {
    pub fn generate(seed: u64, action_count: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let settings = Settings::generate(rng);
        let workload = Workload::new(&settings);
        // Each run leaves out some kinds of fault, so that those which remain meet more often.
        let mut faults: Vec<Fault> = FAULTS.iter().copied().filter(|_| rng.u8(..3) > 0).collect();
        faults.push(Fault::Job);
        let fault_percent = choose(rng, &[4, 10, 20]);
        // Each action has an index to be sorted by, so that a fault can end some actions later.
        let mut actions = Vec::new();
        for index in 0..action_count {
            if rng.u32(..100) < fault_percent {
                add_fault(&mut actions, index, choose(rng, &faults), &settings, rng);
            } else if rng.u8(..8) == 0 {
                let duration_ms = choose(rng, &[1, 1, 10, 30, 100, 100, 400, 1200]);
                actions.push((index, Action::Sleep { duration_ms }));
            } else {
                let client = rng.usize(..settings.client_count);
                let requests = workload.generate_pipeline(rng);
                actions.push((index, Action::Send { client, requests }));
            }
        }
        if settings.has_write_bursts {
            for _ in 0..rng.usize(1..=2) {
                add_fault(
                    &mut actions,
                    rng.usize(..action_count),
                    Fault::WriteBurst,
                    &settings,
                    rng,
                );
            }
        }
        // The faults that have not ended by then last until the check of progress.
        actions.retain(|&(index, _)| index < action_count);
        actions.sort_by_key(|&(index, _)| index);
        let steps = actions.into_iter().map(|(_, action)| Step { action, seed: rng.u64(..) });
        Self { steps: steps.collect(), settings }
    }
}

/// Adds the actions of a `fault` that begins at `index`.
fn add_fault(
    actions: &mut Vec<(usize, Action)>,
    index: usize,
    fault: Fault,
    settings: &Settings,
    rng: &mut Rng,
) {
    let delayed_actions = generate_fault(fault, settings, rng);
    actions.extend(delayed_actions.into_iter().map(|(delay, action)| (index + delay, action)));
}

/// The actions of one fault, each with the number of actions to delay it by.
fn generate_fault(fault: Fault, settings: &Settings, rng: &mut Rng) -> Vec<(usize, Action)> {
    let node = rng.usize(..settings.node_count);
    let client = rng.usize(..settings.client_count);
    let duration = choose(rng, &[1, 3, 10, 30]);
    let kind = choose(rng, &[CrashKind::Kill, CrashKind::PowerLoss]);
    let operate = |node, line| Action::Operate { node, request: Request::parse(line) };
    let generate_slow_sync = |node, max_read_len, duration| {
        vec![
            (0, Action::SetBandwidth { node, max_read_len }),
            (0, operate(None, "DEBUG CHANGE-REPL-ID")),
            (0, operate(None, "CLIENT KILL TYPE replica")),
            (duration, Action::SetBandwidth { node, max_read_len: usize::MAX }),
        ]
    };
    match fault {
        Fault::SlowReader => {
            let mut actions = vec![
                (0, Action::SetReading { client, is_reading: false }),
                (0, Action::Send { client, requests: generate_large_replies(rng) }),
            ];
            if rng.u8(..4) > 0 {
                actions.push((3 * duration, Action::SetReading { client, is_reading: true }));
            }
            actions
        }
        Fault::Disconnect => vec![(0, Action::Disconnect { client })],
        Fault::Job => vec![(0, operate(Some(node), choose(rng, &["BGSAVE", "BGREWRITEAOF"])))],
        Fault::Operation => vec![(0, operate(Some(node), choose(rng, OPERATIONS)))],
        Fault::Failover => vec![
            (0, operate(None, "FAILOVER TIMEOUT 500")),
            (duration, Action::Follow { node, target: None }),
        ],
        Fault::Promotion => {
            let mut actions = vec![(0, Action::Promote { node })];
            for node in 0..settings.node_count {
                actions.push((rng.usize(..=duration), Action::Follow { node, target: None }));
            }
            actions
        }
        Fault::Chain => {
            let target = Some(rng.usize(..settings.node_count));
            vec![(0, Action::Follow { node, target }), (30, Action::Follow { node, target: None })]
        }
        Fault::FullSync => {
            let mut actions = vec![
                (0, operate(None, "DEBUG CHANGE-REPL-ID")),
                (0, operate(None, "CLIENT KILL TYPE replica")),
            ];
            match rng.u8(..3) {
                0 => actions.push((0, Action::CorruptSnapshot { node })),
                1 => {
                    actions.push((0, Action::CrashAfterSync { node, kind }));
                    actions.push((20, Action::Start { node }));
                }
                _ => {}
            }
            actions
        }
        Fault::SlowReplica => {
            generate_slow_sync(node, choose(rng, &[64, 1024, 8192]), 3 * duration)
        }
        Fault::WriteBurst => {
            // Node 0 is usually the primary.
            let node = node.max(1);
            let pipeline_count = rng.usize(10..=14);
            let mut actions = generate_slow_sync(node, 64, pipeline_count + duration);
            actions.push((0, Action::WaitForFullSync { node }));
            for delay in 0..pipeline_count {
                let requests = generate_amplified_writes(rng);
                actions.push((delay, Action::Send { client: rng.usize(..2), requests }));
                actions.push((delay, Action::Sleep { duration_ms: 10 }));
            }
            actions
        }
        Fault::Partition => vec![
            (0, Action::SetPartitioned { node, is_partitioned: true }),
            (2 * duration, Action::SetPartitioned { node, is_partitioned: false }),
        ],
        Fault::Disk => {
            let states = [
                DiskState::Slow,
                DiskState::Frozen,
                DiskState::Full { free_bytes: choose(rng, &[0, 100, 5000, 200_000]) },
                DiskState::FailingCall { delay_calls: rng.usize(..30) },
            ];
            vec![
                (0, Action::SetDisk { node, state: choose(rng, &states) }),
                (duration, Action::SetDisk { node, state: DiskState::Healthy }),
            ]
        }
        Fault::Crash => {
            let delay_calls = rng.bool().then(|| rng.usize(..30));
            vec![
                (0, Action::Crash { node, kind, delay_calls }),
                (duration.min(3), Action::Start { node }),
                (20, Action::Start { node }),
            ]
        }
        Fault::Shutdown => vec![
            (0, operate(Some(node), "SHUTDOWN")),
            (duration.min(3), Action::Start { node }),
            (20, Action::Start { node }),
        ],
    }
}
