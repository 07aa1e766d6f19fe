// The Alerts page: the matches of rules and the alerts about nodes, which an operator acknowledges.

import { get, send } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { el, isolateText, reconcile, setChildren } from "../lib/dom.js";
import { DEFAULT_CAMERA_NAME, formatCount, formatDateTime } from "../lib/format.js";
import { refreshStatusBar } from "../lib/status-bar.js";
import { badge, button, createPager, emptyStateCard, filterBar, formatCodeSpans, link, showToast } from "../lib/widgets.js";

const REFRESH_INTERVAL_MS = 2000;
const MAX_PAGE_SIZE = 5000;
const STATE_OPTIONS = [["open", "Not acknowledged"], ["all", "All"]];
const DELIVERY_TONES = { delivered: "good", pending: "warn", dropped: "bad" };

function renderDelivery({ destination, thumbnail, state, attempts, problem }) {
  const detail = problem ? ` after ${formatCount(attempts, "attempt")}: ${problem}` : "";
  return badge(`${destination}${thumbnail ? " picture" : ""} ${state}${detail}`, DELIVERY_TONES[state]);
}

function renderRow(alert, onChange) {
  const { id, event, node, camera } = alert;
  const acknowledge = () => send("POST", `alerts/${id}/acknowledge`).then(onChange);
  const details = [
    node ? isolateText(node) : "Sink",
    camera && camera !== DEFAULT_CAMERA_NAME && isolateText(camera),
    formatDateTime(event?.captured_at ?? alert.at),
    event?.late && `reported late, ${formatDateTime(alert.at)}`,
    alert.acknowledged_at && ["acknowledged by ", isolateText(alert.acknowledged_by), `, ${formatDateTime(alert.acknowledged_at)}`],
  ];
  return el("li", {},
    el("div", { class: "what" },
      el("strong", {}, alert.rule_id ? isolateText(alert.detail) : formatCodeSpans(alert.detail[0].toUpperCase() + alert.detail.slice(1))),
      el("p", { class: "details" }, details.filter(Boolean).map((detail) => el("span", {}, detail))),
      el("div", { class: "deliveries" }, alert.deliveries.map(renderDelivery)),
    ),
    el("div", { class: "actions" },
      event ? link("Sighting", `#/events/${event.id}`, "small") : node && link("Nodes", "#/nodes", "small"),
      onChange && !alert.acknowledged_at && button("Acknowledge", acknowledge, { class: "small" }),
    ),
  );
}

export async function alerts({ body, actions, isAdmin, signal, params }) {
  const list = el("ul", { class: "card rows alert-list", "aria-label": "Alerts" });
  const filters = filterBar(params, [["show", "Show", STATE_OPTIONS, "open"]], loadAlerts);
  const pager = createPager(50, loadAlerts);
  const advice = "Sightings that match a rule appear here, and so do faults of nodes.";
  const emptyState = emptyStateCard("alerts", "No alerts", advice, link("Rules", "#/rules"));
  const acknowledgeAllButton = button("Acknowledge all", acknowledgeAll);
  let [newestId, lastRequestId] = [0, 0];

  async function loadAlerts() {
    const requestId = ++lastRequestId;
    const acknowledged = filters.values().show === "open" ? false : null;
    const { items, next } = await get("alerts", { order: "newest", limit: Math.min(pager.limit, MAX_PAGE_SIZE), acknowledged }, signal);
    if (requestId !== lastRequestId) return;
    reconcile(list, items, (alert) => renderRow(alert, isAdmin && refreshAll));
    newestId = items[0]?.id ?? 0;
    acknowledgeAllButton.hidden = items.every((alert) => alert.acknowledged_at);
    pager.element.hidden = next === null || pager.limit >= MAX_PAGE_SIZE;
    emptyState.hidden = items.length > 0;
  }

  function refreshAll() {
    refreshStatusBar();
    return loadAlerts();
  }

  /** An alert that is newer than the list stays open. */
  async function acknowledgeAll() {
    const { acknowledged } = await send("POST", "alerts/acknowledge", { last_id: newestId });
    showToast(`Acknowledged ${formatCount(acknowledged, "alert")}.`);
    await refreshAll();
  }

  await loadAlerts();
  setChildren(actions, isAdmin && acknowledgeAllButton);
  setChildren(body, filters.element, list, emptyState, pager.element);
  poll(REFRESH_INTERVAL_MS, signal, loadAlerts);
}
