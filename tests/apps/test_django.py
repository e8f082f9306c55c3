from django.core.cache.backends.redis import RedisCache
from harness import ServerTest


class DjangoCache(ServerTest):
    def setUp(self):
        super().setUp()
        self.cache = RedisCache(self.url, {})

    def test_stores_objects_and_counts(self):
        cache = self.cache
        cache.set_many({"user": {"name": "Ada", "tags": [1, 2]}, "visits": 1})
        self.assertFalse(cache.add("user", "someone else"))
        self.assertEqual(cache.incr("visits", 41), 42)
        self.assertEqual(
            cache.get_many(["user", "visits", "absent"]), {"user": {"name": "Ada", "tags": [1, 2]}, "visits": 42}
        )
        self.assertTrue(cache.delete("user"))
        self.assertEqual(cache.get_or_set("user", "Bo"), "Bo")
        cache.clear()
        self.assertEqual(self.db.dbsize(), 0)

    def test_entries_expire_unless_touched(self):
        self.cache.set("kept", 1, timeout=1)
        self.assertTrue(self.cache.touch("kept", None))
        self.cache.set("brief", 1, timeout=1)
        self.wait_until(lambda: not self.cache.has_key("brief"))
        self.assertEqual(self.cache.get("kept"), 1)
