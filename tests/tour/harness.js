// Starts kuai-tour away from the checkout, and a headless Chromium to look at it.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

export async function startTour() {
  assert.ok(process.env.KUAI_TOUR, "KUAI_TOUR names the program under test");
  const child = spawn(process.env.KUAI_TOUR, {
    cwd: tmpdir(),
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const lastWord = async () => (await lines.next()).value.split(" ").at(-1);
  const [address, socket] = [await lastWord(), await lastWord()];
  const stop = async () => {
    child.kill("SIGINT");
    return (await exited)[0];
  };
  return { address, socket, stop };
}

export function startBrowser() {
  const onPath = () =>
    execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath() });
}

/** A page that adds to `problems` any script error, and any request that fails or leaves the tour. */
export async function openPage(browser, tour, problems) {
  const page = await browser.newPage({
    viewport: { width: 1366, height: 768 },
    reducedMotion: "reduce",
  });
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on(
    "request",
    (request) => request.url().startsWith(tour.address) || problems.push(request.url()),
  );
  await page.goto(tour.address);
  await page.waitForSelector("body[data-ready]");
  return page;
}

/** Opens a lesson such as "zh/2" on an empty server. */
export async function openLesson(page, name) {
  await page.evaluate((name) => (location.hash = name), name);
  await page.waitForSelector(`body[data-ready="${name}"]`);
  if ((await page.locator("#log .entry").count()) > 0) {
    await page.click("#restart");
    await page.waitForSelector(`body[data-ready="${name}"]`);
  }
}

/** Waits for every command that has been sent to be answered and drawn. */
export const settle = (page) =>
  page.waitForFunction(() => !document.querySelector('[data-state="running"], #log .waiting'));

/** Types a line into the console, and returns the reply that it shows. */
export async function type(page, line) {
  await page.fill("#line", line);
  await page.press("#line", "Enter");
  await settle(page);
  return page.locator("#log pre").last().textContent();
}
