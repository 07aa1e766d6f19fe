// UI components that several pages use.

import { el, isolateText, setChildren } from "./dom.js";
import { DEFAULT_CAMERA_NAME } from "./format.js";
import { icon } from "./icons.js";

const TOAST_DURATION_MS = 6000;
const MAX_SUGGESTIONS = 50;

export function showToast(message, tone = "") {
  const element = el("p", { class: `toast ${tone}` }, message);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_DURATION_MS);
}

export const clearToast = () => document.getElementById("toasts").replaceChildren();

export function showError(error) {
  if (error.name !== "AbortError") showToast(formatCodeSpans(error.message), "bad");
}

/** Ignores clicks until `task` settles. The `disabled` attribute would drop keyboard focus. */
async function runExclusively(control, task) {
  if (control.hasAttribute("aria-disabled")) return;
  control.setAttribute("aria-disabled", "true");
  try {
    await task();
  } finally {
    control.removeAttribute("aria-disabled");
  }
}

export function button(label, action, attributes = {}) {
  const control = el("button", { type: "button", ...attributes, class: `button ${attributes.class ?? ""}` }, label);
  control.addEventListener("click", () => runExclusively(control, () => action(control)).catch(showError));
  return control;
}

export const link = (label, href, kind = "") => el("a", { class: `button ${kind}`, href }, label);

export const badge = (label, tone = "") => el("span", { class: `badge ${tone}` }, label);

/** The sink's messages mark commands with backticks. */
export const formatCodeSpans = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", {}, part) : part));

export const notice = (content, tone = "warn") => el("p", { class: `notice ${tone}` }, icon("warning"), el("span", {}, content));

export const emptyStateCard = (iconName, title, advice, ...actions) =>
  el("section", { class: "card empty" },
    icon(iconName), el("h2", {}, title), el("p", {}, advice), el("div", { class: "actions" }, actions),
  );

export function avatar(name) {
  if (!name) return el("span", { class: "avatar nobody", "aria-hidden": "true" }, "?");
  const hue = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);
  const initial = name.match(/[\p{L}\p{N}]/u)?.[0].toUpperCase() ?? "·";
  return el("span", { class: "avatar", "aria-hidden": "true", style: { "--hue": hue } }, initial);
}

/** An event's node, and its camera unless that has the default name. */
export const renderSource = ({ node, camera }) => [isolateText(node), camera !== DEFAULT_CAMERA_NAME && [" / ", isolateText(camera)]];

let lastId = 0;

export function field(label, control, hint) {
  const input = control.querySelector("input") ?? control;
  input.id = `field-${++lastId}`;
  if (hint) input.setAttribute("aria-describedby", `${input.id}-hint`);
  return el("div", { class: "field" },
    el("label", { for: input.id }, label), control, hint && el("small", { id: `${input.id}-hint` }, hint),
  );
}

export const checkbox = (label, attributes) => el("label", { class: "tick" }, el("input", { type: "checkbox", ...attributes }), label);

/** `options` are pairs of value and label. */
export const select = (name, options, selectedValue) =>
  el("select", { name }, options.map(([value, label]) => el("option", { value, selected: `${value}` === selectedValue }, label)));

/** A text input for a name, with autocompletion from `names`. */
export function nameInput(attributes, names = []) {
  const list = el("datalist", { id: `names-${++lastId}` });
  const input = el("input", { name: "name", required: true, autocomplete: "off", dir: "auto", list: list.id, ...attributes });
  const updateSuggestions = () => {
    const matches = names.filter((name) => name.toLowerCase().includes(input.value.toLowerCase()));
    setChildren(list, matches.slice(0, MAX_SUGGESTIONS).map((value) => el("option", { value })));
  };
  for (const type of ["focus", "input"]) input.addEventListener(type, updateSuggestions);
  return el("div", {}, input, list);
}

/**
 * Controls that are mirrored in the URL, so that a view can be bookmarked. They hold ids, never names.
 * A filter is [name, label, options or the type of an input, default value]. `onChange` is given the changed one's name.
 */
export function filterBar(params, filters, onChange) {
  const controls = Object.fromEntries(filters.map(([name, , options, defaultValue]) => {
    if (typeof options === "string") return [name, el("input", { name, type: options, value: params.get(name) ?? defaultValue })];
    return [name, select(name, options, options.some(([value]) => `${value}` === params.get(name)) ? params.get(name) : defaultValue)];
  }));
  const values = () => Object.fromEntries(Object.entries(controls).map(([name, control]) => [name, control.value]));

  function updateUrl() {
    const query = new URLSearchParams(Object.entries(values()).filter(([, value]) => value));
    if (element.isConnected) history.replaceState(null, "", `#/${location.hash.slice(2).split("?")[0]}?${query}`);
  }

  function setValues(changes) {
    for (const [name, value] of Object.entries(changes)) controls[name].value = value;
    updateUrl();
  }

  /** Keeps the selection. If it is no longer an option, selects the first and returns false. */
  function setOptions(name, options) {
    const [control, replacement] = [controls[name], select(name, options, controls[name].value)];
    const serialise = (menu) => JSON.stringify([...menu.options].map(({ value, text }) => [value, text]));
    const isSelectionKept = replacement.value === control.value;
    if (serialise(control) !== serialise(replacement)) {
      const { value } = replacement;
      control.replaceChildren(...replacement.options);
      setValues({ [name]: value });
    }
    return isSelectionKept;
  }

  const onchange = ({ target }) => (updateUrl(), onChange(target.name));
  const element = el("div", { class: "filters", onchange }, filters.map(([name, label]) => field(label, controls[name])));
  return { element, controls, values, setValues, setOptions };
}

/** A form that shows why `submit` failed. `submit` is given its values. */
export function form(content, verb, submit, { danger = false, beside = null } = {}) {
  const errorText = el("p", { class: "problem", role: "alert" });
  const submitButton = el("button", { class: `button ${danger ? "danger" : "primary"}` }, verb);
  const onsubmit = (event) => {
    event.preventDefault();
    setChildren(errorText);
    const values = Object.fromEntries(new FormData(event.target));
    runExclusively(submitButton, () => submit(values)).catch((error) => setChildren(errorText, formatCodeSpans(error.message)));
  };
  return el("form", { class: "stack", onsubmit }, content, errorText, el("div", { class: "actions" }, beside, submitButton));
}

/** `render` is given a function that closes the dialog. */
export function openModal(title, render) {
  const id = `dialog-${++lastId}`;
  const dialog = el("dialog", { "aria-labelledby": id, onclose: () => dialog.remove() }, el("h2", { id }, title));
  dialog.append(render(() => dialog.close()));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** While `isLocked`, Escape does not close `dialog`. */
export function setDialogLocked(dialog, isLocked) {
  dialog.setAttribute("closedby", isLocked ? "none" : "closerequest");
  // For browsers without `closedby`.
  dialog.oncancel = dialog.onkeydown = isLocked ? (event) => event.type !== "cancel" && event.key !== "Escape" : null;
}

/**
 * A dialog that stays open until `submit` succeeds, and then runs `after` with its result.
 * A request that has been sent cannot be cancelled, so Cancel and Escape are disabled until it settles.
 */
export function openFormDialog({ title, content, verb, submit, after = () => {}, danger }) {
  const dialog = openModal(title, (close) => {
    const cancelButton = button("Cancel", close);
    const pendingText = el("span", { class: "details", role: "status" });
    const setPending = (isPending) => {
      cancelButton.disabled = isPending;
      setDialogLocked(dialog, isPending);
      setChildren(pendingText, isPending && "In progress…");
    };
    const submitAndClose = async (values) => {
      setPending(true);
      const result = await Promise.resolve(values).then(submit).finally(() => setPending(false));
      close();
      Promise.resolve(result).then(after).catch(showError);
    };
    return form(content, verb, submitAndClose, { danger, beside: [pendingText, cancelButton] });
  });
  return dialog;
}

/** `rows` are pairs of label and value; those with no value are left out. */
export const descriptionList = (rows) =>
  el("dl", { class: "facts" },
    rows.filter(([, value]) => value).map(([label, value]) => el("div", {}, el("dt", {}, label), el("dd", {}, value))),
  );

/** A button that raises the returned `limit` by `step`, and then calls `update`. */
export function createPager(step, update, label = "Show more") {
  const pager = {
    limit: step,
    element: button(label, () => ((pager.limit += step), update()), { class: "more", hidden: true }),
  };
  return pager;
}
