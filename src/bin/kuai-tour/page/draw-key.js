// One key: the way to it, its entry's bytes, and the structure that holds its value.

import { el, figures } from "./dom.js";
import { drawSkiplist } from "./draw-skiplist.js";
import { drawTables } from "./draw-table.js";
import { bytesOf, readable } from "./explain.js";
import { count, translate, words } from "./words.js";

export function drawKey(lines) {
  const { key, value, entry, raw, member } = lines;
  if (!value) return [route(words.key, key), el("p.hint", words.missing)];
  const facts = figures(
    [value.type, words.type],
    [value.encoding, words.encoding],
    [count(value.length), words.length],
    [count(value.memory), words.memory],
  );
  const reasons = ["why", "next"].map((kind) => [
    el("dt", words[kind]),
    el("dd", translate(lines[kind].sentence)),
  ]);
  // A large structure needs the room, so it goes before the entry that points to it.
  const isLarge = lines.skiplist || lines.dict || lines.ziplist?.parts.more;
  return el(
    isLarge ? ".key-view.large" : ".key-view",
    el(".summary", route(words.key, key), facts),
    !isLarge && drawEntry(entry, value),
    raw && section(words.raw, words.bytes(raw.bytes), el(".bytes", cells("text", raw.text, true))),
    lines.ziplist && drawZiplist(lines.ziplist),
    lines.intset && drawIntset(lines.intset),
    lines.quicklist && drawQuicklist(lines.quicklist),
    lines.skiplist && drawSkiplist(lines),
    lines.dict && drawTables(lines, member),
    member && route(words.member, member),
    isLarge && drawEntry(entry, value),
    el("dl.reasons", reasons),
  );
}

/** From a name through its hash to a slot. */
function route(caption, { name, hash, bucket, slot }) {
  const stop = (caption, ...content) => el("", el("b", content), el("small", caption));
  const digits = [
    el("span.tag-bits", { title: words.tag }, hash.slice(0, 2)),
    el("span.unused-bits", { title: hash }, "…"),
    el("span.low-bits", { title: words.lowBits }, hash.slice(-4)),
  ];
  return el(
    ".figures.route",
    stop(caption, el("span.name", readable(name))),
    stop(words.hash, digits),
    stop(words.bucket, el("span.low-bits", bucket)),
    slot !== "none" && stop(words.slot, slot),
  );
}

const section = (title, detail, ...content) =>
  el("section", el("h3", title, el("small", detail)), content);

/** A square for each byte. Those of a text also show their character. */
function cells(field, hex, isText) {
  const squares = bytesOf(hex).map((digits) => {
    const code = parseInt(digits, 16);
    const character = isText && code > 32 && code < 127 && String.fromCharCode(code);
    return el(`span.byte.${field}`, digits, el("i", character || " "));
  });
  return [squares, hex.endsWith("+") && el(`span.byte.${field}`, "…")];
}

const group = (properties, caption, ...squares) =>
  el(".group", properties, el(".bytes", squares), el("small", caption));

const more = ({ parts }) => parts.more && el(".more", words.more(parts.more[0].count));

function drawEntry(entry, { encoding }) {
  const fields = ["header", "key", "deadline", "value"].filter((field) => entry[field]);
  const groups = fields.map((field) => {
    const isText = field === "key" || (field === "value" && encoding === "embstr");
    return group({}, words[field], cells(field, entry[field], isText));
  });
  const struct =
    entry.struct_bytes && el("span.byte.value.struct", words.struct(entry.struct_bytes));
  const content = el(".groups", groups, struct && group({}, words.value, struct));
  return section(words.entry, words.bytes(entry.bytes), content);
}

function drawZiplist(list) {
  const items = (list.parts.item ?? []).map((item) =>
    group(
      { data: { id: `ziplist ${item.value}` }, title: item.encoding },
      el("b", readable(item.value)),
      cells("head", item.head),
      cells("text", item.text, true),
      cells("trailer", item.trailer),
    ),
  );
  // Equal values cannot be told apart from one drawing to the next.
  const ids = items.map((item) => item.dataset.id);
  items.forEach(
    (item, at) => ids.indexOf(ids[at]) !== ids.lastIndexOf(ids[at]) && delete item.dataset.id,
  );
  const legend = ["head", "text", "trailer"].map((field) =>
    el(`span.swatch.${field}`, words[field]),
  );
  const header = group({}, words.header, cells("header", list.header));
  const end = group({ data: { id: "end" } }, words.end, cells("header", list.end));
  const detail = [`${words.entries(list.entries)} · ${words.bytes(list.bytes)}`, legend];
  return section("ziplist", detail, el(".groups", header, items, more(list), end));
}

function drawIntset(set) {
  const members = (set.parts.item ?? []).map(({ value, cell }) =>
    group({ data: { id: `intset ${value}` } }, el("b", value), cells("cell", cell)),
  );
  const header = group({}, words.header, cells("header", set.header));
  const detail = `${words.width(set.width)} · ${words.bytes(set.bytes)}`;
  return section("intset", detail, el(".groups.intset", header, members, more(set)));
}

function drawQuicklist(list) {
  const nodes = (list.parts.node ?? []).map(({ entries, first, last, bytes }) => {
    const between = entries > 2 && el("span.between", `+${count(entries - 2)}`);
    const ends = [el("span", readable(first)), between, entries > 1 && el("span", readable(last))];
    return el(
      ".node",
      el(".ends", ends),
      el("small", `${words.entries(entries)} · ${words.bytes(bytes)}`),
    );
  });
  const chain = nodes.map((node, index) => [index > 0 && el("span.link", "⇄"), node]);
  const detail = `${words.nodes(list.nodes)} · ${words.entries(list.entries)}`;
  return section("quicklist", detail, el(".chain", chain, more(list)));
}
