// The dialog that sets the region, frame rate and [tracking] keys of a node, or of one of its cameras.

import { send } from "../lib/api.js";
import { el, isolateText } from "../lib/dom.js";
import { field, openFormDialog, select, showToast } from "../lib/widgets.js";
import { listCameraNames, reportSaved } from "./node-dialogs.js";

// Each is [key, label, hint]. The sink converts and validates the values, and its errors name the key.
const CAPTURE_FIELDS = [
  ["region", "Region", "left, top, right and bottom as fractions of the frame, such as 0.25,0,0.75,1."],
  ["max_fps", "Maximum frame rate", "frames processed per second."],
];
const TRACKING_FIELDS = [
  ["min_face_px", "Minimum face height", "in pixels. A smaller face is not reported."],
  ["min_score", "Minimum detection score", "0 to 1. A face with a lower score is not reported."],
  ["min_sharpness", "Minimum sharpness", "0 to 1. Below it, a face counts as blurred."],
  ["max_turn", "Maximum turn", "up to 2. Above it, a face counts as turned."],
  ["fuse_frames", "Frames per visit", "how many are embedded and fused, 1 to 16."],
  ["forget_after_s", "Visit timeout", "seconds out of view before a return is a new visit."],
  ["motion_gate", "Motion gate", "scan only where the picture has changed."],
];

const getValueText = (settings, key) => String(settings?.[key] ?? settings?.tracking?.[key] ?? "");

/** The fields of one scope. `inherited` is the node's settings if the scope is a camera, or else null. */
function createEditor(settings, inherited) {
  const controls = {};
  function buildField([key, label, hint]) {
    const value = getValueText(settings, key);
    controls[key] = key === "motion_gate"
      ? select(null, [["", "No override"], ["true", "On"], ["false", "Off"]], value)
      : el("input", { value, placeholder: getValueText(inherited, key), autocomplete: "off" });
    return field(label, controls[key], [el("code", {}, key), `: ${hint}`]);
  }
  const collectEdits = (fields) => Object.fromEntries(
    fields.map(([key]) => [key, controls[key].value.trim()])
      .filter(([key, text]) => text !== getValueText(settings, key))
      .map(([key, text]) => [key, text || null]),
  );
  /** Only the edited keys, so that a change made elsewhere since the dialog opened is kept. Null if there are none. */
  function buildPatch() {
    const [patch, tracking] = [collectEdits(CAPTURE_FIELDS), collectEdits(TRACKING_FIELDS)];
    if (patch.region) patch.region = patch.region.split(",");
    if (Object.keys(tracking).length) patch.tracking = tracking;
    return Object.keys(patch).length ? patch : null;
  }
  return { element: el("div", { class: "field-grid" }, [...CAPTURE_FIELDS, ...TRACKING_FIELDS].map(buildField)), buildPatch };
}

export function changeTracking(node, after) {
  const { id, name, settings } = node;
  const cameraNames = listCameraNames(node).filter((camera, _, names) => names.length > 1 || settings.cameras?.[camera]);
  const nodeEditor = createEditor(settings, null);
  const cameraEditors = new Map(cameraNames.map((camera) => [camera, createEditor(settings.cameras?.[camera], settings)]));
  const scopeSelect = select(null, [["", "All cameras"], ...cameraNames.map((camera) => [camera, camera])]);
  const editorContainer = el("div", {}, nodeEditor.element);
  scopeSelect.addEventListener("change", () => editorContainer.replaceChildren((cameraEditors.get(scopeSelect.value) ?? nodeEditor).element));

  function submitChanges() {
    const patch = nodeEditor.buildPatch() ?? {};
    const cameraPatches = [...cameraEditors].map(([camera, editor]) => [camera, editor.buildPatch()]).filter(([, each]) => each);
    if (cameraPatches.length) patch.cameras = Object.fromEntries(cameraPatches);
    return Object.keys(patch).length ? send("PATCH", `nodes/${id}`, patch) : null;
  }
  const precedence = cameraNames.length ? "A camera's value overrides that of all cameras, and both override" : "A value here overrides";
  const dialog = openFormDialog({
    title: ["Tracking on ", isolateText(name)],
    content: [
      el("p", { class: "details" }, `${precedence} the node's config file. Empty a field to remove its override.`),
      cameraNames.length > 0 && field("Applies to", scopeSelect),
      editorContainer,
    ],
    verb: "Save",
    submit: submitChanges,
    after: (updated) => (updated ? reportSaved(updated) : showToast("Nothing was changed."), after()),
  });
  dialog.classList.add("wide");
}
