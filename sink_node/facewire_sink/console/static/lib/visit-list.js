// A list of events, for search hits and for a stranger's visits.

import { el, isolateText } from "./dom.js";
import { formatDate, formatDecimal, formatShortTime } from "./format.js";
import { avatar, createPager, renderSource } from "./widgets.js";

const PAGE_SIZE = 50;

function describeIdentity(event) {
  if (event.person) return isolateText(event.person);
  if (event.expired_person) return [isolateText(event.expired_person), ", expired"];
  if (event.stranger) return el("a", { href: `#/strangers/${event.stranger}` }, `Stranger ${event.stranger}`);
  return event.low_quality ? "Face unclear" : "Unknown";
}

function renderVisit(event, renderControl) {
  const time = `${formatDate(event.captured_at)}, ${formatShortTime(event.captured_at)}`;
  return el("li", {},
    renderControl?.(event) ?? avatar(event.person),
    el("div", { class: "what" },
      el("a", { href: `#/events/${event.id}` }, el("time", { datetime: event.captured_at }, time)),
      el("p", { class: "details" }, el("span", {}, describeIdentity(event)), el("span", {}, renderSource(event))),
    ),
    event.similarity != null && el("p", { class: "similarity" }, formatDecimal(event.similarity), el("small", {}, "similarity")),
  );
}

/** `renderControl` replaces each event's avatar. Needs styles/search.css. */
export function renderVisitList(events, label, renderControl) {
  const list = el("ul", { class: "card rows visit-list", "aria-label": label });
  const pager = createPager(PAGE_SIZE, showPage);
  function showPage() {
    list.append(...events.slice(list.childElementCount, pager.limit).map((event) => renderVisit(event, renderControl)));
    pager.element.hidden = events.length <= pager.limit;
  }
  showPage();
  return [list, pager.element];
}
