from concurrent.futures import ThreadPoolExecutor

import redis
from harness import TIMEOUT_SECONDS, ServerTest
from redis.cache import CacheConfig


class RedisPy(ServerTest):
    def test_every_type_in_both_protocols(self):
        for protocol in (2, 3):
            with self.subTest(protocol=protocol):
                db = self.connect(protocol=protocol, decode_responses=True, client_name="shop")
                db.flushall()
                pipeline = db.pipeline().set("name", "快", ex=100).hset("cart", mapping={"tea": 2})
                pipeline.rpush("jobs", 1, 2).sadd("likes", 7).zadd("board", {"tea": 1.5})
                self.assertEqual(pipeline.xadd("log", {"a": 1}, id="1-1").execute(), [True, 1, 2, 1, 1, "1-1"])
                self.assertEqual(db.get("name"), "快")
                self.assertEqual(db.hgetall("cart"), {"tea": "2"})
                self.assertEqual(db.lrange("jobs", 0, -1), ["1", "2"])
                self.assertEqual(set(db.smembers("likes")), {"7"})
                self.assertEqual(db.zscore("board", "tea"), 1.5)
                self.assertEqual(db.xrange("log"), [("1-1", {"a": "1"})])
                self.assertEqual(set(db.scan_iter(count=2)), {"name", "cart", "jobs", "likes", "board", "log"})
                self.assertEqual(db.client_info()["name"], "shop")
                self.assertRaisesRegex(redis.ResponseError, "WRONGTYPE", db.incr, "cart")

    def test_a_watched_key_that_changes_aborts_the_transaction(self):
        with self.db.pipeline() as transaction:
            transaction.watch("stock")
            self.connect().set("stock", 1)
            transaction.multi()
            self.assertRaises(redis.WatchError, transaction.set("stock", 2).execute)
        self.assertEqual(self.db.get("stock"), b"1")

    def test_a_lock_keeps_threads_apart(self):
        def add_one(_):
            with self.db.lock("lock", timeout=TIMEOUT_SECONDS, sleep=0.001, blocking_timeout=TIMEOUT_SECONDS):
                self.db.set("total", int(self.db.get("total") or 0) + 1)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add_one, range(100)))
        self.assertEqual(self.db.get("total"), b"100")

    def test_only_its_owner_extends_or_releases_a_lock(self):
        lock = self.db.lock("lock", timeout=100)
        self.assertTrue(lock.acquire(blocking=False))
        lock.extend(100)
        self.assertGreater(self.db.ttl("lock"), 100)
        self.db.set("lock", "another owner")
        self.assertRaises(redis.exceptions.LockNotOwnedError, lock.release)
        self.assertEqual(self.db.get("lock"), b"another owner")

    def test_the_client_side_cache_is_used_and_invalidated(self):
        cached = self.connect(protocol=3, cache_config=CacheConfig())
        self.db.set("price", 1)
        self.assertEqual([cached.get("price") for _ in range(20)], [b"1"] * 20)
        self.assertEqual(self.db.info("commandstats")["cmdstat_get"]["calls"], 1)
        self.db.set("price", 2)
        self.wait_until(lambda: cached.get("price") == b"2")

    def test_a_subscriber_hears_its_pattern(self):
        with self.db.pubsub() as subscriber:
            subscriber.psubscribe("news.*")
            self.assertEqual(subscriber.get_message(timeout=TIMEOUT_SECONDS)["type"], "psubscribe")
            self.assertEqual(self.db.publish("news.tea", "ready"), 1)
            message = subscriber.get_message(timeout=TIMEOUT_SECONDS)
        self.assertEqual((message["channel"], message["data"]), (b"news.tea", b"ready"))
