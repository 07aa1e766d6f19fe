// Who is on site, since when, and where each person was last seen.

import { get, listAll } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { el, isolateText, setChildren } from "../lib/dom.js";
import { DEFAULT_CAMERA_NAME, NONE, formatCount } from "../lib/format.js";
import { buildDirectionsCard, buildGroupOptions, buildTable, linkToPerson } from "../lib/presence-widgets.js";
import { badge, createPager, filterBar, link, showError } from "../lib/widgets.js";

const POLL_INTERVAL_MS = 3000;
const PAGE_SIZE = 200;

function buildColumns(timeZone) {
  const formatter = new Intl.DateTimeFormat(undefined, { timeZone, day: "numeric", month: "short", hour: "numeric", minute: "2-digit" });
  const formatTime = (timestamp) => (timestamp ? formatter.format(new Date(timestamp)) : NONE);
  return {
    Person: (item) => el("span", {}, linkToPerson(item), item.expired && [" ", badge("Expired", "bad")]),
    Status: (item) => (item.missing_exit ? badge("Exit missing", "warn") : item.on_site ? badge("On site", "good") : badge("Off site")),
    Since: (item) => formatTime(item.since),
    "Last place": (item) => [isolateText(item.node), item.camera !== DEFAULT_CAMERA_NAME && [" / ", isolateText(item.camera)]],
    "Last seen": (item) => formatTime(item.last_seen),
  };
}

export async function presence({ body, actions, signal, params }) {
  const view = el("div", { class: "stack" });
  const pager = createPager(PAGE_SIZE, load);
  const filters = filterBar(params, [
    ["show", "Show", [["", "On site"], ["all", "Everybody seen"]], ""],
    ["group", "Group", buildGroupOptions(await listAll("people", signal)), ""],
  ], () => load().catch(showError));
  let [requestCount, renderedState] = [0, null];

  async function load() {
    const [requestNumber, { show, group }] = [++requestCount, filters.values()];
    const report = await get("presence", { include_off_site: show === "all", ...(group && { group }) }, signal);
    const state = JSON.stringify([report, pager.limit]);
    if (requestNumber !== requestCount || state === renderedState) return;
    renderedState = state;
    const { items, time_zone: timeZone } = report;
    const caption = [`${formatCount(items.filter((item) => item.on_site).length, "person", "people")} on site `, el("small", {}, `Times are in ${timeZone}`)];
    setChildren(view,
      !report.has_directions && buildDirectionsCard(),
      (report.has_directions || items.length > 0) && buildTable(caption, buildColumns(timeZone), items.slice(0, pager.limit)));
    pager.element.hidden = items.length <= pager.limit;
  }

  await load();
  setChildren(actions, link("Attendance", "#/attendance"));
  setChildren(body, filters.element, view, pager.element);
  poll(POLL_INTERVAL_MS, signal, load);
}
