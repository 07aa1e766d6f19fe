// The Rules page: each rule's conditions, destinations and delivery counts.

import { listAll, send } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { capitalise, createCardButton, createRemoveButton, createTestButton } from "../lib/destinations.js";
import { el, isolateText, reconcile, setChildren } from "../lib/dom.js";
import { formatDuration, formatNumber } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, descriptionList, emptyStateCard, notice } from "../lib/widgets.js";
import { SUBJECT_LABELS, openRuleDialog } from "./rule-dialog.js";

const REFRESH_INTERVAL_MS = 3000;

const joinItems = (items, fallback) => (items.length ? items.map((item, index) => [index > 0 && ", ", isolateText(item)]) : fallback);

function listFacts(rule) {
  const getLabel = (flag) => SUBJECT_LABELS[flag] + (flag === "strangers" && rule.min_visits > 1 ? ` from visit ${rule.min_visits}` : "");
  const subjects = [...rule.people, ...rule.groups.map((group) => `Group ${group}`), ...Object.keys(SUBJECT_LABELS).filter((flag) => rule[flag]).map(getLabel)];
  const destinations = [...rule.notify, ...rule.webhooks.map((name) => `Webhook ${name}`), ...(rule.mqtt ? ["MQTT"] : [])];
  const counts = ["delivered", "pending", "dropped"].filter((state) => rule[state]).map((state) => `${formatNumber(rule[state])} ${state}`);
  return [
    ["Who", joinItems(subjects, "Nobody")],
    ["Where", joinItems([...rule.nodes, ...rule.cameras.map((name) => `Camera ${name}`)], "Anywhere")],
    ["When", joinItems([...rule.days.map(capitalise), rule.between].filter(Boolean), "Always")],
    ["Cooldown", rule.cooldown_s > 0 && formatDuration(1000 * rule.cooldown_s)],
    ["Notifies", [joinItems(destinations, "The Alerts page only"), rule.thumbnail && ", with the picture"]],
    ["Messages", destinations.length > 0 && joinItems(counts, "None yet")],
  ];
}

function renderCard(rule, onChange) {
  const { name, enabled } = rule;
  const path = `rules/${rule.id}`;
  return el("li", { class: "card stack" },
    el("div", { class: "heading" }, el("h2", {}, isolateText(name)), badge(enabled ? "On" : "Off", enabled ? "dot good" : "dot")),
    rule.problems.map((problem) => notice(problem.includes("://") ? problem : capitalise(problem))),
    descriptionList(listFacts(rule)),
    onChange && el("div", { class: "actions" },
      createCardButton("Change", name, () => openRuleDialog(rule, onChange)),
      createTestButton(path, name),
      createCardButton(enabled ? "Turn off" : "Turn on", name, () => send("PATCH", path, { enabled: !enabled }).then(onChange)),
      createRemoveButton(path, name, "Its alerts stay, and its unsent messages are discarded.", onChange),
    ),
  );
}

export async function rules({ body, actions, isAdmin, signal }) {
  const list = el("ul", { class: "cards", "aria-label": "Rules" });
  const advice = "A rule raises an alert, and can notify your phone, when a person, a group or a stranger appears.";
  const emptyState = emptyStateCard("rules", "No rules yet", isAdmin ? advice : `${advice} Log in with an admin token to add one.`);

  async function loadRules() {
    const items = await listAll("rules", signal);
    reconcile(list, items, (rule) => renderCard(rule, isAdmin && loadRules));
    emptyState.hidden = items.length > 0;
  }

  await loadRules();
  setChildren(actions, isAdmin && button([icon("plus"), "Add a rule"], () => openRuleDialog(null, loadRules), { class: "primary" }));
  setChildren(body, list, emptyState);
  poll(REFRESH_INTERVAL_MS, signal, loadRules);
}
