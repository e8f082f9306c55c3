// Builds elements. Strings become text nodes, so no key or value is ever read as HTML.

/** `el("span.byte.head", {title: "…"}, "84")`. The properties are optional; lists are flattened. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    const { style = {}, data = {}, ...properties } = children.shift();
    Object.assign(node, properties);
    Object.assign(node.dataset, data);
    for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const byId = (id) => document.getElementById(id);

export const percent = (fraction) => `${fraction * 100}%`;

/** Large numbers side by side, from pairs of a value and its caption. */
export function figures(...pairs) {
  return el(
    ".figures",
    pairs.map(([value, caption]) => el("", el("b", value), el("small", caption))),
  );
}

/** Replaces the children. One whose `data-id` was there before glides from where it was. */
export function redraw(parent, children) {
  const places = () =>
    [...parent.querySelectorAll("[data-id]")].map((node) => [node, node.getBoundingClientRect()]);
  const before = new Map(places().map(([node, place]) => [node.dataset.id, place]));
  parent.replaceChildren(el(".drawing", children));
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const [node, to] of places()) {
    const from = before.get(node.dataset.id);
    if (!from) continue;
    const [x, y, stretch] = [from.x - to.x, from.y - to.y, from.width / to.width];
    const transform = [`translate(${x}px, ${y}px) scaleX(${stretch})`, "none"];
    node.animate(
      { transform, transformOrigin: ["0 0", "0 0"] },
      { duration: 700, easing: "ease-in-out" },
    );
  }
}
