// Opens the lesson that the address names, as in #zh/2.

import * as terminal from "./console.js";
import { byId, el } from "./dom.js";
import * as lesson from "./lesson.js";
import * as stage from "./stage.js";
import { setLanguage, words } from "./words.js";

const load = async (language) => (await fetch(`lessons/${language}`)).json();
const lessons = { en: await load("en"), zh: await load("zh") };

let shown = {};

function addressed() {
  const [, language, number] = location.hash.match(/^#(en|zh)\/(\d+)$/) ?? [];
  return {
    language: language ?? (navigator.language.startsWith("zh") ? "zh" : "en"),
    number: lessons.en[number - 1] ? Number(number) : 1,
  };
}

/** A change of language keeps the server's data and the commands that have been run. */
async function open({ afresh }) {
  const { language, number } = addressed();
  afresh ||= number !== shown.number;
  shown = { language, number };
  delete document.body.dataset.ready;
  setLanguage(language);
  const links = lessons[language].map((html, index) => {
    const title = lesson.titleOf(html);
    const ariaCurrent = index + 1 === number ? "page" : null;
    return el("a", { href: `#${language}/${index + 1}`, title, ariaCurrent }, index + 1);
  });
  byId("contents").replaceChildren(...links);
  const following = links[number];
  const onward = following && el("a.onward", { href: following.href }, `${following.title} →`);
  lesson.show(lessons[language][number - 1], onward, afresh);
  document.title = `${links[number - 1].title} · kuai`;
  for (const node of document.querySelectorAll("[data-word]")) {
    node.textContent = words[node.dataset.word];
  }
  terminal.label();
  await (afresh ? terminal.reset() : stage.draw());
  document.body.dataset.ready = `${language}/${number}`;
}

stage.onCommand((line) => terminal.run(1, line));
byId("restart").onclick = () => open({ afresh: true });
byId("language").onclick = () => {
  location.hash = `${shown.language === "en" ? "zh" : "en"}/${shown.number}`;
};
addEventListener("hashchange", () => open({ afresh: false }));
addEventListener("keydown", (event) => {
  const isPlain = !(event.altKey || event.metaKey || event.ctrlKey || event.shiftKey);
  if (event.key === "ArrowRight" && isPlain && !event.target.value) lesson.runNext();
});
await open({ afresh: true });
