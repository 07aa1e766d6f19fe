// Components that the presence and attendance pages share.

import { el, isolateText } from "./dom.js";
import { emptyStateCard, link } from "./widgets.js";

/** The options of a group filter. */
export function buildGroupOptions(people) {
  const groups = people.flatMap((person) => person.groups);
  const labels = [...new Map(groups.map((group) => [group.toLowerCase(), group])).values()].sort();
  return [["", "All"], ...labels.map((group) => [group, group])];
}

export const linkToPerson = (item) => el("a", { href: `#/people/${item.person_id}` }, isolateText(item.person));

export const buildDirectionsCard = () =>
  emptyStateCard("presence", "No camera has a direction",
    "On the Nodes page, press Change, and mark one camera as In and another as Out. Past sightings then count too.",
    link("Go to Nodes", "#/nodes", "primary"));

/** `columns` maps each heading to the function that renders its cell. */
export const buildTable = (caption, columns, items) =>
  el("section", { class: "card" },
    el("table", { class: "report" },
      el("caption", {}, caption),
      el("thead", {}, el("tr", {}, Object.keys(columns).map((heading) => el("th", { scope: "col" }, heading)))),
      el("tbody", {}, items.map((item) =>
        el("tr", {}, Object.entries(columns).map(([heading, render]) => el("td", { "data-heading": heading }, render(item)))))),
    ),
  );
