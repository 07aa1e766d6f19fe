// The page that lists every visit of one stranger.

import { get } from "../lib/api.js";
import { el, setChildren } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { renderVisitList } from "../lib/visit-list.js";
import { button, emptyStateCard, link } from "../lib/widgets.js";
import { openNamingDialog } from "./strangers.js";

const MAX_NAMED_VISITS = 2000;

async function listVisits(strangerId, signal) {
  const visits = [];
  for (let after = 0; after !== null; ) {
    const page = await get(`strangers/${strangerId}/events`, { after, limit: 5000 }, signal);
    visits.push(...page.items);
    after = page.next;
  }
  return visits;
}

export async function stranger({ body, actions, isAdmin, signal, pathParams: { id }, setTitle }) {
  setTitle(`Stranger ${id}`);
  let visits;
  try {
    visits = await listVisits(id, signal);
  } catch (error) {
    if (error.status !== 404) throw error;
    return setChildren(body, emptyStateCard("strangers", "No visits", error.message, link("All strangers", "#/strangers")));
  }
  const eventIds = visits.slice(0, MAX_NAMED_VISITS).map((visit) => visit.id);
  const nameStranger = () => openNamingDialog({ id, event_ids: eventIds }, () => (location.hash = "#/strangers"));
  setChildren(actions,
    link("Search for this face", `#/search?event=${eventIds[0]}`),
    isAdmin && button("Name this person", nameStranger, { class: "primary" }),
  );
  setChildren(body, el("p", { class: "lead" }, `${formatCount(visits.length, "visit")}, newest first.`), renderVisitList(visits, "Visits"));
}
