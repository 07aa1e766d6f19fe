// Interprets a node's summary: its status badge, its sort order and its problems.

import { formatCount } from "./format.js";

export const ALLOW_PIXELS_ADVICE = "Add `allow_pixels = true` to the config file on the node, and restart its sensor.";

const STATE_BADGES = {
  silent: { label: "Silent", tone: "bad" },
  new: { label: "Waiting", tone: "warn" },
  online: { label: "Online", tone: "good" },
  asleep: { label: "Asleep", tone: "" },
  stopped: { label: "Stopped", tone: "" },
  revoked: { label: "Revoked", tone: "" },
};
const TONE_ORDER = ["bad", "warn", "good", ""];

const isCtaRefused = ({ settings, allows_pixels: allowsPixels }) => settings.mode === "cta" && allowsPixels === false;

const buildProblem = (text, label, tone = "warn") => ({ text, label, tone });

function listCameraProblems({ name, state, picture, problem }, isOneOfSeveral) {
  const subject = isOneOfSeveral ? `Camera ${name}` : "The camera";
  const hasFailed = ["missing", "frozen"].includes(state);
  const cause = problem ? `: ${problem}` : ". Check its cable or its address.";
  return [
    hasFailed && buildProblem(`${subject} is ${state}${cause}`, `Camera ${state}`, "bad"),
    ["dark", "blurred"].includes(picture) && buildProblem(`${subject} gives a ${picture} picture.`, `Picture ${picture}`),
    picture === "no_usable_face" && buildProblem(`${subject} sees people but no usable face. Check its aim and the light.`, "No usable face"),
    !hasFailed && problem && buildProblem(`${subject}: ${problem}`, "Needs attention"),
  ];
}

/** A node with no problem of its own repeats that of a camera, prefixed with the camera's name if there are several. */
const isCameraProblem = ({ cameras, problem }) =>
  cameras.some((camera) => camera.problem && [camera.problem, `${camera.name}: ${camera.problem}`].includes(problem));

/** Each problem has a `text` and a `tone`. One that stops or degrades recognition also has a `label` for the badge. */
export function listProblems(node) {
  const { state, health, dropped, erasure_pending: erasurePending, duplicate_key: duplicateKey } = node;
  if (state === "revoked") return erasurePending ? [buildProblem("It may still hold somebody who was erased. Wipe its card.")] : [];
  return [
    state === "new" && buildProblem("It has not connected yet. Start the sensor with this node's config file."),
    duplicateKey && buildProblem(health?.problem, "Duplicate key", "bad"),
    state === "silent" && buildProblem("It has missed its heartbeats. Check its power and its link.", "Silent", "bad"),
    ...(health?.cameras ?? []).flatMap((camera) => listCameraProblems(camera, health.cameras.length > 1)),
    node.budget_warning && buildProblem(node.budget_warning, "Budget too small", "bad"),
    health?.budget_spent && buildProblem("The budget is spent, so sightings wait on the node.", "Budget spent"),
    isCtaRefused(node) && buildProblem(`It cannot use CTA, because its config allows no pixels. ${ALLOW_PIXELS_ADVICE}`, "CTA refused"),
    !duplicateKey && health?.problem && !isCameraProblem(health) && buildProblem(health.problem, "Needs attention"),
    health?.delay_s > 0 && buildProblem(`It sends every ${health.delay_s} s to save its budget.`),
    dropped > 0 && buildProblem(`It has had to discard ${formatCount(dropped, "sighting")}.`),
    erasurePending && buildProblem(`It may still hold somebody who was erased, until ${duplicateKey ? "every copy is wiped" : "it next connects"}.`),
  ].filter(Boolean);
}

/** The `label` and `tone` of the node's badge, and whether it `isFaulty`. */
export function getNodeStatus(node) {
  const faults = listProblems(node).filter(({ label }) => label);
  const fault = faults.find(({ tone }) => tone === "bad") ?? faults[0];
  return { ...(fault ?? STATE_BADGES[node.state]), isFaulty: Boolean(fault) };
}

/** Most severe first, and otherwise in the given order. */
export function sortBySeverity(nodes) {
  const getRank = (node) => (node.state === "revoked" ? TONE_ORDER.length : TONE_ORDER.indexOf(getNodeStatus(node).tone));
  const ranks = new Map(nodes.map((node) => [node, getRank(node)]));
  return nodes.toSorted((left, right) => ranks.get(left) - ranks.get(right));
}
