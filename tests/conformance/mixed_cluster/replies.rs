//! CLUSTER's replies, against those of Redis.

use crate::common::cluster_nodes::Program::{Kuai, Redis};
use crate::common::cluster_nodes::{ClusterNode, wait_for_agreement};

/// `MYSELF` and `PEER` stand for node IDs. They run on a primary that has one peer, also a primary.
const REQUESTS: &str = "\
    CLUSTER MEET 127.0.0.1 x; CLUSTER MEET 127.0.0.1 1 x; CLUSTER MEET nowhere 1; \
    CLUSTER MEET 127.0.0.1 0; CLUSTER MEET 127.0.0.1 60000; CLUSTER MEET 127.0.0.1 1 2 3; \
    CLUSTER ADDSLOTS 1; CLUSTER ADDSLOTS 16384; CLUSTER ADDSLOTS x; CLUSTER DELSLOTS 1 1; \
    CLUSTER DELSLOTS 1 3; CLUSTER DELSLOTS 1; CLUSTER DELSLOTSRANGE 9 8; CLUSTER DELSLOTSRANGE 7 8 9; \
    CLUSTER DELSLOTSRANGE 10 20 20 30; CLUSTER DELSLOTSRANGE 10 20 63 65; CLUSTER SLOTS; \
    CLUSTER ADDSLOTSRANGE 10 20 63 65 1 1 3 3; CLUSTER SLOTS; HELLO 3; CLUSTER SLOTS; \
    CONFIG SET cluster-preferred-endpoint-type hostname; CLUSTER SLOTS; \
    CONFIG SET cluster-announce-hostname a.example; CLUSTER SLOTS; \
    CONFIG SET cluster-preferred-endpoint-type unknown-endpoint; CLUSTER SLOTS; \
    CONFIG SET cluster-announce-hostname a_b; CONFIG SET cluster-announce-human-nodename a,b; \
    CLUSTER SETSLOT 1 IMPORTING PEER; CLUSTER SETSLOT 1 MIGRATING x; CLUSTER SETSLOT 1 NODE x; \
    CLUSTER SETSLOT 1 STABLE x; CLUSTER SETSLOT -1 STABLE; CLUSTER SETSLOT 1 MIGRATING PEER; \
    CLUSTER SETSLOT 1 STABLE; CLUSTER SETSLOT 1 NODE PEER; CLUSTER SETSLOT 1 MIGRATING PEER; \
    CLUSTER SETSLOT 1 NODE MYSELF; SET b 1; CLUSTER SETSLOT 3300 NODE PEER; CLUSTER FLUSHSLOTS; \
    CLUSTER RESET; CLUSTER RESET x; CLUSTER RESET HARD x; CLUSTER REPLICATE MYSELF; CLUSTER REPLICATE PEER; \
    CLUSTER REPLICATE x; CLUSTER REPLICAS MYSELF; CLUSTER SLAVES x; CLUSTER FAILOVER; CLUSTER FAILOVER x; \
    CLUSTER FAILOVER FORCE x; CLUSTER FORGET MYSELF; CLUSTER FORGET x; CLUSTER COUNT-FAILURE-REPORTS PEER; \
    CLUSTER COUNT-FAILURE-REPORTS x; CLUSTER SET-CONFIG-EPOCH -1; CLUSTER SET-CONFIG-EPOCH x; \
    CLUSTER SET-CONFIG-EPOCH 9; CLUSTER BUMPEPOCH; CLUSTER BUMPEPOCH; CLUSTER SAVECONFIG; \
    REPLICAOF NO ONE; FAILOVER; INFO cluster; CLUSTER FORGET PEER; CLUSTER FORGET PEER; \
    CLUSTER SET-CONFIG-EPOCH 9; CLUSTER SHARDS; CLUSTER LINKS; FLUSHALL; CLUSTER FLUSHSLOTS; \
    CLUSTER SLOTS; CLUSTER RESET HARD; CLUSTER SET-CONFIG-EPOCH 9";

#[test]
fn membership_commands_answer_as_in_redis() {
    let [actual, expected] = [Kuai, Redis].map(|program| {
        let nodes = [(); 2].map(|()| ClusterNode::start(program, "--cluster-announce-port 7000"));
        nodes[0].expect_ok("CLUSTER SET-CONFIG-EPOCH 1");
        nodes[1].expect_ok("CLUSTER SET-CONFIG-EPOCH 2");
        nodes[0].expect_ok("CLUSTER ADDSLOTSRANGE 0 16383");
        nodes[1].meet(&nodes[0]);
        wait_for_agreement(&nodes);
        // Gossip must not change anything from here on, and a gap must not delay the SET.
        nodes[1].server.send_signal("STOP");
        nodes[0]
            .expect_ok("CONFIG SET cluster-node-timeout 60000 cluster-require-full-coverage no");
        let mut client = nodes[0].server.connect();
        let run = |request: &str| {
            let line = request.replace("MYSELF", &nodes[0].id).replace("PEER", &nodes[1].id);
            let mut reply = client.run(&line);
            if request == "HELLO 3" {
                reply = reply.items[9].clone();
            }
            format!("{request}: {reply:?}").replace(&nodes[0].id, "MYSELF")
        };
        REQUESTS.split("; ").map(run).collect::<Vec<_>>()
    });
    let differences: Vec<_> =
        actual.iter().zip(&expected).filter(|pair| pair.0 != pair.1).collect();
    assert!(differences.is_empty(), "{differences:#?}");
}
