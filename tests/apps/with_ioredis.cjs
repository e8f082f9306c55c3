const assert = require("node:assert/strict");
const { once } = require("node:events");
const test = require("node:test");
const { Redis } = require("ioredis");

function connect(context, options = {}) {
  const db = new Redis(process.env.SERVER_URL, options);
  context.after(() => db.disconnect());
  return db;
}

test("a transaction reports each result and error", async (context) => {
  const db = connect(context, { connectionName: "shop" });
  const results = await db.multi().hset("cart", { tea: 2 }).incr("cart").hgetall("cart").exec();
  assert.match(results[1][0].message, /^WRONGTYPE/);
  assert.deepEqual(results[2], [null, { tea: "2" }]);
  assert.equal(await db.client("GETNAME"), "shop");
});

test("automatic pipelines and scan streams miss no key", async (context) => {
  const db = connect(context, { enableAutoPipelining: true });
  const keys = Array.from({ length: 2000 }, (_, n) => `item:${n}`);
  await Promise.all(keys.map((key) => db.set(key, Buffer.from([0, 255]))));
  assert.deepEqual(await db.getBuffer("item:7"), Buffer.from([0, 255]));
  const pages = await db.scanStream({ match: "item:*" }).toArray();
  assert.deepEqual(new Set(pages.flat()), new Set(keys));
});

test("a Lua command survives SCRIPT FLUSH", async (context) => {
  const db = connect(context);
  db.defineCommand("add", { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });
  assert.equal(await db.add("sum", 2), 2);
  await db.script("FLUSH");
  assert.equal(await db.add("sum", 3), 5);
});

test("messages and jobs reach those who wait", async (context) => {
  const [db, subscriber, worker] = [connect(context), connect(context), connect(context)];
  await subscriber.subscribe("news");
  const waits = Promise.all([once(subscriber, "message"), worker.brpop("jobs", 0)]);
  await db.pipeline().publish("news", "ready").lpush("jobs", "brew").exec();
  assert.deepEqual(await waits, [["news", "ready"], ["jobs", "brew"]]);
});
