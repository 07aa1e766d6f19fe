// The page that searches the log by photo or by sighting, and offers a person's earlier visits.

import { call, get, send } from "../lib/api.js";
import { el, isolateText, setChildren } from "../lib/dom.js";
import { createFilePicker, renderDropZone } from "../lib/file-picker.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { renderVisitList } from "../lib/visit-list.js";
import { button, emptyStateCard, formatCodeSpans, link, notice, showToast } from "../lib/widgets.js";

// A log whose index is still being built is searched slowly.
const SEARCH_TIMEOUT_MS = 300_000;

function renderHits({ items, truncated, limitation, false_hit_rate: falseHitRate }, subject, renderControl) {
  const limitationNotice = limitation && notice(formatCodeSpans(limitation));
  if (!items.length) return [limitationNotice, emptyStateCard("search", "No visits found", ["No event in the log matches ", subject, "."])];
  return [
    limitationNotice,
    el("div", { role: "status" },
      el("h2", {}, truncated && "The best ", formatCount(items.length, "visit"), items.length > 1 ? " match " : " matches ", subject),
      el("p", { class: "details" }, `Best first. About 1 in ${formatNumber(1 / falseHitRate)} visits of other people would match by chance.`),
    ),
    renderVisitList(items, "Hits", renderControl),
  ];
}

/** Runs one search at a time in `results`: a newer one replaces it. A refusal is shown in its place. */
function createSearcher(results, signal) {
  let newestSearch;
  return async (method, path, options, render) => {
    const thisSearch = (newestSearch = Symbol());
    setChildren(results, el("p", { class: "loading", role: "status" }, "Searching…"));
    const content = await call(method, path, { ...options, signal, timeoutMs: SEARCH_TIMEOUT_MS }).then(render, (error) =>
      notice(formatCodeSpans(error.message), "bad"),
    );
    if (newestSearch === thisSearch) setChildren(results, content);
  };
}

function renderPhotoPicker(runSearch) {
  function searchPhoto(file) {
    if (!file) return;
    const body = new FormData();
    body.append("file", file);
    runSearch("POST", "search", { body }, (found) => renderHits(found, isolateText(file.name)));
  }
  return renderDropZone({
    iconName: "search",
    heading: "Search by photo",
    details: "Drop a photo of one person to find their visits, named or not. The photo is not stored.",
    pickers: createFilePicker("Choose a photo", "primary", { accept: "image/*,.heic,.heif" }, ([file]) => searchPhoto(file)),
    onDrop: ({ files }) => searchPhoto(files[0]),
  });
}

function offerEarlierVisits(person, isAdmin, runSearch) {
  const path = `people/${person.id}/earlier-visits`;
  const renderOffer = (found) => {
    const selectedIds = new Set(found.items.map(({ id }) => id));
    if (!isAdmin || !selectedIds.size) return renderHits(found, isolateText(person.name));
    const acceptVisits = async () => {
      if (!selectedIds.size) throw new Error("Select at least one visit.");
      const { corrected } = await send("POST", path, { event_ids: [...selectedIds] });
      showToast([`Named ${formatCount(corrected, "visit")} as `, isolateText(person.name), "."]);
      await offerEarlierVisits(person, isAdmin, runSearch);
    };
    const getLabel = () => `Name ${formatCount(selectedIds.size, "selected visit")}`;
    const acceptButton = button(getLabel(), acceptVisits, { class: "primary" });
    const renderCheckbox = ({ id }) =>
      el("input", {
        type: "checkbox",
        checked: true,
        "aria-label": `Event ${id}`,
        onchange: ({ target }) => (selectedIds[target.checked ? "add" : "delete"](id), setChildren(acceptButton, getLabel())),
      });
    return [renderHits(found, isolateText(person.name), renderCheckbox), el("div", { class: "actions" }, acceptButton)];
  };
  return runSearch("GET", path, {}, renderOffer);
}

export async function search({ body, actions, isAdmin, signal, params, setTitle }) {
  const results = el("div", { class: "stack" });
  const runSearch = createSearcher(results, signal);
  const [personId, eventId] = ["person", "event"].map((name) => params.get(name)?.match(/^\d+$/)?.[0]);
  if (personId) {
    const person = await get(`people/${personId}`, {}, signal);
    setTitle("Earlier visits");
    setChildren(actions, link("Back to the person", `#/people/${personId}`));
    setChildren(body, el("p", { class: "lead" }, "Unnamed visits that would now be recognised as ", isolateText(person.name), "."), results);
    return offerEarlierVisits(person, isAdmin, runSearch);
  }
  setChildren(body, renderPhotoPicker(runSearch), results);
  if (eventId) await runSearch("GET", `events/${eventId}/similar`, {}, (found) => renderHits(found, `sighting ${eventId}`));
}
