// Chooses the picture that suits the last command, and draws it from what the server says now.

import { call, split } from "./api.js";
import { byId, el, redraw } from "./dom.js";
import { drawKey } from "./draw-key.js";
import { drawLoop, drawMeasurements } from "./draw-plots.js";
import { drawKeyspace } from "./draw-table.js";
import { explain } from "./explain.js";
import { words } from "./words.js";

const MOST_MEASUREMENTS = 5;
const REHASH_POLL_MS = 400;

/** The third word of these is a member, whose place is worth showing. */
const NAMES_A_MEMBER = /^(zrank|zrevrank|zscore|hget|hexists|hincrby|sismember)$/i;
const ABOUT_THE_TABLE =
  /^(explain dict|debug rehash (hold|step|finish)|debug populate|flushall|flushdb)\b/i;

const tabs = [...byId("tabs").children];
const blank = () => ({ view: "key", database: 0, key: null, member: "", measurements: [] });
let state = blank();
/** One drawing at a time, so that the last one asked for is the one that stays. */
let drawn = Promise.resolve();
let poll;
let runCommand;

/** `run` is given the commands of a picture's own buttons. */
export function onCommand(run) {
  runCommand = run;
}

export function clear() {
  state = blank();
}

export async function follow(line, database) {
  const parts = split(line);
  const start = parts.slice(0, 2).join(" ");
  state.database = database;
  if (ABOUT_THE_TABLE.test(parts.join(" "))) {
    state.view = "table";
  } else if (/^explain loop$/i.test(start)) {
    state.view = "loop";
  } else if (/^explain key$/i.test(start)) {
    Object.assign(state, { view: "key", key: parts[2], member: parts[3] ?? "" });
  } else {
    const keys = await call(0, `COMMAND GETKEYS ${line}`).catch(() => null);
    if (Array.isArray(keys) && keys.length > 0) {
      state.key = keys[0];
      state.member = NAMES_A_MEMBER.test(parts[0]) ? parts[2] : "";
      // During a rehash, what a command does to the table is the thing to see.
      if (state.view !== "table" || !state.isWatchingRehash) state.view = "key";
    }
  }
  await draw();
}

export function plot(measurement) {
  state.measurements = [...state.measurements, measurement].slice(-MOST_MEASUREMENTS);
  state.view = "plots";
  return draw();
}

export function draw() {
  drawn = drawn.then(async () => {
    clearTimeout(poll);
    const { view } = state;
    const picture = await views[view](state).catch((error) => el("p.hint.failed", error.message));
    for (const tab of tabs) tab.ariaSelected = tab.dataset.view === view;
    redraw(byId("picture"), picture);
  });
  return drawn;
}

/** Asking for a picture is itself a command, which shows in the slow log and the loop's figures. */
async function select(database) {
  if (database !== 0 || state.hasSelected) await call(0, `SELECT ${database}`);
  state.hasSelected = database !== 0;
}

const views = {
  async key({ database, key, member }) {
    if (!key) return el("p.hint", words.noKey);
    await select(database);
    return drawKey(await explain(`KEY ${key} ${member}`));
  },
  async table({ database, key }) {
    await select(database);
    const lines = await explain("DICT");
    const place = key && (await explain(`KEY ${key}`)).key;
    const isHeld = lines.moves.held === "yes";
    state.isWatchingRehash = isHeld || Boolean(lines.rehash);
    if (lines.rehash && !isHeld) poll = setTimeout(draw, REHASH_POLL_MS);
    return drawKeyspace(lines, place, runCommand);
  },
  loop: async () => drawLoop(await explain("LOOP")),
  plots: async ({ measurements }) =>
    measurements.length > 0 ? drawMeasurements(measurements) : el("p.hint", words.noPlots),
};

for (const tab of tabs) {
  tab.onclick = () => {
    state.view = tab.dataset.view;
    draw();
  };
}
