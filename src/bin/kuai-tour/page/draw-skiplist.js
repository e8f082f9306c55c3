// One run of each level of a skiplist, and the search that goes down through them.

import { el, percent } from "./dom.js";
import { readable } from "./explain.js";
import { count, words } from "./words.js";

/** EXPLAIN shows at most seven entries of a run. Half a column at each end counts the others. */
const COLUMNS = 8;

export function drawSkiplist({ skiplist, runs, found }) {
  const levels = runs.map((run, depth) => {
    const delay = { style: { "--delay": `${depth * 0.35}s` } };
    const below = runs[depth + 1];
    return el(
      ".level",
      delay,
      el("small", words.level(run.level)),
      drawRun(run),
      below && funnel(run, below),
    );
  });
  const skips = found && runs.map((run) => count(run.parts.step[0].skipped)).join(" + ");
  const sum =
    found &&
    el(
      "p.sum",
      `${words.skipped}: `,
      el("b", skips),
      ` = ${words.rank} `,
      el("b.rank", count(found.rank)),
    );
  const detail = words.skiplist(skiplist.levels, skiplist.members);
  return el("section", el("h3", "skiplist", el("small", detail)), levels, sum);
}

function drawRun({ level, entries, parts: { item: items = [], step } }) {
  const taken = step ? Number(step[0].index) : -1;
  const towers = items.map(({ index, member, score, span }) => {
    const part = Number(index) === taken ? "taken" : index < taken ? "skipped" : "";
    const caption = level > 0 ? words.span(span) : words.score(score);
    return el(
      `.tower.${part}`,
      { title: words.score(score) },
      el("b", readable(member)),
      el("small", caption),
    );
  });
  const before = Number(items[0]?.index ?? 0);
  const after = entries - before - items.length;
  const others = (number, part) =>
    el(`.others.${number > 0 ? part : ""}`, number > 0 && `+${number}`);
  return el(".run", others(before, step ? "skipped" : ""), towers, others(after, ""));
}

/** Widens from an entry to the run that it stands for. */
function funnel(run, below) {
  const column = run.parts.item.findIndex((item) => item.down === below.node);
  const edge = (column) => percent((column + 0.5) / COLUMNS);
  const corners = `${edge(column)} 0, ${edge(column + 1)} 0, ${edge(below.parts.item.length)} 100%, ${edge(0)} 100%`;
  return el(`.funnel.${run.parts.step ? "taken" : ""}`, {
    style: { "clip-path": `polygon(${corners})` },
  });
}
