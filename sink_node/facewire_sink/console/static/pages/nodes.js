// The Nodes page: each node's health, mode and budget.

import { listAll } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { el, isolateText, reconcile, setChildren } from "../lib/dom.js";
import { LINKS, MODES, formatBytes, formatCount, formatDateTime, formatNumber } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { getNodeStatus, listProblems, sortBySeverity } from "../lib/node-health.js";
import { refreshStatusBar } from "../lib/status-bar.js";
import { badge, button, createPager, descriptionList, emptyStateCard, formatCodeSpans, link, notice } from "../lib/widgets.js";
import { addNode, changeNode, removeNode, revokeNode, showCameraView } from "./node-dialogs.js";
import { changeTracking } from "./tracking-dialog.js";

const REFRESH_INTERVAL_MS = 3000;

function renderBudgetBar(text, limitBytes, usedBytes = 0) {
  const fraction = usedBytes / limitBytes;
  return el("div", { class: "budget" },
    el("p", {}, el("span", {}, `${formatBytes(usedBytes)} of ${text}`), el("b", {}, `${Math.floor(100 * fraction)}%`)),
    el("progress", { value: fraction, class: fraction >= 1 ? "bad" : fraction >= 0.8 && "warn", "aria-label": "Budget used" }),
  );
}

function renderHealth(node) {
  const { health, settings } = node;
  const isOnline = node.state === "online";
  const skipped = Object.entries(health.skipped).filter(([, faceCount]) => faceCount);
  return descriptionList([
    ["Mode", MODES[health.mode] + (settings.mode && settings.mode !== health.mode ? ` (set to ${MODES[settings.mode]})` : "")],
    ["Link", LINKS[health.link] + (health.radio ? `, SF${health.radio.spreading_factor}` : "")],
    ["Last 24 hours", health.radio && `${formatNumber(health.radio.airtime_s, 1)} s of airtime, ${formatCount(health.radio.downlinks, "downlink")}`],
    ["Last heard", node.last_seen && formatDateTime(node.last_seen)],
    ["Health as of", node.reported_at && formatDateTime(node.reported_at)],
    ["Next report by", node.next_report_due && formatDateTime(node.next_report_due)],
    ...health.cameras.map(({ name, state, fps }) => [
      health.cameras.length > 1 ? ["Camera ", isolateText(name)] : "Camera",
      isOnline && (state === "ok" ? `OK, ${formatNumber(fps, 1)} fps` : state),
    ]),
    ["Temperature", isOnline && health.temperature_c != null && `${health.temperature_c} °C`],
    ["Sent", formatBytes(node.bytes_up)],
    ["Received", formatBytes(node.bytes_down)],
    ["Outbox", `${formatNumber(health.backlog)} waiting`],
    ["Faces skipped", skipped.map(([reason, faceCount]) => `${formatNumber(faceCount)} ${reason}`).join(", ")],
  ]);
}

/** Without `onChange` it offers no changes. */
function renderCard(node, onChange) {
  const { health, settings, state } = node;
  const renderAction = (verb, action, kind = "") =>
    button(verb, () => action(node, onChange), { class: `small ${kind}`, "aria-label": `${verb} ${node.name}` });
  const { label, tone } = getNodeStatus(node);
  return el("li", { class: "card stack" },
    el("div", { class: "heading" }, el("h2", {}, isolateText(node.name)), badge(label, `dot ${tone}`)),
    listProblems(node).map((problem) => problem.text && notice(formatCodeSpans(problem.text), problem.tone)),
    health && renderHealth(node),
    settings.budget && state !== "revoked" && renderBudgetBar(settings.budget, node.budget_bytes, health?.budget_used_bytes),
    el("div", { class: "actions" },
      link("Sightings", `#/live?node=${node.id}`, "small"),
      onChange && (state === "revoked"
        ? [renderAction("Add again", addNode), renderAction("Remove", removeNode, "risky")]
        : [
          health && renderAction("Aim", showCameraView), renderAction("Change", changeNode),
          renderAction("Tracking", changeTracking), renderAction("Revoke", revokeNode, "risky"),
        ]),
    ),
  );
}

export async function nodes({ body, actions, isAdmin, signal }) {
  const list = el("ul", { class: "cards", "aria-label": "Nodes" });
  const pager = createPager(48, loadNodes);
  const advice = isAdmin ? "Add one to get its config file and what to run on it." : "Log in with an admin token to add one.";
  const emptyState = emptyStateCard("nodes", "No nodes yet", `A node is a Raspberry Pi, or any computer with a camera. ${advice}`);
  const handleChange = () => Promise.all([loadNodes(), refreshStatusBar()]);

  async function loadNodes() {
    const sorted = sortBySeverity(await listAll("nodes", signal));
    reconcile(list, sorted.slice(0, pager.limit), (node) => renderCard(node, isAdmin && handleChange));
    pager.element.hidden = sorted.length <= pager.limit;
    emptyState.hidden = sorted.length > 0;
  }

  await loadNodes();
  setChildren(actions, isAdmin && button([icon("plus"), "Add a node"], () => addNode(null, handleChange), { class: "primary" }));
  setChildren(body, list, emptyState, pager.element);
  poll(REFRESH_INTERVAL_MS, signal, loadNodes);
}
