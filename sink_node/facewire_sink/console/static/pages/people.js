// The People page: lists enrolled people, and enrols and imports more.

import { call, get, listAll } from "../lib/api.js";
import { el, isolateText, reconcile, setChildren } from "../lib/dom.js";
import { formatCount, formatDate } from "../lib/format.js";
import { normaliseName } from "../lib/person-picker.js";
import { UPLOAD_TIMEOUT_MS } from "../lib/photos.js";
import { avatar, badge, button, createPager, emptyStateCard, formatCodeSpans, notice, showError, showToast } from "../lib/widgets.js";
import { createDropZone } from "./enrol.js";
import { askToImport } from "./people-import.js";
import { getOutcomes } from "./people-outcomes.js";
import { askForTimeZone, askToErase, askToMerge, askToRename } from "./person-dialogs.js";
import { formatExpiryDate } from "./person.js";

function renderWarnings({ method, problem, can_name: canName }, fitButton) {
  return [
    !method && notice(["These models need a codec that is fitted to the enrolled people before nodes can use ATC. ", fitButton]),
    problem && notice(formatCodeSpans(problem)),
    !canName && notice("The gallery is too small for these models to tell strangers apart, so nobody is named yet. Enrol more people."),
  ];
}

export async function people({ body, actions, isAdmin, signal }) {
  let everyone = [];
  const list = el("ul", { class: "card rows people", "aria-label": "People" });
  const [emptyState, warnings, heading] = [el("div"), el("div", { class: "stack" }), el("h2")];
  const timeZoneNote = el("p", { class: "details" });
  const search = el("input", { type: "search", placeholder: "Name, id or group", "aria-label": "Search people", oninput: render });
  const toolbar = el("div", { class: "heading" }, heading, search);
  const more = createPager(50, render);
  const fitCodec = () => call("POST", "codec/fit", { body: {}, timeoutMs: UPLOAD_TIMEOUT_MS }).then(load);
  const createChangeHandler = (message) => () => (showToast(message), load());

  const renderRow = (person) => {
    const renderAction = (verb, action, kind = "") => button(verb, action, { class: `small ${kind}`, "aria-label": `${verb} ${person.name}` });
    const details = [
      formatCount(person.photos, "face"),
      person.external_id && isolateText(person.external_id),
      person.groups.length > 0 && isolateText(person.groups.join(", ")),
      person.expires_on ? `valid until ${formatExpiryDate(person.expires_on)}` : `added ${formatDate(person.created_at)}`,
    ];
    return el("li", {},
      avatar(person.name),
      el("div", { class: "what" },
        el("p", {}, el("a", { href: `#/people/${person.id}` }, isolateText(person.name)), person.expired && [" ", badge("Expired", "bad")]),
        el("p", { class: "details" }, details.filter(Boolean).map((detail) => el("span", {}, detail))),
      ),
      isAdmin && el("div", { class: "actions" },
        renderAction("Rename", () => askToRename(person, createChangeHandler("Renamed."))),
        renderAction("Merge", () => askToMerge(person, createChangeHandler("Merged."))),
        renderAction("Erase", () => askToErase(person, () => (scrollTo(0, 0), load())), "risky"),
      ),
    );
  };

  function render() {
    const terms = normaliseName(search.value).split(" ");
    const matches = everyone.filter(({ searchKey }) => terms.every((term) => searchKey.includes(term)));
    reconcile(list, matches.slice(0, more.limit), renderRow);
    more.element.hidden = matches.length <= more.limit;
    toolbar.hidden = !everyone.length;
    setChildren(heading, formatCount(matches.length, "person", "people"));
    const advice = isAdmin ? "Add photos above, or name a repeat visitor under Strangers." : "Log in with an admin token to add photos.";
    if (matches.length) setChildren(emptyState);
    else if (everyone.length) setChildren(emptyState, emptyStateCard("people", "Nobody has that name", "Check the spelling, or search for part of it."));
    else setChildren(emptyState, emptyStateCard("people", "Nobody is enrolled yet", advice));
  }

  async function load() {
    const [found, codec, site] = await Promise.all([listAll("people", signal), get("codec", {}, signal), get("site", {}, signal)]);
    everyone = found.map((person) => ({ ...person, searchKey: normaliseName([person.name, person.external_id, ...person.groups].join(" ")) }));
    setChildren(warnings, everyone.length > 0 && renderWarnings(codec, isAdmin && button("Fit the codec", fitCodec, { class: "small" })));
    setChildren(timeZoneNote, `The site's time zone is ${site.time_zone}. `,
      isAdmin && button("Change", () => askForTimeZone(site.time_zone, load), { class: "small quiet", "aria-label": "Change the time zone" }),
    );
    render();
  }

  await load();
  const outcomes = getOutcomes(signal, () => load().catch(showError));
  setChildren(actions, isAdmin && button("Import a spreadsheet", askToImport));
  setChildren(body, isAdmin && createDropZone(() => everyone), outcomes, warnings, toolbar, list, emptyState, more.element, timeZoneNote);
}
