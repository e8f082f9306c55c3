// The requests that api.rs answers. A reply is the text that a transcript shows, or a list of replies.

import { words } from "./words.js";

/** Client 0 asks for the pictures, and the console has clients 1 and 2. */
export const call = (client, line) => post(`client/${client}`, line);

export async function post(action, body = "") {
  const response = await fetch(`api/${action}`, { method: "POST", body }).catch(() => null);
  if (!response?.ok) throw new Error(words.gone);
  const { reply, failure } = await response.json();
  if (failure) throw new Error(failure);
  return reply;
}

/** A reply on one line. */
export const notation = (reply) =>
  Array.isArray(reply) ? `[${reply.map(notation).join(", ")}]` : reply;

export const isError = (reply) => typeof reply === "string" && reply.startsWith("(error)");

/** The words of a command, each still in its quotes. */
export const split = (line) => line.match(/"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S+/g) ?? [];
