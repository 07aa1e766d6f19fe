// Dialogs that add, aim, change, revoke and remove a node.

import { request, send } from "../lib/api.js";
import { el, isolateText, saveBlob, setChildren } from "../lib/dom.js";
import { formatBytes, formatTime } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { ALLOW_PIXELS_ADVICE } from "../lib/node-health.js";
import { button, checkbox, field, formatCodeSpans, nameInput, notice, openFormDialog, openModal, select, setDialogLocked, showToast } from "../lib/widgets.js";

const MODE_CHOICES = [
  ["atc", "ATC: send features, not pictures"],
  ["cta", "CTA: send each face as a JPEG"],
  ["local", "Local: give the node every name and template"],
];
const DIRECTION_CHOICES = [["in", "In: people entering the site"], ["out", "Out: people leaving the site"]];
// The same for every node, so that no node name appears in a shell command.
const CONFIG_FILE = "node.toml";

const buildBudgetField = (value) =>
  field("Budget (optional)", el("input", { name: "budget", value, autocomplete: "off" }), "Bytes in both directions, such as 5MB/month or 200kB/day.");

function buildSnippet(text, onCopy) {
  const code = el("pre", { oncopy: onCopy }, text);
  // Browsers offer the clipboard only over HTTPS or on localhost; elsewhere the text is left selected.
  async function copyText(control) {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(text);
    if (navigator.clipboard) onCopy?.();
    control.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
  return el("div", { class: "snippet" }, code, button("Copy", copyText, { class: "small" }));
}

function showInstructions({ name, config }) {
  const isLoopback = /^sink = "(127\.|localhost:|\[::1\])/m.test(config);
  const warning = el("div", { role: "alert" });
  let isSaved = false;
  const markSaved = () => ((isSaved = true), setChildren(warning));
  const downloadConfig = () => (saveBlob(new Blob([config], { type: "application/toml" }), CONFIG_FILE), markSaved());
  const confirmUnload = (event) => isSaved || event.preventDefault();
  function closeIfSaved(close) {
    if (isSaved || warning.firstChild) return close();
    setChildren(warning, notice("The config has not been downloaded or copied, and its key cannot be shown again. Press Done again to discard it."));
  }
  const dialog = openModal(["Set up ", isolateText(name)], (close) =>
    el("div", { class: "stack" },
      isLoopback && notice(formatCodeSpans(
        "Only the sink's own machine can reach the address in this config. For a Pi, start the sink with " +
        "`--listen 0.0.0.0:5555`, and put the sink's address on the `sink` line.",
      )),
      el("ol", { class: "instructions" },
        el("li", {},
          el("p", {}, formatCodeSpans(`Save this as \`${CONFIG_FILE}\` on the node. It holds the node's secret key, which is shown only now.`)),
          buildSnippet(config, markSaved),
          button([icon("download"), `Download ${CONFIG_FILE}`], downloadConfig, { autofocus: true }),
        ),
        el("li", {},
          el("p", {}, "On the node, with Facewire installed, check it and start it:"),
          buildSnippet(`chmod 600 ${CONFIG_FILE}\n${["doctor", "sensor"].map((verb) => `facewire ${verb} --config ${CONFIG_FILE} --source picamera`).join("\n")}`),
          el("p", { class: "details" }, formatCodeSpans("For a USB camera use `--source 0`; for a network camera, its RTSP URL.")),
        ),
      ),
      warning,
      el("div", { class: "actions" }, button("Done", () => closeIfSaved(close), { class: "primary" })),
    ),
  );
  dialog.classList.add("wide");
  setDialogLocked(dialog, true);
  addEventListener("beforeunload", confirmUnload);
  dialog.addEventListener("close", () => removeEventListener("beforeunload", confirmUnload));
}

/** `revoked` is a node whose name is added again, or null. Its mode and budget are the defaults. */
export function addNode(revoked, after) {
  openFormDialog({
    title: "Add a node",
    content: [
      field("Name", nameInput({ value: revoked?.name }), "Where the camera is, such as gate or workshop."),
      field("Mode", select("mode", MODE_CHOICES, revoked?.settings.mode ?? revoked?.health?.mode ?? revoked?.initial_mode)),
      buildBudgetField(revoked?.settings.budget),
      checkbox("Keep a picture of each face on the node, and send it when asked", { name: "thumbnails", checked: revoked?.allows_thumbnails }),
    ],
    verb: "Add",
    submit: ({ name, mode, budget, thumbnails }) =>
      send("POST", "nodes", { name, mode, thumbnails: Boolean(thumbnails), settings: { budget: budget.trim() || null } }),
    after: (added) => (showInstructions(added), after()),
  });
}

const isPixelExportRefused = (node) => node.allows_pixels === false || (node.allows_pixels === null && ["atc", "local"].includes(node.initial_mode));

/** The cameras that the node has reported, and those that have settings. */
export const listCameraNames = ({ health, settings }) =>
  [...new Set([...(health?.cameras ?? []).map((camera) => camera.name), ...Object.keys(settings.cameras ?? {})])];

export const reportSaved = ({ state }) => showToast(state === "online" ? "Saved." : "Saved. The node applies it when it next connects.");

export function changeNode(node, after) {
  const { id, name, settings } = node;
  const modeSelect = select("mode", [["", "As its own config says"], ...MODE_CHOICES], settings.mode);
  const ctaNotice = notice(formatCodeSpans(`This node cannot use CTA yet, because its config allows no pixels. ${ALLOW_PIXELS_ADVICE}`));
  const updateNotice = () => (ctaNotice.hidden = modeSelect.value !== "cta" || !isPixelExportRefused(node));
  modeSelect.addEventListener("change", updateNotice);
  updateNotice();
  const cameraNames = listCameraNames(node);
  const getCameraDirection = (camera) => settings.cameras?.[camera]?.direction ?? null;
  const cameraSelects = cameraNames
    .filter((camera) => cameraNames.length > 1 || getCameraDirection(camera))
    .map((camera) => [camera, select(null, [["", "The same as the node"], ...DIRECTION_CHOICES, ["none", "Neither"]], getCameraDirection(camera))]);
  const directionFields = [
    field("Direction", select("direction", [[settings.direction === "none" ? "none" : "", "Neither"], ...DIRECTION_CHOICES], settings.direction),
      "For presence and attendance. It applies to past sightings too."),
    cameraSelects.map(([camera, control]) => field(["Direction of ", isolateText(camera)], control)),
  ];
  // Only edited fields are sent, so that a change made elsewhere since the dialog opened is kept.
  function submitChanges({ mode, budget, direction }) {
    const changes = Object.entries({ mode: mode || null, budget: budget.trim() || null, direction: direction || null })
      .filter(([key, value]) => value !== settings[key]);
    const cameraChanges = cameraSelects
      .map(([camera, control]) => [camera, { direction: control.value || null }])
      .filter(([camera, change]) => change.direction !== getCameraDirection(camera));
    if (cameraChanges.length) changes.push(["cameras", Object.fromEntries(cameraChanges)]);
    return changes.length ? send("PATCH", `nodes/${id}`, Object.fromEntries(changes)) : null;
  }
  function reportResult(updated) {
    if (!updated) showToast("Nothing was changed.");
    else if (updated.settings.mode === "cta" && isPixelExportRefused(updated)) showToast(formatCodeSpans(`CTA is not in use yet. ${ALLOW_PIXELS_ADVICE}`), "warn");
    else reportSaved(updated);
    return after();
  }
  const content = [field("Mode", modeSelect), ctaNotice, buildBudgetField(settings.budget), directionFields];
  openFormDialog({ title: ["Change ", isolateText(name)], content, verb: "Save", submit: submitChanges, after: reportResult });
}

/** Fetches one frame when it opens, and one for each Refresh, since each counts against the node's budget. */
export function showCameraView(node) {
  const [view, status] = [el("div"), el("div", { role: "status" })];
  const controller = new AbortController();
  const { cameras } = node.health;
  const cameraSelect = select("camera", cameras.map(({ name }) => [name, name]), cameras.find(({ state }) => state === "ok")?.name);
  cameraSelect.addEventListener("change", loadFrame);
  async function loadFrame() {
    const query = { camera: cameraSelect.value };
    setChildren(status, el("p", { class: "details" }, "Fetching a frame…"));
    try {
      const frame = await request("POST", `nodes/${node.id}/snapshot`, { query, signal: controller.signal }, (response) => response.blob());
      if (query.camera !== cameraSelect.value) return;
      const onload = ({ target }) => URL.revokeObjectURL(target.src);
      setChildren(view, el("img", { class: "camera-view", src: URL.createObjectURL(frame), alt: "The camera's view", onload }));
      setChildren(status, el("p", { class: "details" }, `Taken at ${formatTime(Date.now())}. It cost ${formatBytes(frame.size)}, and the sink keeps no copy.`));
    } catch (error) {
      setChildren(view);
      setChildren(status, notice(formatCodeSpans(error.message), "bad"));
    }
  }
  const isRefused = isPixelExportRefused(node);
  const dialog = openModal(["View from ", isolateText(node.name)], (close) =>
    el("div", { class: "stack" },
      isRefused ? notice(formatCodeSpans(`This node sends no pixels, so its view cannot be shown. ${ALLOW_PIXELS_ADVICE}`)) : [cameras.length > 1 && field("Camera", cameraSelect), view, status],
      el("div", { class: "actions" }, !isRefused && button("Refresh", loadFrame), button("Close", close, { class: "primary" })),
    ),
  );
  dialog.classList.toggle("wide", !isRefused);
  dialog.addEventListener("close", () => controller.abort());
  if (!isRefused) loadFrame();
}

export function revokeNode({ id, name }, after) {
  openFormDialog({
    title: ["Revoke ", isolateText(name), "?"],
    content: el("p", {}, "Its key stops working at once, and it needs a new config file to join again. Its sightings stay."),
    verb: "Revoke",
    danger: true,
    submit: () => send("POST", `nodes/${id}/revoke`),
    after,
  });
}

export function removeNode({ id, name, erasure_pending: erasurePending }, after) {
  openFormDialog({
    title: ["Remove ", isolateText(name), "?"],
    content: [
      el("p", {}, "It leaves the list of nodes. Its sightings stay, under its name."),
      erasurePending && notice("It may still hold somebody who was erased, and this reminder goes with it. Wipe its card first."),
    ],
    verb: "Remove",
    danger: true,
    submit: () => send("DELETE", `nodes/${id}`),
    after,
  });
}
