// One sighting: its picture beside the candidate's photo, the match in words, and the corrections.

import { get, listAll, request, send } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { el, isolateText, setChildren } from "../lib/dom.js";
import { MODES, formatBytes, formatDate, formatDecimal, formatTime } from "../lib/format.js";
import { createPersonPicker } from "../lib/person-picker.js";
import { badge, button, checkbox, descriptionList, emptyStateCard, field, link, openFormDialog } from "../lib/widgets.js";
import { renderCorrectionButtons, renderIdentity, renderTruthBadge } from "./sighting.js";

const REFRESH_INTERVAL_MS = 3000;
// An unnamed face whose score is at least this fraction of its threshold is a near miss.
const NEAR_MISS_FRACTION = 0.8;
const NO_MATCH_REASONS = {
  no_face: "The node found no face in this image.",
  undecodable: "The sink could not decode what the node sent.",
  erased: "It showed somebody who has been erased. Only its time, position and size are kept.",
};

/** The label, tone and explanation of the first answer, before any correction. */
function describeMatch({ status, candidate, score, threshold, low_quality: isLowQuality, first_person: firstPerson }) {
  if (status !== "matched") return ["Not matched", "", NO_MATCH_REASONS[status]];
  if (isLowQuality) return ["Face unclear", "warn", "The face was too small, blurred or dark to judge, so it may be anybody's."];
  if (!candidate) return ["No match", "", "There was nobody enrolled to compare it with, or the closest person has been erased."];
  const scoreText = [isolateText(candidate), ` scored ${formatDecimal(score)}`];
  const compare = (words) => [scoreText, threshold == null ? "." : `, ${words} the threshold of ${formatDecimal(threshold)}.`];
  if (firstPerson || (threshold != null && score >= threshold)) return ["Sure", "good", compare("which reaches")];
  if (threshold != null && score >= NEAR_MISS_FRACTION * threshold) return ["Near miss", "warn", compare("just under")];
  return ["No match", "", compare("well under")];
}

const renderPersonLink = (name, id) => el("a", { href: `#/people/${id}` }, isolateText(name));

const renderPlaceholder = (...content) => el("div", { class: "placeholder" }, content);

function formatSentence(detail) {
  const text = detail.replace(/^event \d+ has no picture: /, "");
  return `${text.replace(/^(it|its|the|this) /, (word) => word[0].toUpperCase() + word.slice(1))}.`;
}

async function loadImage(path, alt, signal) {
  const source = URL.createObjectURL(await request("GET", path, { signal }, (response) => response.blob()));
  return el("img", { src: source, alt, onload: () => URL.revokeObjectURL(source) });
}

/** Only the button contacts the node. */
async function renderThumbnail(path, { state, detail }, refresh, signal) {
  if (state === "stored") return loadImage(path, "The face that the camera saw", signal);
  if (state !== "on_node") return renderPlaceholder(el("small", { role: "status" }, formatSentence(detail)));
  return renderPlaceholder(
    button("Fetch picture", () => request("POST", path, { signal }).then(refresh), { class: "primary small" }),
    el("small", {}, "Uses about 2 kB of the node's budget."),
  );
}

/** Afterwards, the search page offers the person's earlier visits. */
async function openEnrolmentDialog({ id, node }) {
  const hint = "A new name, or somebody who is enrolled. They are recognised by this face from now on.";
  const enrolSighting = async ({ name, force }) => {
    await send("POST", `events/${id}/enrol`, { name, force: Boolean(force) });
    return get(`events/${id}`);
  };
  openFormDialog({
    title: "Enrol this face",
    content: [
      el("p", {}, `Sighting ${id}, at `, isolateText(node)),
      field("Name", createPersonPicker(await listAll("people"), { allowNew: true }), hint),
      checkbox("Enrol even if the face does not look like that person", { name: "force" }),
    ],
    verb: "Enrol",
    submit: enrolSighting,
    after: (sighting) => (location.hash = `#/search?person=${sighting.person_id ?? sighting.expired_person_id}`),
  });
}

function renderDetails(sighting, isAdmin, refresh) {
  const [label, tone, explanation] = describeMatch(sighting);
  const { runner_up: runnerUp, captured_at: capturedAt } = sighting;
  const isMatched = sighting.status === "matched";
  return [
    el("h2", {}, renderIdentity(sighting)),
    el("p", {}, badge(label, tone), " ", explanation),
    descriptionList([
      ["Seen", `${sighting.time_estimated ? "About " : ""}${formatDate(capturedAt)}, ${formatTime(capturedAt)}`],
      ["Node and camera", [isolateText(sighting.node), sighting.camera && [", ", isolateText(sighting.camera)]]],
      ["Runner-up", runnerUp && [renderPersonLink(runnerUp.person, runnerUp.person_id), `, ${formatDecimal(runnerUp.score)}`]],
      ["Face quality", sighting.quality != null && formatDecimal(sighting.quality)],
      ["Sent as", `${MODES[sighting.mode]}, ${formatBytes(sighting.payload_bytes)}`],
      ["Event id", `${sighting.id}`],
    ]),
    el("div", { class: "actions" },
      renderTruthBadge(sighting),
      isAdmin && isMatched && [
        renderCorrectionButtons(sighting, refresh),
        !sighting.low_quality && button("Enrol…", () => openEnrolmentDialog(sighting), { class: "small" }),
      ],
    ),
  ];
}

/** Returns a function that fills `element` from `render`, unless `state` is the same as on the last call. */
function createUpdater(element) {
  let renderedState;
  return async (state, render) => {
    if (JSON.stringify(state) === renderedState) return;
    setChildren(element, await render());
    renderedState = JSON.stringify(state);
  };
}

export async function event({ body, actions, isAdmin, signal, pathParams: { id }, setTitle }) {
  setTitle(`Sighting ${id}`);
  const [pictureFigure, photoFigure, detailsElement] = [el("figure"), el("figure"), el("div", { class: "stack" })];
  const [updatePicture, updatePhoto, updateDetails] = [pictureFigure, photoFigure, detailsElement].map(createUpdater);
  const updateActions = createUpdater(actions);

  async function refreshPicture() {
    const path = `events/${id}/thumbnail`;
    const status = await get(`${path}/status`, {}, signal);
    await updatePicture(status, async () => [await renderThumbnail(path, status, refresh, signal), el("figcaption", {}, "At the camera")]);
  }

  async function refreshPhoto(sighting) {
    const [name, personId, caption] = sighting.person
      ? [sighting.person, sighting.person_id, "Enrolled: "]
      : [sighting.candidate, sighting.candidate_id, "Closest: "];
    const photos = name ? (await get(`people/${personId}/photos`, {}, signal)).items : [];
    const [photo] = photos.filter((each) => each.has_image).sort((left, right) => right.quality - left.quality);
    const reason = name ? "Enrolled from sightings, with no photo." : "No candidate.";
    await updatePhoto([name, caption, photo?.id], async () => [
      photo ? await loadImage(`photos/${photo.id}`, `The enrolled photo of ${name}`, signal) : renderPlaceholder(el("small", {}, reason)),
      name && el("figcaption", {}, caption, renderPersonLink(name, personId)),
    ]);
  }

  async function refresh() {
    let sighting;
    try {
      sighting = await get(`events/${id}`, {}, signal);
    } catch (error) {
      if (error.status !== 404) throw error;
      setChildren(actions);
      return setChildren(body, emptyStateCard("live", "No such sighting", "It may have expired.", link("Go to Live", "#/live")));
    }
    const canSearch = isAdmin && sighting.status === "matched";
    await updateActions(canSearch, () => canSearch && link("Find other visits", `#/search?event=${id}`));
    await updateDetails(sighting, () => renderDetails(sighting, isAdmin, refresh));
    if (isAdmin) await Promise.all([refreshPicture(), refreshPhoto(sighting)]);
  }

  const pictures = isAdmin ? el("div", { class: "pictures" }, pictureFigure, photoFigure) : el("small", {}, "Pictures need an admin login.");
  setChildren(body, el("section", { class: "card event" }, pictures, detailsElement));
  await refresh();
  poll(REFRESH_INTERVAL_MS, signal, refresh);
}
