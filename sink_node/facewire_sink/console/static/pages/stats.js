// The Stats page: rate and accuracy over time, by mode and by node.

import { get, listAll } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { el, isolateText, setChildren } from "../lib/dom.js";
import { LINKS, MODES, NONE, formatBytes, formatCount, formatDuration, formatNumber, formatPercent } from "../lib/format.js";
import { createFractionAxis, createLinearAxis, createLogAxis, renderModeLabel, renderPlot } from "../lib/plots.js";
import { emptyStateCard, filterBar, link } from "../lib/widgets.js";

const REFRESH_INTERVAL_MS = 10_000;
const HOUR_MS = 3_600_000;
const RANGES = {
  hour: { label: "Last hour", stepS: 60, stepCount: 60, stepLabel: "minute" },
  day: { label: "Last 24 hours", stepS: 3600, stepCount: 24, stepLabel: "hour" },
  week: { label: "Last 7 days", stepS: 21_600, stepCount: 28, stepLabel: "6 hours" },
  month: { label: "Last 30 days", stepS: 86_400, stepCount: 30, stepLabel: "day" },
  quarter: { label: "Last 90 days", stepS: 86_400, stepCount: 90, stepLabel: "day" },
};
const NO_TRUTH_TEXT = "Confirm or correct some sightings under Live, and their accuracy appears here.";
const formatCompact = new Intl.NumberFormat(undefined, { notation: "compact" }).format;

/** The start of the step that contains `timeMs`. Steps are aligned to the browser's midnight, to the hour. */
function alignToStep(timeMs, stepMs) {
  const midnightMs = Math.floor(new Date().setHours(0, 0, 0, 0) / HOUR_MS) * HOUR_MS;
  return midnightMs + Math.floor((timeMs - midnightMs) / stepMs) * stepMs;
}

const renderTile = (label, value, note) =>
  el("section", { class: "card tile", "aria-label": label }, el("h2", {}, label), el("strong", {}, value), el("p", { class: "details" }, note));

function renderSavingsTile(savings) {
  const { faces, jpeg_source: source, jpeg_samples: sampleCount } = savings;
  const label = "Saved against JPEG";
  if (!faces) return renderTile(label, NONE, "No faces were sent as features.");
  if (!source) return renderTile(label, NONE, "Enrol photos, or run a node in CTA mode, to measure a JPEG.");
  const sample = source === "cta" ? `${formatCount(sampleCount, "JPEG")} from your nodes` : `JPEGs of ${formatCount(sampleCount, "enrolled face")}`;
  const comparison = `${formatBytes(savings.payload_bytes / faces)} of payload a face against ${formatBytes(savings.jpeg_bytes_per_face)}`;
  return renderTile(label, formatBytes(savings.saved_bytes), `${comparison}, measured on ${sample}`);
}

/** `columns` maps each heading to a function that renders a row's cell. */
function renderTable(title, rows, renderRowHeader, columns, className) {
  const renderRow = (row) =>
    el("tr", {},
      el("th", { scope: "row" }, renderRowHeader(row)),
      Object.entries(columns).map(([heading, renderCell]) => el("td", { "data-label": heading }, renderCell(row))),
    );
  return el("section", { class: "card" },
    el("table", { class: `metrics ${className}` },
      el("caption", {}, title),
      el("thead", {}, el("tr", {}, el("td"), Object.keys(columns).map((heading) => el("th", { scope: "col" }, heading)))),
      el("tbody", {}, rows.map(renderRow)),
    ),
  );
}

function renderGroupTable(title, groups, renderRowHeader) {
  const maxBits = Math.max(1, ...groups.map((group) => group.bits_per_face));
  const renderMeter = (mode, fraction, text) =>
    el("div", { class: "meter" }, el("span", {}, text), el("i", { class: mode, style: { "--fraction": fraction ?? 0 } }));
  return renderTable(title, groups, renderRowHeader, {
    Faces: (group) => formatNumber(group.faces),
    "Bits per face": (group) => renderMeter(group.mode, group.bits_per_face / maxBits, formatNumber(group.bits_per_face)),
    "On the wire, per face": (group) => formatBytes(group.wire_bytes_per_face),
    Accuracy: (group) => renderMeter(group.mode, group.person_accuracy, formatPercent(group.person_accuracy)),
    "Best match": (group) => formatPercent(group.candidate_accuracy),
    Checked: (group) => formatNumber(group.with_truth),
    Latency: (group) => formatDuration(group.latency_ms),
  }, "groups");
}

function renderLinkTable(links) {
  const sumBytes = (key) => links.reduce((sum, row) => sum + row[key], 0);
  const totalRows = links.length > 1 ? [{ bytes_up: sumBytes("bytes_up"), bytes_down: sumBytes("bytes_down") }] : [];
  const formatName = ({ node, link: kind }) => (node ? [isolateText(node), kind !== "zeromq" && el("small", {}, ` ${LINKS[kind]}`)] : "All nodes");
  const title = ["Links", el("small", {}, " since each node was added, with handshakes, heartbeats and models")];
  return renderTable(title, [...totalRows, ...links], formatName, {
    Sent: (row) => formatBytes(row.bytes_up),
    Received: (row) => formatBytes(row.bytes_down),
    Total: (row) => formatBytes(row.bytes_up + row.bytes_down),
  }, "links");
}

function renderFigures(range, totals, series, savings, cursors, signal) {
  const accuracyNote = totals.with_truth
    ? `of ${formatCount(totals.with_truth, "checked sighting")}; ${formatCount(totals.strangers_named, "stranger")} named`
    : "Confirm or correct sightings under Live to measure it.";
  const perFace = totals.by_mode.map(({ mode, wire_bytes_per_face: bytes }) => `${formatBytes(bytes)} in ${MODES[mode]}`).join(", ");
  const linkBytes = totals.links.reduce((sum, row) => sum + row.bytes_up + row.bytes_down, 0);
  const plots = [
    { title: `Faces per ${range.stepLabel}`, key: "faces", createAxis: createLinearAxis, format: formatNumber, formatTick: formatCompact, isStacked: true },
    { title: "Bytes on the wire", key: "wire_bytes", createAxis: createLinearAxis, format: formatBytes, isStacked: true },
    { title: "Bits per face (log scale)", key: "bits_per_face", createAxis: createLogAxis, format: formatNumber, formatTick: formatCompact, emptyText: "No payloads yet." },
    { title: "Accuracy over time", key: "person_accuracy", createAxis: createFractionAxis, format: formatPercent, emptyText: NO_TRUTH_TEXT },
  ];
  return [
    el("div", { class: "tiles" },
      renderTile("Faces", formatNumber(totals.faces), `${formatNumber(totals.named)} named, ${formatNumber(totals.faces - totals.named)} unknown`),
      renderTile("Accuracy", formatPercent(totals.person_accuracy), accuracyNote),
      renderTile("On the wire", formatBytes(totals.wire_bytes), `for these faces; each is ${perFace}. The links have carried ${formatBytes(linkBytes)} in all.`),
      renderSavingsTile(savings),
    ),
    el("div", { class: "plots" }, plots.map((options) => renderPlot(series, options, cursors, signal))),
    renderGroupTable("By mode", totals.by_mode, ({ mode }) => renderModeLabel(mode)),
    renderGroupTable("By node", totals.by_node, ({ node, mode }) => [isolateText(node), " ", renderModeLabel(mode)]),
    totals.by_camera.length > totals.by_node.length &&
      renderGroupTable("By camera", totals.by_camera, ({ node, camera, mode }) => [isolateText(node), " / ", isolateText(camera), " ", renderModeLabel(mode)]),
    el("p", { class: "details" },
      "ATC sends a face's features and CTA its JPEG; a Local node decides by itself. Accuracy is the share of checked ",
      "sightings that were named rightly or rightly left unknown. Best match counts only enrolled people, however low the score. ",
      "A plot's first step is shown whole, so it can begin before the chosen time.",
    ),
  ];
}

function renderEmptyState(hasNodes, isAdmin) {
  const [advice, action] = hasNodes
    ? ["Choose a longer time or another node, or check that the nodes are online.", link("Check the nodes", "#/nodes")]
    : ["Once a node has been added, its bytes and accuracy are plotted here.", isAdmin && link("Add a node", "#/nodes")];
  return emptyStateCard("stats", "No sightings in this time", advice, action);
}

export async function stats({ body, isAdmin, signal, params }) {
  const fetchNodes = () => listAll("nodes", signal, { include_removed: true });
  const listNodeOptions = () => [["", "All nodes"], ...nodes.map(({ id, name }) => [id, name])];
  let nodes = await fetchNodes();
  const filters = filterBar(params, [
    ["range", "Time", Object.entries(RANGES).map(([key, { label }]) => [key, label]), "day"],
    ["node", "Node", listNodeOptions()],
  ], applyFilters);
  const content = el("div", { class: "stack" });
  const cursors = new Map();
  let [requestController, plotController, renderedState] = [new AbortController(), new AbortController(), null];

  async function loadStats() {
    requestController.abort();
    const requestSignal = AbortSignal.any([signal, (requestController = new AbortController()).signal]);
    const selection = filters.values();
    const range = RANGES[selection.range];
    const sinceMs = Date.now() - range.stepCount * range.stepS * 1000;
    const scope = { since: new Date(sinceMs).toISOString(), node: nodes.find(({ id }) => `${id}` === selection.node)?.name };
    const seriesSince = new Date(alignToStep(sinceMs, range.stepS * 1000)).toISOString();
    const [totals, series, savings] = await Promise.all([
      get("stats", scope, requestSignal),
      get("stats/series", { ...scope, since: seriesSince, step_s: range.stepS }, requestSignal),
      get("stats/savings", scope, requestSignal),
    ]);
    const state = JSON.stringify([totals, series, savings]);
    if (state === renderedState) return;
    renderedState = state;
    plotController.abort();
    const plotSignal = AbortSignal.any([signal, (plotController = new AbortController()).signal]);
    const listPlots = () => [...content.querySelectorAll(".plot svg")];
    const focusedIndex = listPlots().indexOf(document.activeElement);
    setChildren(content,
      totals.faces ? renderFigures(range, totals, series, savings, cursors, plotSignal) : renderEmptyState(nodes.length > 0, isAdmin),
      totals.links.length > 0 && renderLinkTable(totals.links),
    );
    listPlots()[focusedIndex]?.focus({ preventScroll: true });
  }

  /** Removes the figures first, since they belong to the previous filters. */
  function applyFilters() {
    renderedState = null;
    cursors.clear();
    setChildren(content, el("p", { class: "loading" }, "Loading…"));
    loadStats().catch((error) => {
      if (error.name !== "AbortError") setChildren(content, emptyStateCard("warning", "These figures could not be loaded", `${error.message} Retrying…`));
    });
  }

  await loadStats();
  setChildren(body, filters.element, content);
  poll(REFRESH_INTERVAL_MS, signal, async () => {
    nodes = await fetchNodes();
    filters.setOptions("node", listNodeOptions());
    await loadStats();
  });
}
