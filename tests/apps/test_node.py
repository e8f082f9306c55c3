"""Runs the Node.js programs beside this file, each against a server of its own."""

from harness import ServerTest


class Node(ServerTest):
    def test_ioredis(self):
        self.run_node_program("with_ioredis.cjs")

    def test_node_redis(self):
        self.run_node_program("with_node_redis.cjs")

    def test_bullmq(self):
        self.run_node_program("with_bullmq.cjs")
