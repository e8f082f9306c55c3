// Reads the lines of an EXPLAIN reply, which docs/explain.md describes.

import { call, notation } from "./api.js";

const FIELD = /(\w+)=("(?:\\.|[^"\\])*"\+?|\S*)/g;

/** A line of these kinds belongs to the last line of any other kind, as one of its `parts`. */
const PARTS = new Set(["item", "node", "bucket", "step", "more"]);

/**
 * Runs EXPLAIN, and returns its lines by their first word: `entry.bytes`, `ziplist.parts.item[0]`.
 * The lines that may repeat are also in the lists `tables` and `runs`.
 */
export async function explain(what) {
  const reply = await call(0, `EXPLAIN ${what}`);
  if (!Array.isArray(reply)) throw new Error(notation(reply));
  const lines = { tables: [], runs: [] };
  let owner;
  for (const text of reply) {
    const [, kind, sentence] = text.match(/^(\S+) (.*)$/);
    const fields = [...sentence.matchAll(FIELD)].map(([, name, value]) => [name, value]);
    const line = { ...Object.fromEntries(fields), sentence, parts: {} };
    if (PARTS.has(kind)) {
      (owner.parts[kind] ??= []).push(line);
    } else {
      lines[kind] = owner = line;
      lines[`${kind}s`]?.push(line);
    }
  }
  return lines;
}

/** The bytes of a hexadecimal field, each as two digits. */
export const bytesOf = (hex) => hex.match(/[0-9a-f]{2}/g) ?? [];

/** A quoted field for reading: no quotes, and UTF-8 in place of its escapes. */
export function readable(field) {
  const [, text, more] = field.match(/^"(.*)"(\+?)$/) ?? [undefined, field, ""];
  const decoded = text.replace(/\\(["\\])|(?:\\x[89a-f][0-9a-f])+/g, (escapes, plain) => {
    try {
      return plain ?? decodeURIComponent(escapes.replaceAll("\\x", "%"));
    } catch {
      return escapes;
    }
  });
  return (decoded || '""') + (more && "…");
}
