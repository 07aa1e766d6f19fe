// The bar above every page: node faults, unacknowledged alerts, and the stale notice.
// Its height is fixed, so that a change of status never moves the page under the pointer.

import { get, listAll } from "./api.js";
import { connection, poll, waitForRefresh } from "./connection.js";
import { el, isolateText, setChildren } from "./dom.js";
import { DEFAULT_CAMERA_NAME, formatCount, formatDateTime, formatNumber } from "./format.js";
import { icon } from "./icons.js";
import { getNodeStatus, sortBySeverity } from "./node-health.js";
import { formatCodeSpans, notice } from "./widgets.js";

const PROBE_INTERVAL_MS = 3000;
const PROBE_TIMEOUT_MS = 5000;
const REFRESH_INTERVAL_MS = 10_000;
const MAX_ALERTS = 50;

let refreshCurrentBar = async () => {};

/** Reloads the bar now, for a page that knows of a change. The periodic refresh reports any failure. */
export const refreshStatusBar = () => refreshCurrentBar().catch(() => {});

/** Probes the sink until `signal` aborts. A sink that hangs keeps its sockets open, so only a timeout detects it. */
async function probeSink(signal) {
  for (await waitForRefresh(PROBE_INTERVAL_MS, signal); !signal.aborted; await waitForRefresh(PROBE_INTERVAL_MS, signal)) {
    if (document.hidden) continue;
    await get("me", {}, signal, PROBE_TIMEOUT_MS).catch((error) => error.isUnavailable && connection.setOnline(false));
  }
}

function createStaleNotice(signal) {
  const element = el("div", { class: "stale", role: "status", "aria-label": "Connection" });
  function render() {
    const { isOnline, lastResponseMs, pollError } = connection;
    const cause = isOnline ? pollError?.message : `No response from the sink. Last heard: ${formatDateTime(lastResponseMs ?? Date.now())}.`;
    setChildren(element, cause && notice(`This page is out of date. ${cause} Retrying…`, "bad"));
  }
  connection.subscribe("change", render, signal);
  render();
  return element;
}

function renderNodeSummary(nodes) {
  const faulty = sortBySeverity(nodes).filter((node) => getNodeStatus(node).isFaulty);
  if (!faulty.length) {
    const activeCount = nodes.filter(({ state }) => state !== "revoked").length;
    const onlineCount = nodes.filter(({ state }) => state === "online").length;
    return el("span", { class: "details" }, activeCount > 0 && `${formatNumber(onlineCount)} of ${formatCount(activeCount, "node")} online`);
  }
  const { label, tone } = getNodeStatus(faulty[0]);
  const summary = faulty.length > 1 ? [`${formatNumber(faulty.length)} with faults: `, isolateText(faulty[0].name), "…"] : [isolateText(faulty[0].name), `: ${label}`];
  return el("a", { class: `badge ${tone}`, href: "#/nodes" }, icon("warning"), el("span", {}, summary));
}

const describeAlert = ({ node, camera, detail, event }) => [node ? isolateText(node) : "Sink", camera && camera !== DEFAULT_CAMERA_NAME && [" / ", isolateText(camera)], ": ", event ? isolateText(detail) : formatCodeSpans(detail)];

function renderAlertLink(alerts) {
  const total = `${formatCount(alerts.length, "alert")}${alerts.length < MAX_ALERTS ? "" : " or more"}`;
  return el("a", { class: "badge warn alerts", href: "#/alerts" },
    icon("alerts"), el("b", {}, total), el("span", { class: "latest" }, describeAlert(alerts[0])),
  );
}

export function createStatusBar(signal) {
  const content = el("div", { class: "summary", role: "status", "aria-label": "Site status" });
  let renderedState;
  async function refresh() {
    const [nodes, { items: alerts }] = await Promise.all([listAll("nodes", signal), get("alerts", { order: "newest", acknowledged: false, limit: MAX_ALERTS }, signal)]);
    const summary = renderNodeSummary(nodes);
    // An unchanged bar keeps its keyboard focus, and is not announced again.
    const state = `${summary.textContent} ${alerts.length} ${alerts[0]?.id} ${alerts[0]?.detail}`;
    if (state !== renderedState) setChildren(content, summary, alerts.length > 0 && renderAlertLink(alerts));
    renderedState = state;
  }
  refreshCurrentBar = refresh;
  refreshStatusBar();
  poll(REFRESH_INTERVAL_MS, signal, refresh);
  probeSink(signal);
  return el("div", { class: "status-bar" }, content, createStaleNotice(signal));
}
