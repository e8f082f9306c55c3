"""The cluster clients of redis-py, ioredis and node-redis, against `kuai cluster start`."""

import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import redis
from harness import HOST, TIMEOUT_SECONDS, ServerTest, listening
from redis.cluster import LoadBalancingStrategy

NODE_COUNT = 6


def find_free_ports():
    """Returns the first of NODE_COUNT free ports. They and their bus ports are below the ephemeral range."""
    while True:
        first_port = random.randrange(12000, 22000)
        if not any(listening(first_port + offset + index) for offset in (0, 10000) for index in range(NODE_COUNT)):
            return first_port


class Cluster(ServerTest):
    def start_server(self):
        self.port = find_free_ports()
        options = "bind 127.0.0.1\nrepl-ping-replica-period 1\ncluster-ping-interval 100\n"
        (self.directory / "kuai.conf").write_text(options)
        self.addCleanup(self.run_cluster_command, "stop")
        self.run_cluster_command("start", "--port", str(self.port), "--primaries", "3", "--replicas", "1")
        # As in Redis, CLUSTER SLOTS lists a replica once that has received some of its primary's stream.
        for index in range(NODE_COUNT):
            with redis.Redis(HOST, self.port + index) as node:
                self.wait_until(lambda: all(len(shard) == 4 for shard in node.execute_command("CLUSTER SLOTS")))

    def run_cluster_command(self, *arguments):
        command = [os.environ["KUAI_SERVER"], "cluster", *arguments, "--dir", self.directory]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=TIMEOUT_SECONDS)

    def connect_cluster(self, **options):
        return self.enterContext(redis.RedisCluster(HOST, self.port, decode_responses=True, **options))

    def test_redis_py_spreads_commands_over_the_nodes(self):
        for protocol in (2, 3):
            with self.subTest(protocol=protocol):
                db = self.connect_cluster(protocol=protocol)
                db.flushall()
                items = {f"item:{number}": str(number) for number in range(300)}
                db.mset_nonatomic(items)
                self.assertEqual(db.mget_nonatomic(list(items)), list(items.values()))
                self.assertEqual(set(db.scan_iter()), set(items))
                self.assertEqual(db.dbsize(target_nodes=db.PRIMARIES), 300)
                transaction = db.pipeline(transaction=True).incr("{cart}:count").rpush("{cart}:items", "tea")
                self.assertEqual(transaction.execute(), [1, 1])
                self.assertEqual(db.eval("return redis.call('GET', KEYS[1])", 1, "item:7"), "7")

    def test_redis_py_reads_from_replicas(self):
        self.connect_cluster().set("price", "2")
        db = self.connect_cluster(load_balancing_strategy=LoadBalancingStrategy.ROUND_ROBIN_REPLICAS)
        self.wait_until(lambda: db.get("price") == "2")
        replicas = [node.redis_connection for node in db.get_replicas()]
        self.assertTrue(any("cmdstat_get" in replica.info("commandstats") for replica in replicas))

    def test_redis_py_loses_no_write_while_its_slot_moves(self):
        db, admin = self.connect_cluster(), self.connect_cluster()
        keys = [f"{{moving}}:{number}" for number in range(200)]
        db.mset(dict.fromkeys(keys, 0))
        is_moved = threading.Event()

        def increment_until_moved():
            round_count = 0
            while not is_moved.is_set():
                round_count += 1
                for key in keys:
                    db.incr(key)
            return round_count

        slot, source = admin.keyslot(keys[0]), admin.get_node_from_key(keys[0])
        target = next(node for node in admin.get_primaries() if node != source)
        source_id, target_id = admin.cluster_myid(source), admin.cluster_myid(target)
        call_source, call_target = source.redis_connection.execute_command, target.redis_connection.execute_command
        with ThreadPoolExecutor() as pool:
            writer = pool.submit(increment_until_moved)
            try:
                call_target("CLUSTER SETSLOT", slot, "IMPORTING", source_id)
                call_source("CLUSTER SETSLOT", slot, "MIGRATING", target_id)
                while batch := call_source("CLUSTER GETKEYSINSLOT", slot, 1):
                    source.redis_connection.migrate(HOST, target.port, batch, 0, 10000)
                call_target("CLUSTER SETSLOT", slot, "NODE", target_id)
                call_source("CLUSTER SETSLOT", slot, "NODE", target_id)
            finally:
                is_moved.set()
        self.assertEqual(set(db.mget(keys)), {str(writer.result())})
        self.assertEqual(target.redis_connection.dbsize(), len(keys))

    def test_ioredis_and_node_redis(self):
        self.run_node_program("with_cluster_clients.cjs")
