import sys
from datetime import timedelta

import celery
import jobs
import rq
from harness import HERE, TIMEOUT_SECONDS, ServerTest


class Celery(ServerTest):
    def test_a_worker_runs_tasks_chains_chords_and_retries(self):
        self.spawn(sys.executable, HERE / "jobs.py")
        app = self.enterContext(jobs.celery_app(self.url))
        add, total = app.tasks["add"], app.tasks["total"]

        self.assertEqual(add.delay(2, 3).get(TIMEOUT_SECONDS), 5)
        self.assertEqual(add.apply_async((1, 1), countdown=0.2, priority=5).get(TIMEOUT_SECONDS), 2)
        self.assertEqual((add.s(1, 2) | add.s(10))().get(TIMEOUT_SECONDS), 13)
        self.assertEqual(celery.chord([add.s(n, n) for n in range(20)], total.s())().get(TIMEOUT_SECONDS), 380)
        self.assertEqual(app.tasks["retry"].delay().get(TIMEOUT_SECONDS), 2)
        self.assertRaisesRegex(ValueError, "always fails", app.tasks["fail"].delay().get, TIMEOUT_SECONDS)
        self.assertEqual(len(app.control.ping(timeout=TIMEOUT_SECONDS, limit=1)), 1)


class RQ(ServerTest):
    def test_a_worker_runs_dependent_scheduled_and_failing_jobs(self):
        queue = rq.Queue(connection=self.db)
        self.spawn(sys.executable, "-m", "rq.cli", "worker", "--url", self.url, "--with-scheduler")
        first = queue.enqueue(jobs.add, 2, 3)
        second = queue.enqueue(jobs.total, [1, 2, 3], depends_on=first)
        later = queue.enqueue_in(timedelta(seconds=1), jobs.add, 4, 4)
        doomed = queue.enqueue(jobs.fail, retry=rq.Retry(max=2))

        self.wait_until(lambda: second.is_finished and later.is_finished and doomed.is_failed)
        self.assertEqual([job.return_value() for job in (first, second, later)], [5, 6, 8])
        self.assertIn("always fails", doomed.latest_result().exc_string)
        self.assertEqual(queue.failed_job_registry.get_job_ids(), [doomed.id])
        self.assertEqual((queue.count, rq.Worker.count(connection=self.db)), (0, 1))
