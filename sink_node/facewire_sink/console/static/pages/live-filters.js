// The Live page's filters. The URL holds the ids of people and nodes and the API takes their names, which are resolved for each request.

import { listAll } from "../lib/api.js";
import { MODES } from "../lib/format.js";
import { filterBar, showToast } from "../lib/widgets.js";

const AGES = [
  ["", "Any time"], [3600, "Last hour"], [86_400, "Last 24 hours"], [604_800, "Last 7 days"], [2_592_000, "Last 30 days"], ["range", "Date range"],
];
const MINUTE_MS = 60_000;

/** The value of a datetime-local input for `timestamp`. */
function toLocalMinute(timestamp) {
  const date = new Date(timestamp);
  return new Date(date - date.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 16);
}

export async function createLiveFilters(params, signal, onChange) {
  let [people, nodes] = [[], []];
  const listOptions = (items) => items.map(({ id, name }) => [id, name]);
  const listPersonOptions = () => [["", "Everyone"], ["unknown", "Unknown only"], ...listOptions(people)];
  const listNodeOptions = () => [["", "All nodes"], ...listOptions(nodes)];
  const listCameraNames = () => [...new Set(nodes.flatMap(({ health }) => health?.cameras.map(({ name }) => name) ?? []))].sort();
  const listCameraOptions = () => [["", "All cameras"], ...listCameraNames().map((name) => [name, name])];
  const fetchNames = async () => {
    [people, nodes] = await Promise.all([listAll("people", signal), listAll("nodes", signal, { include_removed: true })]);
  };
  const reportMissingPerson = () => showToast("The person in the filter has been erased or merged, so everyone is shown.");

  await fetchNames();
  const bar = filterBar(params, [
    ["person", "Person", listPersonOptions()],
    ["node", "Node", listNodeOptions()],
    ["camera", "Camera", listCameraOptions()],
    ["mode", "Mode", [["", "All modes"], ...Object.entries(MODES)]],
    ["age", "Time", AGES],
    ["from", "From", "datetime-local"],
    ["to", "To", "datetime-local"],
  ], (name) => (updateRangeFields(name === "age"), onChange()));
  if (params.get("person") && !bar.values().person) reportMissingPerson();

  function updateRangeFields(shouldReset) {
    const isRange = bar.values().age === "range";
    for (const name of ["from", "to"]) bar.controls[name].parentElement.hidden = !isRange;
    const today = toLocalMinute(Date.now()).slice(0, 10);
    if (shouldReset) bar.setValues(isRange ? { from: `${today}T00:00`, to: `${today}T23:59` } : { from: "", to: "" });
  }

  /** `untilMs` is exclusive, and includes the whole minute of the To field. */
  function getTimeRange() {
    const { age, from, to } = bar.values();
    if (age !== "range") return { sinceMs: age ? Date.now() - age * 1000 : null };
    return { sinceMs: from ? Date.parse(from) : null, untilMs: to ? Date.parse(to) + MINUTE_MS : null };
  }

  async function refreshNames() {
    await fetchNames();
    if (!bar.setOptions("person", listPersonOptions())) reportMissingPerson();
    bar.setOptions("node", listNodeOptions());
    bar.setOptions("camera", listCameraOptions());
    bar.controls.camera.parentElement.hidden = listCameraNames().length < 2 && !bar.values().camera;
  }

  const hasId = (items, id) => id == null || items.some((item) => item.id === id);
  bar.controls.camera.parentElement.hidden = true;
  updateRangeFields(false);
  for (const name of ["person", "node"]) {
    for (const type of ["focus", "pointerenter"]) bar.controls[name].addEventListener(type, () => refreshNames().catch(() => {}));
  }
  return {
    element: bar.element,
    refreshNames,
    isActive: () => Object.values(bar.values()).some(Boolean),
    getSetupState: () => ({ hasPeople: people.length > 0, hasNodes: nodes.length > 0 }),
    hasOptionsFor: (event) => hasId(people, event.person_id) && hasId(nodes, event.node_id),
    isRangeReversed() {
      const { sinceMs, untilMs } = getTimeRange();
      return Boolean(sinceMs && untilMs && sinceMs >= untilMs);
    },
    /** Ends the time range at the minute of `timestamp`. */
    setRangeEnd(timestamp) {
      const { sinceMs } = getTimeRange();
      bar.setValues({ age: "range", from: sinceMs ? toLocalMinute(sinceMs) : "", to: toLocalMinute(timestamp) });
      updateRangeFields(false);
    },
    buildQuery() {
      const { person, node, camera, mode } = bar.values();
      const findName = (items, id) => items.find((item) => `${item.id}` === id)?.name;
      const { sinceMs, untilMs } = getTimeRange();
      const [since, until] = [sinceMs, untilMs].map((ms) => (ms ? new Date(ms).toISOString() : null));
      return { person: findName(people, person), unknown: person === "unknown", node: findName(nodes, node), camera, mode, since, until };
    },
    matchesEvent(event) {
      const { person, node, camera, mode } = bar.values();
      const [{ sinceMs, untilMs }, capturedMs] = [getTimeRange(), Date.parse(event.captured_at)];
      return (
        (!person || person === `${event.person_id ?? event.expired_person_id ?? "unknown"}`) &&
        (!node || node === `${event.node_id}`) &&
        (!camera || camera === event.camera) &&
        (!mode || mode === event.mode) &&
        (!sinceMs || capturedMs >= sinceMs) &&
        (!untilMs || capturedMs < untilMs)
      );
    },
  };
}
