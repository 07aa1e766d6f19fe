// What the Rules and Integrations pages share: the buttons of a card, and removal with confirmation.

import { send } from "./api.js";
import { el, isolateText } from "./dom.js";
import { button, openFormDialog, showToast } from "./widgets.js";

export const createCardButton = (verb, name, action, kind = "") =>
  button(verb, action, { class: `small ${kind}`, "aria-label": `${verb} ${name}` });

/** `path` is that of a rule or a webhook. */
export const createTestButton = (path, name) =>
  createCardButton("Test", name, () => send("POST", `${path}/test`).then(() => showToast("The test message was delivered.")));

export const createRemoveButton = (path, name, consequence, after) =>
  createCardButton("Remove", name, () => openFormDialog({
    title: ["Remove ", isolateText(name), "?"],
    content: el("p", {}, consequence),
    verb: "Remove",
    danger: true,
    submit: () => send("DELETE", path),
    after,
  }), "risky");

export const createFieldset = (legend, ...children) => el("fieldset", {}, el("legend", {}, legend), children);

export const capitalise = (text) => text[0].toUpperCase() + text.slice(1);
