const assert = require("node:assert/strict");
const { once } = require("node:events");
const test = require("node:test");
const { Cluster } = require("ioredis");
const { createCluster } = require("redis");

const url = new URL(process.env.SERVER_URL);
const keys = Array.from({ length: 300 }, (_, number) => `item:${number}`);

function connectIoredis(context, options = {}) {
  const db = new Cluster([{ host: url.hostname, port: Number(url.port) }], options);
  context.after(() => db.disconnect());
  return db;
}

async function connectNodeRedis(context, options) {
  const db = await createCluster({ rootNodes: [{ url: url.href }], ...options }).connect();
  context.after(() => db.destroy());
  return db;
}

test("ioredis spreads keys over the primaries", async (context) => {
  const db = connectIoredis(context, { enableAutoPipelining: true });
  await Promise.all(keys.map((key) => db.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => db.get(key))), keys);
  const sizes = await Promise.all(db.nodes("master").map((node) => node.dbsize()));
  assert.deepEqual(sizes.map((size) => size > 50), [true, true, true]);
  assert.deepEqual(await db.multi().incr("{a}:1").incr("{a}:2").exec(), [[null, 1], [null, 1]]);
  await assert.rejects(connectIoredis(context).rename("item:1", "item:2"), /CROSSSLOT/);
});

test("ioredis receives global and sharded messages", async (context) => {
  const [db, subscriber] = [connectIoredis(context), connectIoredis(context, { shardedSubscribers: true })];
  await once(subscriber, "ready");
  await subscriber.subscribe("news");
  await subscriber.ssubscribe("orders");
  const messages = Promise.all([once(subscriber, "message"), once(subscriber, "smessage")]);
  await db.publish("news", "ready");
  await db.spublish("orders", "tea");
  assert.deepEqual((await messages).map((event) => event.slice(0, 2)), [["news", "ready"], ["orders", "tea"]]);
});

for (const RESP of [2, 3]) {
  test(`node-redis routes commands and messages in RESP${RESP}`, async (context) => {
    const db = await connectNodeRedis(context, { RESP });
    await Promise.all(keys.map((key) => db.set(key, `${RESP}`)));
    assert.deepEqual(new Set(await Promise.all(keys.map((key) => db.get(key)))), new Set([`${RESP}`]));
    assert.deepEqual(await db.multi().incr(`{${RESP}}:1`).incr(`{${RESP}}:2`).exec(), [1, 1]);
    assert.equal(db.masters.length, 3);

    const { promise: message, resolve: listener } = Promise.withResolvers();
    await db.sSubscribe("orders", listener);
    await db.sPublish("orders", "tea");
    assert.equal(await message, "tea");
  });
}
