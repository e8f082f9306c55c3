// The console. Every command passes through it, whether typed or clicked, and then moves the picture.

import { call, isError, notation, post, split } from "./api.js";
import { byId, el } from "./dom.js";
import * as stage from "./stage.js";
import { duration, words } from "./words.js";

const MOST_ENTRIES = 200;

const [log, input, prompt] = ["log", "line", "client"].map(byId);
const history = [];
let recalled = 0;
let typingAs = 1;

const connect = () => ({ 1: { database: 0 }, 2: { database: 0 } });
/** Replaced whenever the server is. */
let clients = connect();
/** Commands wait for a restart to end. */
let restarted = Promise.resolve();

const promptOf = (client) => (client === 1 ? ">" : "2>");

export function label() {
  input.placeholder = input.ariaLabel = words.placeholder;
  prompt.title = words.switchClient;
  prompt.textContent = promptOf(typingAs);
}

/** Runs a command as client 1 or 2, and returns its reply once the picture shows its effect. */
export function run(number, line) {
  return record(promptOf(number), line, async () => {
    const client = clients[number];
    if (client.isWaiting) throw new Error(words.busy);
    client.isWaiting = true;
    const reply = await call(number, line).finally(() => (client.isWaiting = false));
    const [name, argument] = split(line);
    if (/^select$/i.test(name) && reply === "OK") client.database = argument;
    if (!isError(reply)) await stage.follow(line, client.database);
    return reply;
  });
}

export function measure(line) {
  return record("redis-benchmark", line, async () => {
    const { per_second, waits_ns } = await post("measure", line);
    await stage.plot({ line, rate: Math.round(per_second), waits: waits_ns });
    return `${words.perSecond(Math.round(per_second))}, ${words.median(duration(waits_ns[2]))}`;
  });
}

export function crash() {
  return record("!", words.crash, async () => {
    await restart("crash");
    await stage.draw();
    return words.crashed;
  });
}

export async function reset() {
  log.replaceChildren();
  stage.clear();
  await restart("reset").catch((error) => log.append(el("pre.failed", error.message)));
  await stage.draw();
}

function restart(action) {
  const done = restarted.then(() => post(action)).then(() => (clients = connect()));
  restarted = done.catch(() => {});
  return done;
}

/** Logs a line, and then what `action` makes of it. A failure becomes an error reply. */
async function record(promptText, line, action) {
  const output = el("pre.waiting", words.waiting);
  const entry = el(".entry", el(".command", el("span.prompt", promptText), " ", line), output);
  log.append(entry);
  if (log.children.length > MOST_ENTRIES) log.firstChild.remove();
  log.scrollTop = log.scrollHeight;
  const reply = await restarted.then(action).catch((error) => `(error) ${error.message}`);
  const isLong = Array.isArray(reply) && notation(reply).length > 70;
  output.textContent = isLong ? reply.map(notation).join("\n") : notation(reply);
  output.className = isError(reply) ? "failed" : "done";
  // Of a reply that is taller than the console, the beginning matters most.
  log.scrollTop = log.lastChild?.offsetTop ?? 0;
  return reply;
}

prompt.onclick = () => {
  typingAs = 3 - typingAs;
  label();
  input.focus();
};

byId("prompt").onsubmit = (event) => {
  event.preventDefault();
  const line = input.value.trim();
  if (!line) return;
  recalled = history.push(line);
  input.value = "";
  const [, program, rest] = line.match(/^(?:(redis-cli|redis-benchmark) +)?(.*)$/s);
  if (program === "redis-benchmark") measure(rest);
  else run(typingAs, rest);
};

input.onkeydown = (event) => {
  const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!move || event.isComposing) return;
  event.preventDefault();
  recalled = Math.min(Math.max(recalled + move, 0), history.length);
  input.value = history[recalled] ?? "";
};
