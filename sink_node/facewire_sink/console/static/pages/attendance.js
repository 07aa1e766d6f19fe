// First in, last out and hours, by day and person.

import { get, listAll, request } from "../lib/api.js";
import { el, saveBlob, setChildren } from "../lib/dom.js";
import { NONE, formatDecimal } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { buildDirectionsCard, buildGroupOptions, buildTable, linkToPerson } from "../lib/presence-widgets.js";
import { badge, button, createPager, emptyStateCard, filterBar, link, notice } from "../lib/widgets.js";

const PAGE_SIZE = 200;
const DAY_MS = 86_400_000;
const dayFormatter = new Intl.DateTimeFormat(undefined, { timeZone: "UTC", weekday: "short", day: "numeric", month: "short" });

/** `timestamp` is in the site's time zone, so its text holds the local date and time. */
function formatPassage(timestamp, date) {
  if (!timestamp) return badge("Missing", "warn");
  const dayOffset = (Date.parse(timestamp.slice(0, 10)) - Date.parse(date)) / DAY_MS;
  return [timestamp.slice(11, 16), dayOffset > 0 && el("small", {}, ` +${dayOffset} d`)];
}

const COLUMNS = {
  Person: linkToPerson,
  Date: (item) => dayFormatter.format(new Date(item.date)),
  "First in": (item) => formatPassage(item.first_in, item.date),
  "Last out": (item) => (item.on_site ? badge("On site", "good") : formatPassage(item.last_out, item.date)),
  Hours: (item) => [
    item.hours === null ? NONE : formatDecimal(item.hours), " ",
    item.missing_entry && item.first_in && badge("Entry missing", "warn"),
    item.missing_exit && (item.last_out || item.on_site) && badge("Exit missing", "warn"),
  ],
};

export async function attendance({ body, actions, signal, params }) {
  const [view, people] = [el("div", { class: "stack" }), await listAll("people", signal)];
  const pager = createPager(PAGE_SIZE, render);
  const filters = filterBar(params, [
    ["since", "From", "date", ""],
    ["until", "To", "date", ""],
    ["person", "Person", [["", "Everybody"], ...people.map(({ id, name }) => [id, name])], ""],
    ["group", "Group", buildGroupOptions(people), ""],
  ], load);
  let [requestCount, report] = [0, null];

  function buildQuery() {
    const values = filters.values();
    const person = people.find(({ id }) => `${id}` === values.person)?.name;
    return Object.fromEntries(Object.entries({ ...values, person }).filter(([, value]) => value));
  }

  function render() {
    const { items } = report;
    pager.element.hidden = items.length <= pager.limit;
    if (!report.has_directions) setChildren(view, buildDirectionsCard());
    else if (!items.length) setChildren(view, emptyStateCard("presence", "No entries or exits", "Choose other dates or people."));
    else setChildren(view, buildTable(el("small", {}, `Times are in ${report.time_zone}`), COLUMNS, items.slice(0, pager.limit)));
  }

  async function load() {
    const requestNumber = ++requestCount;
    const result = await get("attendance", buildQuery(), signal).catch((error) => error);
    if (requestNumber !== requestCount) return;
    if (result instanceof Error) return setChildren(view, notice(result.message, "bad")), (pager.element.hidden = true);
    report = result;
    if (requestNumber === 1) filters.setValues({ since: report.since, until: report.until });
    render();
  }

  async function exportCsv() {
    saveBlob(await request("GET", "attendance.csv", { query: buildQuery() }, (response) => response.blob()), "attendance.csv");
  }

  await load();
  setChildren(actions, link("On site now", "#/presence"), button([icon("download"), "Export CSV"], exportCsv));
  setChildren(body, filters.element, view, pager.element);
}
