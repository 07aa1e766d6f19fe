// The Live page: a filtered list of sightings, by capture time, that follows the event stream.

import { get, openEventStream, request } from "../lib/api.js";
import { connection, waitForRefresh } from "../lib/connection.js";
import { el, reconcile, saveBlob, setChildren, sleep } from "../lib/dom.js";
import { formatCount, formatDateTime, formatNumber } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { createInteractionLock } from "../lib/interaction-lock.js";
import { refreshStatusBar } from "../lib/status-bar.js";
import { badge, button, emptyStateCard, link, notice } from "../lib/widgets.js";
import { createLiveFilters } from "./live-filters.js";
import { renderSighting } from "./sighting.js";

const INITIAL_ROW_COUNT = 50;
const MAX_ROW_COUNT = 1000;
const RETRY_INTERVAL_MS = 2000;
const LOCK_CHECK_INTERVAL_MS = 500;
// The list is reloaded this often, which picks up what was renamed, corrected or erased elsewhere,
const REFRESH_INTERVAL_MS = 30_000;
// and after this many messages, which skips ahead when a node empties a large outbox.
const REFRESH_MESSAGE_COUNT = 1000;

const compareEvents = (left, right) => Date.parse(right.captured_at) - Date.parse(left.captured_at) || right.id - left.id;

function renderFirstSteps({ hasPeople, hasNodes }, isAdmin) {
  const renderStep = (isDone, title, advice, action) =>
    el("li", { class: isDone && "done" },
      el("span", { class: "number" }, isDone && icon("check")),
      el("div", {}, el("strong", {}, title), el("p", {}, advice)),
      isDone ? badge("Done", "good") : isAdmin && action,
    );
  return el("section", { class: "card stack" },
    el("h2", {}, "No sightings yet"),
    el("ol", { class: "steps" },
      renderStep(hasPeople, "Enrol people", "A few photos of each person are enough.", link("Add photos", "#/people", "primary")),
      renderStep(hasNodes, "Add a node", "A Raspberry Pi, or any computer with a camera.", link("Add a node", "#/nodes")),
      renderStep(false, "Walk past the camera", "The sighting appears here as it happens."),
    ),
  );
}

export async function live({ body, actions, isAdmin, signal, params }) {
  const filters = await createLiveFilters(params, signal, resetList);
  const list = el("ol", { class: "card rows sightings", "aria-label": "Sightings" });
  const lock = createInteractionLock(list);
  const [emptyState, footer, status] = [el("div"), el("div", { class: "stack" }), el("span", { role: "status" })];
  const pendingButton = button("", showLatest, { class: "primary pending-sightings", hidden: true });
  const olderButton = button("Show older", loadOlder, { class: "more" });
  // The events that arrived while the list was locked or paused.
  const pendingIds = new Set();
  let [events, rowLimit, hasOlder] = [[], INITIAL_ROW_COUNT, false];
  // `hasDeferredChanges`: rows have to be added or removed once the list is unlocked.
  let [isLoaded, isPaused, hasDeferredChanges, loadError, renderedDay] = [false, false, false, null, null];
  let streamController = new AbortController();

  const isFrozen = () => isPaused || lock.isLocked;
  const fetchPage = (query, loadSignal) => get("events", { ...filters.buildQuery(), order: "captured", ...query }, loadSignal);

  function renderEmptyState() {
    if (filters.isRangeReversed()) return notice("From must be earlier than To.");
    if (!isLoaded) return loadError ? notice(`The sightings could not be loaded. ${loadError.message}`, "bad") : el("p", { class: "loading" }, "Loading…");
    if (filters.isActive()) return emptyStateCard("live", "No sightings match", "Widen the filters, or wait: new ones appear here.");
    return renderFirstSteps(filters.getSetupState(), isAdmin);
  }

  function renderLimitNotice() {
    const oldest = events.at(-1).captured_at;
    return [
      notice(`The list holds ${formatNumber(MAX_ROW_COUNT)} sightings, and there are older ones. Export CSV gives them all.`),
      button(`Continue from ${formatDateTime(oldest)}`, () => (filters.setRangeEnd(oldest), resetList()), { class: "more" }),
    ];
  }

  function render() {
    renderedDay = new Date().toDateString();
    reconcile(list, events, (event) => renderSighting(event, isAdmin && replaceEvent));
    filters.element.hidden = isLoaded && !events.length && !filters.isActive();
    const placeholder = events.length ? null : renderEmptyState();
    if (placeholder?.textContent !== emptyState.textContent) setChildren(emptyState, placeholder);
    if (!hasOlder || events.length >= MAX_ROW_COUNT) setChildren(footer, hasOlder && renderLimitNotice());
    else if (!olderButton.isConnected) setChildren(footer, olderButton);
    pendingButton.hidden = !pendingIds.size;
    pendingButton.textContent = `Show ${formatCount(pendingIds.size, pendingIds.size < MAX_ROW_COUNT ? "new sighting" : "or more new sighting")}`;
  }

  function setStatus(label, tone) {
    if (status.textContent !== label) setChildren(status, badge(label, `dot ${tone}`));
  }

  function setEvents(nextEvents) {
    if (events.some(({ id }, index) => id !== nextEvents[index]?.id)) lock.recordReflow();
    events = nextEvents;
  }

  /** Updates rows in place. A row that no longer matches the filters stays until the list is unlocked. */
  function replaceEvent(...updated) {
    const eventsById = new Map(updated.map((event) => [event.id, event]));
    events = events.map((event) => eventsById.get(event.id) ?? event);
    hasDeferredChanges ||= !events.every(filters.matchesEvent);
    render();
  }

  function addEvents(arrivals) {
    const listedIds = new Set(events.map(({ id }) => id));
    const isInWindow = (event) => !hasOlder || compareEvents(event, events.at(-1)) < 0;
    const additions = arrivals.filter((event) => !listedIds.has(event.id) && filters.matchesEvent(event) && isInWindow(event));
    if (!additions.length) return;
    if (isFrozen() || hasDeferredChanges) {
      for (const { id } of additions) if (pendingIds.size < MAX_ROW_COUNT) pendingIds.add(id);
      hasDeferredChanges = true;
    } else {
      hasOlder ||= events.length + additions.length > rowLimit;
      setEvents([...additions, ...events].sort(compareEvents).slice(0, rowLimit));
    }
    render();
  }

  async function loadEvents(loadSignal, isForced) {
    const page = await fetchPage({ limit: rowLimit }, loadSignal);
    if (isForced || !events.length || !isFrozen()) {
      setEvents(page.items);
      pendingIds.clear();
      [hasOlder, isLoaded, hasDeferredChanges] = [page.next !== null, true, false];
      return render();
    }
    addEvents(page.items);
    // Newer events may have pushed the listed ones off that page, and an erased name must not stay on the screen.
    const rest = pendingIds.size ? await fetchPage({ limit: rowLimit, after: events[0].id }, loadSignal) : { items: [] };
    replaceEvent(...page.items, ...rest.items);
  }

  async function loadOlder() {
    const [{ id }, route] = [events.at(-1), location.hash];
    const page = await fetchPage({ after: id, limit: Math.min(events.length, MAX_ROW_COUNT - events.length) }, signal);
    if (events.at(-1)?.id !== id || route !== location.hash) return;
    [events, hasOlder] = [[...events, ...page.items], page.next !== null];
    rowLimit = Math.max(rowLimit, events.length);
    render();
  }

  async function followStream(batches) {
    let messageCount = 0;
    for await (const messages of batches) {
      const sightings = messages.filter(({ kind }) => kind === "sighting").map(({ data }) => data);
      if (messages.some(({ kind }) => kind === "alert")) refreshStatusBar();
      addEvents(sightings);
      if (!sightings.every(filters.hasOptionsFor)) await filters.refreshNames();
      if ((messageCount += messages.length) > REFRESH_MESSAGE_COUNT) return;
    }
  }

  /** Reopens the stream and reloads the list; `isForced` overrides the lock. Resolves once the list is rendered. */
  async function restart(isForced = false) {
    streamController.abort();
    const streamSignal = AbortSignal.any([signal, (streamController = new AbortController()).signal]);
    const restartIfCurrent = () => streamSignal.aborted || restart();
    const scheduleRetry = (error) => {
      if (streamSignal.aborted) return;
      loadError = error;
      setStatus("Reconnecting…", "bad");
      render();
      waitForRefresh(RETRY_INTERVAL_MS, streamSignal).then(restartIfCurrent);
    };
    // A hidden tab releases its connection, of which a browser has only six.
    if (filters.isRangeReversed() || (document.hidden && isLoaded)) return render();
    try {
      // The stream opens first, so that nothing falls between it and the list.
      const [batches] = await Promise.all([!document.hidden && openEventStream(streamSignal), filters.refreshNames()]);
      await loadEvents(streamSignal, isForced);
      loadError = null;
      setStatus(...(isPaused ? ["Paused", ""] : ["Live", "good"]));
      sleep(REFRESH_INTERVAL_MS).then(restartIfCurrent);
      if (batches) followStream(batches).then(() => sleep(100).then(restartIfCurrent), scheduleRetry);
    } catch (error) {
      scheduleRetry(error);
    }
  }

  function resetList() {
    [events, rowLimit, hasOlder, isLoaded, hasDeferredChanges] = [[], INITIAL_ROW_COUNT, false, false, false];
    pendingIds.clear();
    render();
    return restart(true);
  }

  async function showLatest() {
    await restart(true);
    lock.release();
    scrollTo(0, 0);
  }

  function togglePause(control) {
    isPaused = !isPaused;
    control.textContent = isPaused ? "Resume" : "Pause";
    if (!isPaused) return restart(true);
    if (connection.isOnline) setStatus("Paused", "");
  }

  async function exportCsv() {
    await filters.refreshNames();
    saveBlob(await (await request("GET", "events.csv", { query: filters.buildQuery() })).blob(), "events.csv");
  }

  function applyDeferredChanges() {
    if (renderedDay !== new Date().toDateString()) render();
    if (!hasDeferredChanges || isFrozen()) return;
    hasDeferredChanges = false;
    restart();
  }

  signal.throwIfAborted();
  const timer = setInterval(applyDeferredChanges, LOCK_CHECK_INTERVAL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", () => restart(), { signal });
  connection.subscribe("change", () => connection.isOnline || setStatus("Reconnecting…", "bad"), signal);
  connection.subscribe("reconnect", () => restart(), signal);
  await restart();
  setChildren(actions, status, button("Pause", togglePause), button([icon("download"), "Export CSV"], exportCsv));
  setChildren(body, filters.element, list, emptyState, footer, pendingButton);
}
