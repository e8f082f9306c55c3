"""Gives each test an empty server of its own, and ends every process that the test starts."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import redis

HERE = Path(__file__).parent
HOST = "127.0.0.1"
TIMEOUT_SECONDS = 60

# These would point the software at the user's own servers.
for name in [name for name in os.environ if name.startswith(("CELERY_", "REDIS_", "RQ_"))]:
    del os.environ[name]


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.start_server()
        self.db = self.connect()

    def start_server(self):
        self.port = free_port()
        self.spawn(os.environ["KUAI_SERVER"], "--bind", HOST, "--port", str(self.port), "--save", "")
        self.wait_until(lambda: listening(self.port))

    @property
    def url(self):
        return f"redis://{HOST}:{self.port}/0"

    def connect(self, **options):
        return self.enterContext(redis.Redis(HOST, self.port, **options))

    def spawn(self, *command):
        """Starts a process that finds the server's address in SERVER_URL."""
        environment = {**os.environ, "SERVER_URL": self.url, "PYTHONPATH": str(HERE)}
        with open(self.directory / "log", "ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self.addCleanup(stop, process)
        return process

    def run_node_program(self, program):
        node = self.spawn("node", HERE / program)
        self.wait_until(lambda: node.poll() is not None)
        self.assertEqual(node.returncode, 0, self.log())

    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                self.fail(f"gave up waiting; the processes printed:\n{self.log()}")
            time.sleep(0.02)


def stop(process):
    """Workers fork, so the whole process group goes."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
