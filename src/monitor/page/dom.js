// Elements and requests. Text from files reaches the page only through `setText`.

const TIMEOUT_MS = 5000;
// Controls other than tab and line feed, and the characters that reorder text.
const INVISIBLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
// The blocks of Unicode that are written from right to left.
const RIGHT_TO_LEFT = /[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
// These separate the names and values in a path, a message or a command.
const SEPARATORS = /([/"':;,·]+ ?)/;

export const byId = (id) => document.getElementById(id);

export async function fetchJson(url) {
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

export function element(tag, text) {
  const created = document.createElement(tag);
  setText(created, text);
  return created;
}

/**
 * Leaves unchanged text alone, so that a selection in it survives the next poll. Right-to-left
 * parts are isolated, since they would otherwise change places with their neighbours.
 */
export function setText(target, text) {
  const escape = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  const visible = text.replace(INVISIBLE, escape);
  if (target.textContent === visible) return;
  const isField = target.matches("bdi, mark");
  const parts = !isField && RIGHT_TO_LEFT.test(visible) ? visible.split(SEPARATORS) : [visible];
  const needsIsolation = (part) => !isField && RIGHT_TO_LEFT.test(part);
  const isolate = (part) => Object.assign(element("bdi", part), { dir: "ltr" });
  target.replaceChildren(...parts.filter(Boolean).map((part) => (needsIsolation(part) ? isolate(part) : part)));
}

export function setOptionalText(target, text) {
  target.hidden = !text;
  setText(target, text || "");
}

export function setBadge(target, state, text = state) {
  target.dataset.state = state;
  setText(target, text);
}

/** A copy of a template, with its `data-part` elements by name. */
export function instantiate(id) {
  const content = byId(id).content.cloneNode(true);
  const parts = [...content.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { content, root: content.firstElementChild, ...Object.fromEntries(parts) };
}

/** Keeps a parent's children in step with a list, reusing the view of each key. */
export class List {
  #views = new Map();

  constructor(parent, create) {
    this.parent = parent;
    this.create = create;
  }

  show(items, keyOf, draw) {
    const views = new Map();
    const keyed = items.map((item, index) => {
      let key = keyOf(item, index);
      while (views.has(key)) key += "\0";
      views.set(key, this.#views.get(key) ?? this.create(views.size));
      return [views.get(key), item];
    });
    for (const [key, view] of this.#views) if (!views.has(key)) view.root.remove();
    this.#views = views;
    // An element loses the focus when it is moved.
    const focused = document.activeElement;
    let present = this.parent.firstElementChild;
    for (const [view, item] of keyed) {
      if (present === view.root) present = present.nextElementSibling;
      else this.parent.insertBefore(view.root, present);
      draw(view, item);
    }
    if (document.activeElement !== focused) focused?.focus({ preventScroll: true });
  }
}
