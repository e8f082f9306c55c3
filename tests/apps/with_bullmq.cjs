const assert = require("node:assert/strict");
const test = require("node:test");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");

const { hostname: host, port } = new URL(process.env.SERVER_URL);
const connection = { host, port: Number(port) };

/** Opens a queue with a worker. `finish` waits for a job's result through the queue's event stream. */
async function open(context, name, processor) {
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, lastEventId: "0-0" });
  const worker = new Worker(name, processor, { connection, concurrency: 4 });
  const parts = [worker, events, queue];
  context.after(() => Promise.all(parts.map((part) => part.close())));
  await Promise.all(parts.map((part) => part.waitUntilReady()));
  return { queue, finish: (job) => job.waitUntilFinished(events) };
}

test("every job in a batch gives its result", async (context) => {
  const { queue, finish } = await open(context, "squares", async (job) => job.data.n ** 2);
  const numbers = Array.from({ length: 50 }, (_, n) => n);
  const jobs = await queue.addBulk(numbers.map((n) => ({ name: "square", data: { n }, opts: { priority: n % 3 } })));
  assert.deepEqual(await Promise.all(jobs.map(finish)), numbers.map((n) => n ** 2));
  assert.equal(await queue.getCompletedCount(), 50);
});

test("a delayed job waits for its time", async (context) => {
  const { queue, finish } = await open(context, "delays", async () => Date.now());
  const job = await queue.add("later", {}, { delay: 300 });
  assert.ok((await finish(job)) >= job.timestamp + 300);
});

test("a job is retried until it succeeds or runs out of attempts", async (context) => {
  const { queue, finish } = await open(context, "retries", async (job) => {
    if (job.attemptsMade < 2) throw new Error("not yet");
    return job.attemptsMade;
  });
  const backoff = { type: "exponential", delay: 20 };
  assert.equal(await finish(await queue.add("patient", {}, { attempts: 3, backoff })), 2);
  await assert.rejects(finish(await queue.add("hasty", {}, { attempts: 2, backoff })), /not yet/);
  assert.equal(await queue.getFailedCount(), 1);
});

test("a flow's parent sees the results of its children", async (context) => {
  const { finish } = await open(context, "flows", async (job) => {
    const parts = Object.values(await job.getChildrenValues());
    return parts.reduce((sum, part) => sum + part, job.data.n);
  });
  const flows = new FlowProducer({ connection });
  context.after(() => flows.close());
  const node = (n, children) => ({ name: "sum", queueName: "flows", data: { n }, children });
  const { job } = await flows.add(node(1, [node(20), node(300, [node(4000)])]));
  assert.equal(await finish(job), 4321);
});
