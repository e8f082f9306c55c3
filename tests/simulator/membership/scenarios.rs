//! Fixed sequences of faults, each with the outcome that it must have.

use kuai::cluster::NodeFlags;

use super::world::{DiskState, World};

const NODE_TIMEOUT_MS: i64 = 1000;

/// Nodes 0 to 2 are the primaries. Key `b` belongs to node 0, whose first replica is node 3.
fn create_cluster(node_count: usize, options: &str) -> World {
    let mut world = World::new(1, node_count, &format!("--cluster-node-timeout 1000 {options}"));
    world.form_cluster(3);
    world
}

fn wait_for_promotion(world: &mut World, node: usize) {
    world.wait_until("the replica is promoted", |world| world.get_myself(node).is_primary());
}

#[test]
fn replica_with_the_most_data_replaces_a_crashed_primary_which_then_follows_it() {
    let mut world = create_cluster(7, "");
    world.network.broken_routes.insert((0, 3));
    world.expect_ok(0, "SET b 1");
    world.advance(200);
    world.crash(0);
    wait_for_promotion(&mut world, 6);
    world.stop_faults();
    world.wait_for_agreement();
    assert_eq!(world.get_myself(6).replicas.len(), 2);
    assert_eq!(world.call(6, "GET b").unwrap(), "1");
}

#[test]
fn primary_in_a_minority_refuses_writes_and_its_replica_there_is_not_elected() {
    let mut world = create_cluster(6, "");
    world.network.partitions[0] = 1;
    world.network.partitions[4] = 1;
    wait_for_promotion(&mut world, 3);
    assert!(world.call(0, "SET b 1").unwrap().starts_with("CLUSTERDOWN"));
    world.advance(10 * NODE_TIMEOUT_MS);
    assert!(world.get_myself(4).is_replica());
    world.network.heal();
    while world.get_myself(0).is_primary() {
        assert!(world.call(0, "SET b 1").unwrap().starts_with("CLUSTERDOWN"));
        world.advance(50);
    }
    world.wait_for_agreement();
}

#[test]
fn vote_waits_for_a_frozen_or_failing_disk() {
    for disk_state in [DiskState::Frozen, DiskState::Failing] {
        let mut world = create_cluster(4, "");
        world.machines[1].disk_state = disk_state;
        world.crash(0);
        world.advance(10 * NODE_TIMEOUT_MS);
        let voter = world.get_id(1);
        assert!(!world.invariants.votes.is_empty());
        assert!(world.invariants.votes.iter().all(|(id, _)| *id != voter), "{disk_state:?}");
        assert!(world.get_myself(3).is_replica());
        world.machines[1].disk_state = DiskState::Healthy;
        wait_for_promotion(&mut world, 3);
    }
}

#[test]
fn promoted_replica_takes_no_write_until_its_epoch_is_on_disk() {
    let mut world = create_cluster(4, "");
    world.machines[3].disk_state = DiskState::Frozen;
    assert_eq!(world.call(3, "CLUSTER FAILOVER TAKEOVER"), None);
    assert_eq!(world.call(3, "SET b 1"), None);
    world.advance(NODE_TIMEOUT_MS / 2);
    assert!(world.get_myself(0).is_primary());
    world.stop_faults();
    world.wait_for_agreement();
    world.expect_ok(3, "SET b 2");
}

#[test]
fn write_that_waits_for_the_aof_of_a_replaced_primary_is_never_acknowledged() {
    let mut world = create_cluster(4, "--appendonly yes");
    world.machines[0].host.as_mut().unwrap().is_data_disk_frozen = true;
    let socket = world.send(0, "SET b 1");
    world.advance(5 * NODE_TIMEOUT_MS);
    assert!(world.get_myself(3).is_replica());
    world.expect_ok(3, "CLUSTER FAILOVER FORCE");
    world.wait_until("the primary is replaced", |world| world.get_myself(0).is_replica());
    world.machines[0].host.as_mut().unwrap().is_data_disk_frozen = false;
    world.wait_for_agreement();
    let buffers = &world.network.get_socket(socket).buffers;
    assert!(buffers.is_at_eof && buffers.input.is_empty(), "{}", buffers.input.escape_ascii());
    assert_eq!(world.call(3, "EXISTS b").unwrap(), "0");
}

#[test]
fn command_reports_a_failed_save() {
    let mut world = create_cluster(3, "");
    world.machines[0].disk_state = DiskState::Failing;
    let reply = world.call(0, "CLUSTER SAVECONFIG").unwrap();
    assert!(reply.starts_with("ERR error saving the cluster node config"), "{reply}");
    world.expect_ok(0, "SET b 1");
    world.stop_faults();
    world.expect_ok(0, "CLUSTER SAVECONFIG");
}

#[test]
fn manual_failover_loses_no_acknowledged_write() {
    let mut world = create_cluster(4, "");
    world.network.delay_probability = 0.6;
    world.expect_ok(3, "CLUSTER FAILOVER");
    let mut last_count = String::new();
    while let Some(count) = world.call(0, "INCR b") {
        last_count = count;
        world.advance(50);
    }
    wait_for_promotion(&mut world, 3);
    world.wait_for_agreement();
    assert_eq!(world.call(3, "GET b").unwrap(), last_count);
}

#[test]
fn manual_failover_that_times_out_resumes_writes() {
    let mut world = create_cluster(4, "");
    world.expect_ok(3, "CLUSTER FAILOVER");
    world.machines[3].is_suspended = true;
    world.advance(200);
    assert_eq!(world.call(0, "SET b 1"), None);
    world.advance(6000);
    world.expect_ok(0, "SET b 1");
    world.stop_faults();
    world.wait_for_agreement();
    assert!(world.get_myself(3).is_replica());
}

#[test]
fn replica_that_is_stale_or_has_opted_out_is_promoted_only_by_force() {
    for is_stale in [true, false] {
        let options = if is_stale { "" } else { "--cluster-replica-no-failover yes" };
        let mut world = create_cluster(4, options);
        world.crash(0);
        if is_stale {
            world.crash(3);
            world.start(3);
        }
        world.advance(10 * NODE_TIMEOUT_MS);
        assert!(world.get_myself(3).is_replica());
        world.expect_ok(3, "CLUSTER FAILOVER FORCE");
        wait_for_promotion(&mut world, 3);
    }
}

#[test]
fn failed_primary_that_restarts_empty_does_not_erase_its_replica() {
    let mut world = create_cluster(4, "--appendonly no");
    world.expect_ok(0, "SET b 1");
    world.advance(200);
    world.crash(0);
    world.wait_until("the primary has failed", |world| {
        let primary = world.get_host(3).cluster().topology.get_my_primary();
        primary.unwrap().flags.contains(NodeFlags::FAIL)
    });
    world.start(0);
    assert!(world.call(0, "PSYNC ? -1").unwrap().starts_with("NOMASTERLINK"));
    wait_for_promotion(&mut world, 3);
    world.wait_for_agreement();
    assert_eq!(world.call(3, "GET b").unwrap(), "1");
}

#[test]
fn new_node_at_the_address_of_a_primary_does_not_erase_its_replica() {
    let mut world = create_cluster(4, "");
    world.expect_ok(0, "SET b 1");
    world.advance(200);
    world.crash(0);
    world.machines[0].disk = Default::default();
    world.start(0);
    wait_for_promotion(&mut world, 3);
    world.wait_until("the cluster is up", |world| world.get_host(3).cluster().is_up());
    assert_eq!(world.call(3, "GET b").unwrap(), "1");
}

#[test]
fn replica_keeps_its_link_to_a_primary_that_is_reset() {
    let mut world = create_cluster(4, "");
    world.expect_ok(0, "CLUSTER RESET HARD");
    world.wait_until("the primary has no address", |world| {
        world.get_host(3).cluster().get_primary_address() == Some(("", 0))
    });
    assert!(world.get_host(3).is_replication_link_up());
}

#[test]
fn one_spare_replica_migrates_to_an_orphaned_primary() {
    let mut world = create_cluster(8, "");
    world.crash(5);
    world.wait_until("a replica has migrated", |world| world.get_myself(2).replicas.len() == 2);
    world.advance(10 * NODE_TIMEOUT_MS);
    assert_eq!(world.get_myself(0).replicas.len() + world.get_myself(1).replicas.len(), 3);
}

#[test]
fn forgotten_node_is_removed_everywhere() {
    let mut world = create_cluster(5, "");
    let id = world.get_id(4);
    world.expect_ok(0, &format!("CLUSTER FORGET {id}"));
    world.advance(10 * NODE_TIMEOUT_MS);
    for node in 0..4 {
        assert_eq!(world.get_host(node).cluster().topology.find_node(&id), None);
    }
    world.expect_ok(1, &format!("CLUSTER FORGET {id}"));
}
