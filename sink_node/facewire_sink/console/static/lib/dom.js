// DOM helpers. Every string becomes a text node, so no name can become markup.

const flatten = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flatten(children));
  return element;
}

export const el = (tag, attributes = {}, ...children) => populateElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const setChildren = (element, ...children) => element.replaceChildren(...flatten(children));

/** A name, isolated so that a right-to-left one cannot reorder the words around it. */
export const isolateText = (name) => el("bdi", {}, name);

const renderedChildren = new WeakMap();

/** Render one child for each item, by `id`. Only changed items are rendered again, and keyboard focus is kept. */
export function reconcile(parent, items, render) {
  const previous = renderedChildren.get(parent) ?? new Map();
  const current = new Map();
  const focused = document.activeElement;
  // An item may show "Today", so it is also rendered again when the date changes.
  const today = new Date().toDateString();
  let focusTarget;
  for (const item of items) {
    const state = JSON.stringify([item, today]);
    const old = previous.get(item.id);
    const element = old?.state === state ? old.element : render(item);
    if (old && old.element !== element && old.element.contains(focused)) focusTarget = element;
    current.set(item.id, { state, element });
  }
  for (const [id, { element }] of previous) if (current.get(id)?.element !== element) element.remove();
  let next = parent.firstChild;
  for (const { element } of current.values()) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
  renderedChildren.set(parent, current);
  if (focusTarget) {
    const buttons = [...focusTarget.querySelectorAll("button")];
    (buttons.find((each) => each.textContent === focused.textContent) ?? buttons[0])?.focus({ preventScroll: true });
  }
}

export function saveBlob(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const styleSheets = new Map();

/** Adds styles/NAME.css to the document, once for each name, and resolves when all have loaded or failed. */
export const loadStyles = (...names) => Promise.all(names.map(loadStyleSheet));

function loadStyleSheet(name) {
  if (!styleSheets.has(name)) {
    const { promise, resolve } = Promise.withResolvers();
    const onerror = ({ target }) => (target.remove(), styleSheets.delete(name), resolve());
    document.head.append(el("link", { rel: "stylesheet", href: `console/styles/${name}.css`, onload: resolve, onerror }));
    styleSheets.set(name, promise);
  }
  return styleSheets.get(name);
}
