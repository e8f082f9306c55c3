// What kuai-tour refuses, and what it leaves behind.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { request } from "node:http";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { startTour } from "./harness.js";

async function post(address, line, headers = {}) {
  const sent = request(`${address}api/client/1`, { method: "POST", headers, agent: false }).end(
    line,
  );
  const [response] = await once(sent, "response");
  const body = await text(response);
  return response.statusCode === 200 ? JSON.parse(body) : response.statusCode;
}

test("only the tour's own page may run a command", async (context) => {
  const { address, stop } = await startTour();
  context.after(stop);
  const { origin, port, hostname } = new URL(address);
  assert.equal(hostname, "127.0.0.1");
  assert.equal(await post(`${origin}/`, "INCR n"), 403);
  assert.equal(await post(`${origin}/${"0".repeat(32)}/`, "INCR n"), 403);
  assert.equal(await post(address, "INCR n", { host: `other.invalid:${port}` }), 403);
  assert.equal(await post(address, "INCR n", { origin: "http://other.invalid" }), 403);
  assert.deepEqual(await post(address, "INCR n", { origin }), { reply: "1" });
  assert.match((await post(address, "x".repeat(70_000))).failure, /at most/);
  assert.match((await post(address, "REPLICAOF NO ONE")).failure, /does not run/);
});

test("Ctrl-C ends the scratch server and removes its folder", async (context) => {
  const { address, socket, stop } = await startTour();
  context.after(stop);
  const { reply } = await post(address, "INFO server");
  assert.match(reply, /tcp_port:0\b/);
  const server = reply.match(/process_id:(\d+)/)[1];
  assert.ok(existsSync(socket) && process.kill(server, 0));
  assert.equal(await stop(), 0);
  assert.ok(!existsSync(dirname(socket)));
  assert.throws(() => process.kill(server, 0), { code: "ESRCH" });
});
