// One person's page: their record, photos and visits.

import { get, request, send } from "../lib/api.js";
import { el, isolateText, reconcile, saveBlob, setChildren } from "../lib/dom.js";
import { formatDate, formatDateTime, formatDecimal } from "../lib/format.js";
import { badge, button, createPager, descriptionList, link, notice, openFormDialog, renderSource, showError, showToast } from "../lib/widgets.js";
import { createPhotoAdder } from "./enrol.js";
import { getOutcomes } from "./people-outcomes.js";
import { askToEditRecord, askToErase, askToErasePhoto, askToMerge, askToRename } from "./person-dialogs.js";

const PHOTO_PAGE_SIZE = 24;
const VISIT_PAGE_SIZE = 20;
const MAX_PAGE_SIZE = 5000;
const EXPORT_TIMEOUT_MS = 600_000;

/** The date has no time zone, so it is formatted as local noon. */
export const formatExpiryDate = (isoDate) => formatDate(`${isoDate}T12:00`);

function renderRecord(record, timeZone) {
  return descriptionList([
    ["External id", record.external_id ? isolateText(record.external_id) : "None"],
    ["Groups", record.groups.length ? el("span", { class: "actions" }, record.groups.map((group) => badge(isolateText(group)))) : "None"],
    ["Valid until", record.expires_on ? `${formatExpiryDate(record.expires_on)} (${timeZone})` : "No expiry"],
    ["Added", formatDate(record.created_at)],
  ]);
}

/** An img element cannot send the token, so the image is fetched. */
function renderImage(photo, label, signal) {
  const frame = el("div", { class: "photo-frame" }, "Loading…");
  request("GET", `photos/${photo.id}`, { signal }, (response) => response.blob()).then((blob) => {
    const src = URL.createObjectURL(blob);
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    setChildren(frame, el("img", { src, alt: label }));
  }, () => setChildren(frame, "Could not be loaded"));
  return frame;
}

function askToAddSighting(record, event, after) {
  openFormDialog({
    title: ["Add this sighting to ", isolateText(record.name), "?"],
    content: el("p", {},
      "The face seen at ", renderSource(event), ` (${formatDateTime(event.captured_at)}) is confirmed as theirs and enrolled, `,
      "which helps that camera to recognise them. Add it only if you are sure who it was.",
    ),
    verb: "Add",
    submit: () => send("POST", `events/${event.id}/enrol`, { name: record.name }),
    after,
  });
}

export async function person({ body, actions, isAdmin, signal, pathParams, setTitle }) {
  const path = `people/${pathParams.id}`;
  const [warnings, recordCard] = [el("div"), el("section", { class: "card stack", "aria-label": "Record" })];
  const photoList = el("ul", { class: "photos", "aria-label": "Photos" });
  const visitList = el("ul", { class: "card rows person-visits", "aria-label": "Visits" });
  const noVisits = el("p", { class: "details" }, "No sighting in the log names them.");
  const photoPager = createPager(PHOTO_PAGE_SIZE, load);
  const visitPager = createPager(VISIT_PAGE_SIZE, load);
  const goToPeople = () => void (location.hash = "#/people");
  let record;

  function renderPhoto(photo) {
    const label = photo.file_name ?? (photo.has_image ? `Photo ${photo.id}` : `Sighting ${photo.event_id ?? ""}`.trim());
    const placeholder = photo.has_image ? "Only an admin can see photos" : "Features only, from a sighting";
    const remove = () => askToErasePhoto(photo, label, record.photos === 1, load);
    return el("li", { class: "card" },
      photo.has_image && isAdmin ? renderImage(photo, label, signal) : el("div", { class: "photo-frame" }, placeholder),
      el("p", {}, isolateText(label)),
      el("p", { class: "details" }, `quality ${formatDecimal(photo.quality)}`),
      isAdmin && button("Remove", remove, { class: "small risky", "aria-label": `Remove ${label}` }),
    );
  }

  function renderVisit(event) {
    const scores = [["score", event.candidate === record.name ? event.score : null], ["quality", event.quality]].filter(([, value]) => value != null);
    const add = () => askToAddSighting(record, event, () => (showToast("Added."), load()));
    return el("li", {},
      el("div", { class: "what" },
        el("p", {}, el("a", { href: `#/events/${event.id}` }, el("time", { datetime: event.captured_at }, formatDateTime(event.captured_at))), " at ", renderSource(event)),
        el("p", { class: "details" }, scores.map(([label, value]) => el("span", {}, `${label} ${formatDecimal(value)}`))),
      ),
      el("div", { class: "actions" },
        event.expired_person && badge("After expiry", "bad"),
        event.isEnrolled ? badge("Enrolled", "good") : event.truth === record.name && badge("Confirmed", "good"),
        isAdmin && !event.isEnrolled && !event.low_quality && button("Add to faces", add, { class: "small" }),
      ),
    );
  }

  async function load() {
    const getLimit = (pager) => Math.min(pager.limit, MAX_PAGE_SIZE);
    const [site, photos] = await Promise.all([
      get("site", {}, signal),
      get(`${path}/photos`, { limit: MAX_PAGE_SIZE }, signal),
      get(path, {}, signal).then((response) => (record = response)),
    ]);
    const visits = await get("events", { person: record.name, order: "newest", limit: getLimit(visitPager) }, signal);
    const enrolledEventIds = new Set(photos.items.map((photo) => photo.event_id));
    setTitle(isolateText(record.name));
    setChildren(warnings,
      record.expired && notice(`Expired after ${formatExpiryDate(record.expires_on)}. They are no longer named as valid.`, "bad"),
      !record.photos && notice("They have no photos, so they cannot be recognised."),
    );
    setChildren(recordCard, renderRecord(record, site.time_zone),
      isAdmin && el("div", { class: "actions" },
        button("Edit record", () => askToEditRecord(record, site.time_zone, load), { class: "small" }),
        button("Rename", () => askToRename(record, load), { class: "small" }),
        button("Merge", () => askToMerge(record, (targetId) => location.replace(`#/people/${targetId}`)), { class: "small" }),
        button("Export", exportArchive, { class: "small" }),
        button("Erase", () => askToErase(record, goToPeople), { class: "small risky" }),
      ),
    );
    reconcile(photoList, photos.items.slice(0, photoPager.limit), renderPhoto);
    reconcile(visitList, visits.items.map((event) => ({ ...event, isEnrolled: enrolledEventIds.has(event.id) })), renderVisit);
    photoPager.element.hidden = photos.items.length <= photoPager.limit;
    visitPager.element.hidden = visits.next === null || visitPager.limit >= MAX_PAGE_SIZE;
    noVisits.hidden = visits.items.length > 0;
  }

  async function exportArchive() {
    const archive = await request("POST", `${path}/export`, { timeoutMs: EXPORT_TIMEOUT_MS }, (response) => response.blob());
    saveBlob(archive, `person-${record.id}.zip`);
  }

  await load();
  setChildren(actions, link("All people", "#/people", "quiet"));
  setChildren(body,
    getOutcomes(signal, () => load().catch(showError)),
    warnings,
    recordCard,
    el("div", { class: "heading" }, el("h2", {}, "Photos"), isAdmin && createPhotoAdder(() => record.name)),
    photoList,
    photoPager.element,
    el("div", { class: "heading" }, el("h2", {}, "Visits"), link("Find earlier visits", `#/search?person=${record.id}`, "small")),
    visitList,
    noVisits,
    visitPager.element,
  );
}
