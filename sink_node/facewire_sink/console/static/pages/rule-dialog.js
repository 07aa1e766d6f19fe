// The dialog that adds or changes a rule, and tries it against last week's log.

import { call, get, listAll, send } from "../lib/api.js";
import { capitalise, createFieldset } from "../lib/destinations.js";
import { el, isolateText, setChildren } from "../lib/dom.js";
import { formatCount, formatDateTime } from "../lib/format.js";
import { createPersonPicker } from "../lib/person-picker.js";
import { button, checkbox, field, formatCodeSpans, nameInput, notice, openFormDialog, showToast } from "../lib/widgets.js";

const WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const TRIAL_ROW_COUNT = 5;
export const SUBJECT_LABELS = {
  strangers: "Strangers",
  unclear: "Unclear faces",
  expired: "Expired people",
  everybody: "Everybody",
  node_alerts: "Node and sink alerts",
};
const NEW_RULE = { name: "", people: [], groups: [], nodes: [], cameras: [], days: [], notify: [], webhooks: [], min_visits: 1, cooldown_s: 0 };

const createOption = (name, value, label, checked) => checkbox(isolateText(label), { name, value, checked });

/** A checkbox for each of `values`, and for each of `selected` that is not among them. */
const createOptions = (name, values, selected) =>
  el("div", { class: "options" }, [...new Set([...values, ...selected])].map((value) => createOption(name, value, value, selected.includes(value))));

const labelOptions = (label, options) =>
  options.childElementCount > 0 && el("div", { class: "field", role: "group", "aria-label": label }, el("span", { class: "details" }, label), options);

function createPeopleField(people, selectedNames) {
  const options = createOptions("people", [], selectedNames);
  const picker = createPersonPicker(people, { required: false, onSelect: addPerson });
  const input = picker.querySelector("input");
  input.placeholder = "Type a name";
  function addPerson({ name }) {
    const existing = [...options.querySelectorAll("input")].find(({ value }) => value === name);
    if (existing) existing.checked = true;
    else options.append(createOption("people", name, name, true));
    input.value = "";
    input.dispatchEvent(new Event("input"));
  }
  // The picker selects on each arrow key, which would add every person who is passed.
  picker.addEventListener("keydown", (event) => event.key.startsWith("Arrow") && event.stopPropagation(), true);
  picker.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (picker.querySelector("[name=person_id]").value) addPerson({ name: picker.querySelector("[name=name]").value });
  });
  return [field("People", picker), options];
}

function readRule(form, rule) {
  const data = new FormData(form);
  const getList = (name) => data.getAll(name).map((value) => value.trim()).filter(Boolean);
  const [start, end] = [data.get("start"), data.get("end")];
  if (!start !== !end) throw new Error("Give both From and Until, or neither.");
  const flags = Object.fromEntries([...Object.keys(SUBJECT_LABELS), "mqtt", "thumbnail"].map((name) => [name, data.has(name)]));
  const people = [...getList("people"), ...(data.get("person_id") ? [data.get("name")] : [])];
  return {
    ...flags,
    ...Object.fromEntries(["groups", "nodes", "cameras", "days", "webhooks"].map((name) => [name, getList(name)])),
    // Left out if unchanged, so that a rule whose people have been erased can still be edited.
    ...(rule.id && JSON.stringify(people) === JSON.stringify(rule.people) ? {} : { people }),
    name: data.get("rule_name"),
    min_visits: Number(data.get("min_visits") || 1),
    between: start ? `${start}-${end}` : null,
    cooldown_s: Math.round(60 * Number(data.get("cooldown"))),
    notify: [...getList("kept_url").map(Number), ...getList("url")],
  };
}

function renderTrial({ days, sightings, node_alerts: alertCount, latest, problems }) {
  const describeSubject = (event) => isolateText(event.person ?? event.expired_person ?? (event.low_quality ? "Face unclear" : "A stranger"));
  return [
    el("p", {}, `In the last ${days} days it would have matched ${formatCount(sightings, "sighting")}${alertCount ? ` and ${formatCount(alertCount, "node alert")}` : ""}.`),
    el("ul", { class: "details" }, latest.slice(0, TRIAL_ROW_COUNT).map((event) =>
      el("li", {}, `${formatDateTime(event.captured_at)}: `, describeSubject(event), " at ", isolateText(event.node)))),
    problems.map((problem) => notice(capitalise(problem))),
  ];
}

function createTrial(rule) {
  const result = el("div", { class: "stack", role: "status", "aria-label": "Trial" });
  async function runTrial(control) {
    try {
      const body = readRule(control.form, rule);
      setChildren(result, renderTrial(await call("POST", "rules/trial", { body, query: { rule_id: rule.id } })));
    } catch (error) {
      setChildren(result, notice(formatCodeSpans(error.message), "bad"));
    }
  }
  return el("div", { class: "stack trial" }, button("Try on last week", runTrial), result);
}

/** `rule` is null for a new one. */
export async function openRuleDialog(rule, after) {
  rule ??= NEW_RULE;
  const [people, allNodes, webhooks, mqtt, site] = await Promise.all([...["people", "nodes", "webhooks"].map((path) => listAll(path)), get("mqtt"), get("site")]);
  const nodes = allNodes.filter(({ state }) => state !== "revoked");
  const groups = [...new Set(people.flatMap((person) => person.groups))].sort();
  const cameras = [...new Set(nodes.flatMap(({ health }) => health?.cameras ?? []).map(({ name }) => name))];
  const [start, end] = rule.between?.replace("24:00", "00:00").split("-") ?? [];
  const createFlag = (name, label) => checkbox(label, { name, checked: rule[name] });
  const createNumberInput = (name, value, attributes) => el("input", { name, value, type: "number", ...attributes });

  const dialog = openFormDialog({
    title: rule.id ? ["Change ", isolateText(rule.name)] : "Add a rule",
    content: [
      field("Name", nameInput({ name: "rule_name", value: rule.name }), "It starts each message."),
      createFieldset("Who (any of these)",
        labelOptions("Groups", createOptions("groups", groups, rule.groups)),
        field(groups.length ? "Another group" : "Group", nameInput({ name: "groups", required: false }), "Set a person's groups on their page."),
        createPeopleField(people, rule.people),
        el("div", { class: "options" }, Object.entries(SUBJECT_LABELS).map(([name, label]) => createFlag(name, label))),
        el("div", { class: "min-visits" }, field("Strangers from visit number", createNumberInput("min_visits", rule.min_visits, { min: 1 }))),
      ),
      nodes.length + rule.nodes.length + rule.cameras.length > 0 && createFieldset("Where (anywhere if none is ticked)",
        labelOptions("Nodes", createOptions("nodes", nodes.map(({ name }) => name), rule.nodes)),
        labelOptions("Cameras", createOptions("cameras", cameras.length > 1 ? cameras : [], rule.cameras)),
      ),
      createFieldset(`When, in ${site.time_zone} (always if empty)`,
        el("div", { class: "columns" },
          field("From", el("input", { name: "start", type: "time", value: start })),
          field("Until", el("input", { name: "end", type: "time", value: end })),
        ),
        el("div", { class: "options" }, WEEKDAYS.map((day) => createOption("days", day, capitalise(day), rule.days.includes(day)))),
        field("Cooldown in minutes", createNumberInput("cooldown", rule.cooldown_s / 60, { min: 0, step: "any" }), "The least time between alerts about one person."),
      ),
      createFieldset("Notify",
        el("div", { class: "options" }, rule.notify.map((scheme, index) => createOption("kept_url", index, `Saved URL ${index + 1} (${scheme})`, true))),
        field("Notification URL", el("input", { name: "url", autocomplete: "off", autocapitalize: "none", spellcheck: "false" }), formatCodeSpans(
          "For a phone, install the ntfy app, subscribe to a topic that nobody could guess, and enter `ntfys://ntfy.sh/TOPIC`. " +
          "Any Apprise URL works, such as `tgram://` or `mailtos://`. It is never shown again.",
        )),
        labelOptions("Webhooks", createOptions("webhooks", webhooks.map(({ name }) => name), rule.webhooks)),
        (mqtt.url || rule.mqtt) && createFlag("mqtt", "Publish to MQTT"),
        createFlag("thumbnail", "Send the face's picture afterwards, if the node keeps pictures"),
      ),
      createTrial(rule),
    ],
    verb: "Save",
    submit: () => {
      const body = readRule(dialog.querySelector("form"), rule);
      return rule.id ? send("PATCH", `rules/${rule.id}`, body) : send("POST", "rules", body);
    },
    after: () => (showToast("Saved. It applies from now on."), after()),
  });
  dialog.classList.add("wide", "rule-dialog");
}
