const assert = require("node:assert/strict");
const test = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { createClient, WatchError } = require("redis");

async function connect(context, options) {
  const db = await createClient({ url: process.env.SERVER_URL, ...options }).connect();
  context.after(() => db.destroy());
  return db;
}

for (const RESP of [2, 3]) {
  test(`typed replies in RESP${RESP}`, async (context) => {
    const db = await connect(context, { RESP });
    await db.flushAll();
    const transaction = db.multi().hSet("cart", { tea: 2 }).zAdd("board", { value: "tea", score: 1.5 });
    assert.deepEqual(await transaction.xAdd("log", "1-1", { a: "1" }).exec(), [1, 1, "1-1"]);
    assert.deepEqual({ ...(await db.hGetAll("cart")) }, { tea: "2" });
    assert.deepEqual(await db.zRangeWithScores("board", 0, -1), [{ value: "tea", score: 1.5 }]);
    assert.equal((await db.xRange("log", "-", "+"))[0].message.a, "1");
    assert.equal(await db.get("absent"), null);
  });

  test(`WATCH and pub/sub in RESP${RESP}`, async (context) => {
    const [db, other] = [await connect(context, { RESP }), await connect(context, { RESP })];
    await db.watch("stock");
    await other.incr("stock");
    await assert.rejects(db.multi().incr("stock").exec(), WatchError);

    let listener;
    const heard = new Promise((resolve) => (listener = resolve));
    await other.pSubscribe("news.*", listener);
    await db.publish("news.tea", "ready");
    assert.equal(await heard, "ready");
  });
}

test("the client-side cache is used and invalidated", async (context) => {
  const db = await connect(context, {});
  const cached = await connect(context, { RESP: 3, clientSideCache: { maxEntries: 10 } });
  await db.set("price", "1");
  assert.deepEqual([await cached.get("price"), await cached.get("price")], ["1", "1"]);
  assert.equal(cached.clientSideCache.stats().hitCount, 1);
  await db.set("price", "2");
  while ((await cached.get("price")) !== "2") await sleep(10);
});
