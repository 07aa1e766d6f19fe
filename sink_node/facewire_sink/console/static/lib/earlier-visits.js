// Offers the earlier, unnamed visits of people who have just been enrolled.

import { get } from "./api.js";
import { el, isolateText } from "./dom.js";
import { formatCount } from "./format.js";
import { showError } from "./widgets.js";

// Each offer is a search of the whole log.
const MAX_OFFERED_PEOPLE = 10;

async function appendOffers(list, names) {
  for (const name of names.slice(0, MAX_OFFERED_PEOPLE)) {
    const [person] = (await get("people", { name })).items;
    const visits = person ? (await get(`people/${person.id}/earlier-visits`)).items : [];
    if (!visits.length) continue;
    const label = [`Review ${formatCount(visits.length, "earlier visit")} that may be `, isolateText(name)];
    list.append(el("li", {}, el("a", { href: `#/search?person=${person.id}` }, label)));
    list.hidden = false;
  }
}

/** Returns a list that is hidden until a search finds something to offer. */
export function renderEarlierVisitOffers(names) {
  const list = el("ul", { "aria-label": "Earlier visits", hidden: true });
  appendOffers(list, [...new Set(names)]).catch(showError);
  return list;
}
