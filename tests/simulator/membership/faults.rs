//! One seed's run: a random cluster under random faults and administration.

use fastrand::Rng;
use kuai::cluster::{SLOT_COUNT, Slot};
use kuai::keyspace::compute_slot;

use super::world::{DiskState, START_MS, World};

/// The keys that are written, so that replicas have different offsets. Their slots are not moved,
/// since MIGRATE needs real sockets.
const KEYS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// Returns a summary that two runs of the same arguments share.
pub fn run_seed(seed: u64, node_count: usize, action_count: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    let node_timeout_ms = rng.i64(1000..3000) + 40 * node_count as i64;
    let options = format!(
        "--cluster-node-timeout {node_timeout_ms} --appendonly {} --cluster-allow-replica-migration {} \
         --cluster-replica-validity-factor {}",
        rng.choice(["yes", "no"]).unwrap(),
        rng.choice(["yes", "yes", "no"]).unwrap(),
        rng.choice([0, 10]).unwrap(),
    );
    let mut world = World::new(seed, node_count, &options);
    world.form_cluster((node_count / rng.usize(2..=3)).max(3));
    world.network.delay_probability = rng.f32() * 0.6;
    for _ in 0..action_count {
        run_action(&mut world);
        let max_pause_ms = rng.choice([100, node_timeout_ms / 2, 2 * node_timeout_ms]).unwrap();
        world.advance(rng.i64(0..=max_pause_ms));
    }
    world.stop_faults();
    world.wait_for_agreement();
    // Agreement must last: only a replica's migration may still follow, and it ends too.
    world.advance(3 * node_timeout_ms);
    world.wait_for_agreement();
    let (vote_count, seconds) = (world.invariants.votes.len(), (world.now_ms - START_MS) / 1000);
    format!("{vote_count} votes in {seconds} simulated seconds\n{}", world.describe())
}

fn run_action(world: &mut World) {
    let node_count = world.machines.len();
    let node = world.rng.usize(..node_count);
    match world.rng.usize(..16) {
        0 | 1 => {
            for _ in 0..world.rng.usize(1..=1 + node_count / 10) {
                let node = world.rng.usize(..node_count);
                world.crash(node);
            }
        }
        2 => {
            world.crash(node);
            world.start(node);
        }
        3 => (0..node_count).for_each(|node| world.start(node)),
        4 => {
            let minority_share = world.rng.f32() / 2.0;
            for node in 0..node_count {
                world.network.partitions[node] = u8::from(world.rng.f32() < minority_share);
            }
        }
        5 => {
            for _ in 0..node_count {
                world.network.broken_routes.insert((node, world.rng.usize(..node_count)));
            }
        }
        6 => world.network.heal(),
        7 | 8 => {
            let states = [DiskState::Slow, DiskState::Frozen, DiskState::Failing];
            world.machines[node].disk_state = world.rng.choice(states).unwrap();
        }
        9 => world.machines[node].is_suspended = world.machines[node].host.is_some(),
        10 | 11 => {
            let option = world.rng.choice(["", "", "FORCE"]).unwrap();
            world.call(node, &format!("CLUSTER FAILOVER {option}"));
        }
        12 => {
            for key in KEYS {
                if let Some(owner) = find_owner(world, compute_slot(key.as_bytes())) {
                    world.call(owner, &format!("INCR {key}"));
                }
            }
        }
        13 => world.stop_faults(),
        _ => move_slots(world),
    }
}

fn find_owner(world: &World, slot: Slot) -> Option<usize> {
    (0..world.machines.len())
        .find(|node| world.is_responsive(*node) && world.get_myself(*node).slots.contains(slot))
}

/// Moves a few slots as `redis-cli --cluster reshard` does, which starts only if all nodes agree.
/// The next fault may strike before any other node has heard of the move.
fn move_slots(world: &mut World) {
    world.stop_faults();
    world.wait_for_agreement();
    let [first_slot, target_slot] = [(); 2].map(|()| world.rng.u16(..SLOT_COUNT as Slot - 4));
    let Some(target) = find_owner(world, target_slot) else { return };
    let target_id = world.get_id(target);
    for slot in first_slot..first_slot + 4 {
        let source = find_owner(world, slot).expect("every slot has an owner");
        if source == target || KEYS.iter().any(|key| compute_slot(key.as_bytes()) == slot) {
            continue;
        }
        let source_id = world.get_id(source);
        // A failover that was under way may have changed a role since the check.
        let steps = [
            (target, format!("IMPORTING {source_id}")),
            (source, format!("MIGRATING {target_id}")),
            (target, format!("NODE {target_id}")),
            (source, format!("NODE {target_id}")),
        ];
        for (node, action) in steps {
            if world.call(node, &format!("CLUSTER SETSLOT {slot} {action}")).as_deref()
                != Some("OK")
            {
                for node in [source, target] {
                    world.call(node, &format!("CLUSTER SETSLOT {slot} STABLE"));
                }
                return;
            }
        }
    }
}
