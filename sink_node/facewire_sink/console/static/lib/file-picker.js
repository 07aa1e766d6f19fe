// Choosing files with a button, or by drag and drop.

import { el } from "./dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

/** A button and its hidden input, which has `attributes`. `onSelected` takes an array of Files. */
export function createFilePicker(label, kind, attributes, onSelected) {
  const input = el("input", { type: "file", hidden: true, ...attributes });
  input.addEventListener("change", async () => {
    const files = [...input.files];
    input.value = "";
    await onSelected(files);
  });
  return [input, button(label, () => input.click(), { class: kind })];
}

/** `onDrop` takes the drop's DataTransfer. */
export function renderDropZone({ iconName, heading, details, pickers, onDrop }) {
  const zone = el("section", {
      class: "drop",
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
      ondrop: ({ dataTransfer }) => (zone.classList.remove("over"), onDrop(dataTransfer)),
    },
    icon(iconName),
    el("div", {}, el("h2", {}, heading), el("p", { class: "details" }, details)),
    el("div", { class: "actions" }, pickers),
  );
  return zone;
}
