// A dict's buckets. During a rehash, each old bucket is drawn beside those that its keys move to.

import { el, figures } from "./dom.js";
import { bytesOf } from "./explain.js";
import { count, words } from "./words.js";

const SLOTS = 9;

/** `place` is a `key` line of EXPLAIN, whose slot is marked. `run` runs a button's command. */
export function drawKeyspace(lines, place, run) {
  const { dict, moves, rehash, tables } = lines;
  const button = (action, disabled) => {
    const title = `DEBUG REHASH ${action.toUpperCase()}`;
    return el(
      `button.${action}-rehash`,
      { title, disabled, onclick: () => run(title) },
      words[action],
    );
  };
  const controls = el(
    ".controls",
    button(moves.held === "yes" ? "resume" : "hold", false),
    button("step", !rehash),
    button("finish", !rehash),
  );
  const facts = figures(
    [count(dict.items), words.keys],
    [tables[0]?.load ?? "0", words.load],
    [count(moves.by_operations), words.byOperations],
    [count(moves.by_cron), words.byCron],
  );
  return [el(".summary", facts, controls), drawTables(lines, place), el("p.note", words.tags)];
}

export function drawTables({ rehash, tables: [old, fresh] }, place) {
  if (!old) return null;
  const heading = (title, { buckets, parts: { bucket: shown } }) => {
    const excerpt = shown.length < buckets && !rehash && words.shown(shown.length);
    return el("h3", title, el("small", words.buckets(buckets), excerpt));
  };
  const smallest = Math.min(old.buckets, fresh?.buckets ?? Infinity);
  const seen = new Map();
  const draw = (table) => (bucket) =>
    drawBucket(table, bucket, place, (tag) => {
      // A key keeps its tag and its low bits as it moves, which is enough to follow it by.
      const id = `${bucket.index % smallest} ${tag}`;
      seen.set(id, (seen.get(id) ?? 0) + 1);
      return `${id} ${seen.get(id)}`;
    });
  if (!rehash)
    return el(
      "section",
      heading(words.table, old),
      el(".buckets", old.parts.bucket.map(draw(old))),
    );

  const rows = old.parts.bucket.map((source) => {
    const targets = fresh.parts.bucket.filter(
      ({ index }) => index % smallest === source.index % smallest,
    );
    const lead = source.index - rehash.moved;
    const stage = lead < 0 ? "moved" : lead === 0 ? "due" : "";
    return el(`.move.${stage}`, draw(old)(source), el("span.arrow", "→"), targets.map(draw(fresh)));
  });
  const progress = el("progress", { max: Number(rehash.of), value: Number(rehash.moved) });
  const titles = el(
    ".move.titles",
    heading(words.oldTable, old),
    el("span"),
    heading(words.newTable, fresh),
    el(".progress", el("small", words.moved(rehash.moved, rehash.of)), progress),
  );
  return el("section", titles, rows);
}

function drawBucket(table, bucket, place, identify) {
  const isHome = place?.table === table.number && place.bucket === bucket.index;
  const slots = bytesOf(bucket.tags).map((tag, slot) => {
    const mark = isHome && place.slot === String(slot) ? "marked" : "";
    const style = { "--hue": (parseInt(tag, 16) * 360) / 256 };
    return el(`span.slot.tag.${mark}`, { style, data: { id: identify(tag) } }, tag);
  });
  while (slots.length === 0 || slots.length % SLOTS !== 0) slots.push(el("span.slot"));
  return el(".bucket", el("small", bucket.index), el(".slots", slots));
}
