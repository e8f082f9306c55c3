import contextlib
import http.client

from harness import HOST, TIMEOUT_SECONDS, ServerTest, free_port, listening


class PrometheusExporter(ServerTest):
    def scrape(self):
        port = free_port()
        self.spawn(
            "prometheus-redis-exporter",
            f"-redis.addr={self.url}",
            f"-web.listen-address={HOST}:{port}",
            "-check-keys=db0=jobs",
            "-check-streams=db0=log",
            "-export-client-list",
            "-include-config-metrics",
        )
        self.wait_until(lambda: listening(port))
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def test_reports_true_figures(self):
        self.db.config_set("maxmemory", 1 << 30)
        self.db.set("session", 1, ex=1000)
        self.db.rpush("jobs", 1, 2, 3)
        self.db.xadd("log", {"a": 1})
        self.db.xgroup_create("log", "readers", 0)
        self.db.xreadgroup("readers", "ada", {"log": ">"})
        self.assertRaisesRegex(Exception, "WRONGTYPE", self.db.incr, "jobs")

        metrics = self.scrape()
        expected = {
            "redis_up": 1,
            'redis_exporter_last_scrape_error{err=""}': 0,
            'redis_db_keys{db="db0"}': 3,
            'redis_db_keys_expiring{db="db0"}': 1,
            'redis_commands_total{cmd="rpush"}': 1,
            'redis_errors_total{err="WRONGTYPE"}': 1,
            'redis_key_size{db="db0",key="jobs"}': 3,
            'redis_stream_length{db="db0",stream="log"}': 1,
            'redis_stream_group_messages_pending{db="db0",group="readers",stream="log"}': 1,
            "redis_config_maxmemory": 1 << 30,
            "redis_connected_clients": 2,
        }
        self.assertEqual({name: metrics.get(name) for name in expected}, expected)
        self.assertGreater(metrics["redis_memory_used_bytes"], 0)
        for family in ("redis_slowlog_length", "redis_latency_percentiles_usec", "redis_connected_clients_details"):
            self.assertTrue(any(name.startswith(family) for name in metrics), family)
        self.assertNotIn("level=error", self.log())
