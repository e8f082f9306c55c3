// The page, used as a learner uses it.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { after, afterEach, before, test } from "node:test";

import { openLesson, openPage, settle, startBrowser, startTour, type } from "./harness.js";

/** What each lesson must have drawn by its end. */
const PICTURES = [
  ".bars",
  ".move",
  ".byte.value",
  ".byte.trailer",
  ".chain",
  ".intset",
  ".tower.taken",
  ".byte.head",
  ".route",
];

const problems = [];
let tour, browser, page;

before(async () => {
  tour = await startTour();
  browser = await startBrowser();
  page = await openPage(browser, tour, problems);
  // A debug build would spend the full two seconds on every measurement.
  await page.route("**/api/measure", (route) =>
    route.continue({
      postData: route
        .request()
        .postData()
        .replace(/-n (\d+)/, (_, n) => `-n ${Math.ceil(n / 100)}`),
    }),
  );
});
afterEach(() => assert.deepEqual(problems.splice(0), []));
after(() => Promise.all([browser?.close(), tour?.stop()]));

const texts = (selector) => page.locator(selector).allTextContents();

/** Each command of a code block, with the lines that the lesson says it answers. */
function commandsOf(block) {
  const commands = [];
  for (const line of block.trimEnd().split("\n").slice(1)) {
    if (/^(2?>|redis-|!)/.test(line)) commands.push({ line, replies: [] });
    else if (line.startsWith("2< "))
      commands.findLast((it) => it.line.startsWith("2>")).replies.push(line.slice(3));
    else if (!line.startsWith("+")) commands.at(-1).replies.push(line);
  }
  return commands;
}

function assertAnswers(output, { line, replies }) {
  assert.doesNotMatch(output, /^\(error\)|^$/, line);
  if (line.startsWith("redis-benchmark")) assert.match(output, /^[\d,]+\/.* [\d.]+\s[nµm]?s$/);
  replies.forEach((reply, index) => {
    const pattern = reply
      .split("...")
      .map((part) => part.replace(/[^\w\s]/g, "\\$&"))
      .join(".*");
    const end = line.includes("EXPLAIN") ? "" : "$";
    assert.match(output.split("\n")[index] ?? "", new RegExp(`^${pattern}${end}`), line);
  });
}

for (const language of ["en", "zh"]) {
  const folder = new URL(`../../docs/tour/${language}/`, import.meta.url);
  const files = readdirSync(folder).sort();
  assert.equal(files.length, PICTURES.length);

  files.forEach((file, index) =>
    test(`${language}/${file} runs as it is written`, async () => {
      const markdown = readFileSync(new URL(file, folder), "utf8");
      await openLesson(page, `${language}/${index + 1}`);
      assert.deepEqual(await texts("h1"), [markdown.match(/^# (.*)/)[1]]);
      const blocks = markdown
        .split("```")
        .filter((_, at) => at % 2 === 1)
        .map(commandsOf);
      let drawn = 0;
      for (const [at, commands] of blocks.entries()) {
        const block = page.locator(".block").nth(at);
        await block.locator("button").last().click();
        await settle(page);
        const outputs = await block.locator("output").allTextContents();
        assert.equal(outputs.length, commands.length);
        commands.forEach((command, step) => assertAnswers(outputs[step], command));
        drawn += await page.locator(`#picture ${PICTURES[index]}`).count();
        const picture = await page.textContent("#picture");
        assert.doesNotMatch(picture, /undefined|NaN|\[object/);
        assert.deepEqual(await texts("#picture .failed"), []);
        if (language === "zh")
          assert.doesNotMatch(`${await texts(".reasons dd")}`, /\b[a-z]+ [a-z]+\b/);
      }
      assert.ok(drawn > 0, `no ${PICTURES[index]} was drawn`);

      await page.click('[data-view="plots"]');
      await page.waitForSelector(".waits");
      assert.equal(
        await page.locator(".waits").count(),
        markdown.match(/^redis-benchmark/gm).length,
      );
      const link = await page.locator('#lesson a[target="_blank"]').evaluate((link) => link.href);
      const source = new URL(`../../${link.slice(tour.address.length)}`, import.meta.url);
      assert.equal(await (await fetch(link)).text(), readFileSync(source, "utf8"));
    }),
  );
}

test("each step of a rehash splits one bucket's keys between two new ones", async () => {
  await openLesson(page, "en/2");
  for (const line of ["DEBUG POPULATE 64", "DEBUG REHASH HOLD", "SET one more"])
    await type(page, line);
  const rows = () =>
    page.$$eval(".move:not(.titles)", (rows) =>
      rows.map((row) => {
        const tags = (bucket) => [...bucket.querySelectorAll(".tag")].map((tag) => tag.textContent);
        const [old, ...fresh] = [...row.querySelectorAll(".bucket")].map(tags);
        return { old, fresh: fresh.flat().sort() };
      }),
    );
  const expected = await rows();
  assert.equal(expected.flatMap((row) => row.old).length, 65);
  for (let moved = 0; moved < 7; moved++) {
    await page.click(".step-rehash");
    await settle(page);
    expected[moved] = { old: [], fresh: expected[moved].old.sort() };
    assert.deepEqual(await rows(), expected);
  }
  await page.click(".finish-rehash");
  await settle(page);
  assert.equal((await texts(".buckets .bucket")).length, 16);
  assert.equal((await texts(".buckets .tag")).length, 65);
});

test("keys and values that contain HTML are shown as text", async () => {
  await openLesson(page, "en/3");
  const html = "<img src=x onerror=alert(1)>";
  await type(page, `SET "${html}" "${html}"`);
  assert.deepEqual(await texts(".route .name"), [html]);
  assert.equal(await type(page, `GET "${html}"`), `"${html}"`);
  await type(page, `HSET hash "${html}" 快`);
  assert.deepEqual(await texts(".group b"), [html, "快"]);
  await type(page, `ZADD zset 1 "${html}" 2 ${"long".repeat(20)}`);
  assert.equal((await texts(".tower b"))[0], html);
  assert.match(await type(page, `"${html}"`), /unknown command '<img/);
  assert.equal(await page.locator("img").count(), 0);
});

test("the loop's figures show a pipeline sharing its reads", async () => {
  await openLesson(page, "en/1");
  const commandsPerRead = async (pipeline) => {
    await type(page, "CONFIG RESETSTAT");
    await type(page, `redis-benchmark -n 100000 -P ${pipeline} PING`);
    await type(page, "EXPLAIN LOOP");
    return Number((await texts(".figures b"))[1]);
  };
  assert.ok((await commandsPerRead(1)) < 1.1);
  assert.ok((await commandsPerRead(50)) > 20);
});

test("the picture follows the console to another database", async () => {
  await openLesson(page, "en/6");
  for (const line of ["SADD ids 1", "SELECT 3", "SADD ids 70000"]) await type(page, line);
  assert.equal((await texts(".byte.cell")).length, 4);
  for (const line of ["SELECT 0", "SCARD ids"]) await type(page, line);
  assert.equal((await texts(".byte.cell")).length, 2);
});

test("the arrow key runs the next command, and a change of language keeps the place", async () => {
  await openLesson(page, "en/3");
  await page.keyboard.press("ArrowRight");
  await settle(page);
  await page.click("#language");
  await page.waitForSelector('body[data-ready="zh/3"]');
  assert.deepEqual(await texts('[data-state="done"] output'), ["OK"]);
  assert.equal(await type(page, "GET views"), '"1000"');
});

test("starting over recovers from a mistake", async () => {
  await openLesson(page, "en/1");
  assert.equal(await type(page, 'GET "open'), "(error) a quote is not closed");
  assert.equal(await type(page, "monitor"), "(error) the tour does not run MONITOR");
  await type(page, "SET kept 1");
  assert.match(await type(page, "SHUTDOWN"), /^\(error\)/);
  await openLesson(page, "en/1");
  assert.equal(await type(page, "DBSIZE"), "0");
});
