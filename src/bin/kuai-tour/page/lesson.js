// Shows a lesson, with a button for each command of its code blocks.
//
// What appears under a button is the server's reply, never the transcript's. The transcript only
// chooses which lines of an EXPLAIN to point out.

import { isError, notation } from "./api.js";
import * as terminal from "./console.js";
import { byId, el } from "./dom.js";
import { words } from "./words.js";

const article = byId("lesson");

/** How long a command that blocks is given to reach the server, before the next one runs. */
const HEAD_START_MS = 150;
/** Between the commands of "Run all", so that each picture can be seen. */
const PACE_MS = 800;

/** Both languages have the same blocks, so these outlive a change of language. */
let blocks = [];
/** Steps run one at a time, in the order of the clicks. */
let queue = Promise.resolve();

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Only for the lessons that are built into the program. */
const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;

export const titleOf = (html) => parse(html).querySelector("h1").textContent;

export function show(html, onward, afresh) {
  const page = parse(html);
  const listings = [...page.querySelectorAll("pre")];
  if (afresh) {
    blocks = listings.map((listing) => block(stepsOf(listing.textContent)));
    queue = Promise.resolve();
  }
  listings.forEach((listing, index) => listing.replaceWith(blocks[index]));
  for (const link of page.querySelectorAll("a")) {
    link.href = link.getAttribute("href").replace(/^(\.\.\/)+/, "");
    link.target = "_blank";
  }
  article.replaceChildren(...page.children, onward ?? "");
  if (afresh) article.scrollTop = 0;
}

export function runNext() {
  const step = article.querySelector(".step:not([data-state])");
  step?.scrollIntoView({ block: "center", behavior: "smooth" });
  step?.querySelector("button").click();
}

/** The notation is in docs/tour/README.md. */
function stepsOf(listing) {
  const steps = [];
  for (const text of listing.trimEnd().split("\n")) {
    const [, prompt, line] = text.match(/^(2?>|redis-cli|redis-benchmark|!|\+) ?(.*)$/) ?? [];
    if (prompt === "+") steps.at(-1).pauseMs = parseInt(line);
    else if (prompt) steps.push({ prompt, line, expected: [] });
    else if (!text.startsWith("2<")) steps.at(-1).expected.push(text);
  }
  return steps;
}

function block(steps) {
  const rows = steps.map(row);
  const isAnimated = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  const onclick = () => steps.forEach((step, at) => enqueue(step, rows[at], at > 0 && isAnimated));
  return el(
    ".block",
    rows,
    rows.length > 1 && el("button.run-all", { onclick, data: { word: "runAll" } }),
  );
}

function row(step) {
  const prompt = step.prompt !== ">" && el("span.prompt", `${step.prompt} `);
  const button = el("button", { onclick: () => enqueue(step, node, false) }, prompt, step.line);
  const node = el(".step", button, el("output"));
  return node;
}

function enqueue(step, node, isPaced) {
  node.dataset.state = "running";
  queue = queue.then(async () => {
    if (isPaced) await pause(PACE_MS);
    // A step whose lesson has been left is dropped.
    if (node.isConnected) await perform(step, node);
  });
}

async function perform(step, node) {
  const output = node.querySelector("output");
  output.textContent = words.waiting;
  const finished = send(step).then((reply) => {
    const isExplained = step.line.startsWith("EXPLAIN") && Array.isArray(reply);
    output.textContent = isExplained ? excerpts(reply, step.expected) : notation(reply);
    node.dataset.state = isError(reply) ? "failed" : "done";
  });
  const mayBlock = step.prompt.endsWith(">") && step.expected.length === 0;
  await (mayBlock ? pause(HEAD_START_MS) : finished);
  await pause(step.pauseMs ?? 0);
}

function send({ prompt, line }) {
  if (prompt === "!") return terminal.crash();
  if (prompt === "redis-benchmark") return terminal.measure(line);
  return terminal.run(prompt === "2>" ? 2 : 1, line);
}

/** For each pattern, the line that begins most like it. */
function excerpts(lines, patterns) {
  const nearest = (pattern) => {
    const [kind, field] = pattern.split(" ");
    const starting = (start) => lines.find((line) => line.startsWith(start));
    return starting(pattern.split("...")[0]) ?? starting(`${kind} ${field}`) ?? starting(kind);
  };
  return patterns.map(nearest).filter(Boolean).join("\n");
}
