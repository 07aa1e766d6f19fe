// Renders one sighting, with the buttons that correct it.

import { listAll, send } from "../lib/api.js";
import { el, isolateText } from "../lib/dom.js";
import { MODES, formatBytes, formatDecimal, formatDuration, formatRelativeDay, formatTime } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { createPersonPicker } from "../lib/person-picker.js";
import { avatar, badge, button, field, openFormDialog, renderSource } from "../lib/widgets.js";

const UNNAMED_LABELS = { matched: "Unknown", no_face: "No face", undecodable: "Could not be read", erased: "Erased" };

export function renderIdentity(event) {
  if (event.person) return isolateText(event.person);
  if (event.expired_person) return [isolateText(event.expired_person), " ", badge("Expired", "bad")];
  if (event.stranger) return el("a", { href: `#/strangers/${event.stranger}` }, `Stranger ${event.stranger}`);
  const isUnclear = event.status === "matched" && event.low_quality && !event.corrected;
  return isUnclear ? "Somebody, face unclear" : UNNAMED_LABELS[event.status];
}

export function renderTruthBadge({ has_truth: hasTruth, truth, corrected, first_person: firstPerson }) {
  if (!hasTruth) return truth && badge("Named later");
  if (truth === firstPerson) return badge([icon("check"), "Confirmed"], "good");
  if (corrected) return badge(["Logged as ", firstPerson ? isolateText(firstPerson) : "unknown"], "warn");
  return badge(truth ? ["Was ", isolateText(truth)] : "Was a stranger", "warn");
}

export function renderCorrectionButtons(event, onCorrected) {
  const path = `events/${event.id}/truth`;
  const setTruth = (person) => send("PUT", path, { person });
  const renderChoice = (label, person) => button(label, () => setTruth(person).then(onCorrected), { class: "small" });
  const openNameDialog = async () => {
    const hint = "Somebody who is enrolled. This renames the sighting, and does not change who is recognised.";
    const content = [
      el("p", {},
        el("strong", {}, event.person || event.expired_person ? renderIdentity(event) : "Unknown"), " at ", renderSource(event),
        `, ${formatRelativeDay(event.captured_at)}, ${formatTime(event.captured_at)} (sighting ${event.id})`,
      ),
      field("Name", createPersonPicker(await listAll("people")), hint),
    ];
    openFormDialog({ title: "Who was it?", content, verb: "Save", submit: ({ name }) => setTruth(name), after: onCorrected });
  };
  if (event.has_truth || event.truth) {
    return button("Undo", () => send("DELETE", path).then(onCorrected), { class: "small quiet" });
  }
  return [
    event.person && renderChoice([icon("check"), "Right"], event.person),
    !event.person && event.candidate && renderChoice(el("span", {}, "It's ", isolateText(event.candidate)), event.candidate),
    renderChoice("Stranger", null),
    button("Other…", openNameDialog, { class: "small" }),
  ];
}

/** Without `onCorrected` it offers no corrections. */
export function renderSighting(event, onCorrected) {
  const delayMs = Date.parse(event.received_at) - Date.parse(event.captured_at);
  const [score, threshold, quality] = [event.score, event.threshold, event.quality].map((value) => value != null && formatDecimal(value));
  const isCandidateNamed = (event.person ?? event.expired_person) === event.candidate;
  const details = [
    el("a", { href: `#/events/${event.id}`, "aria-label": `View sighting ${event.id}` }, "View"),
    score && event.candidate && (isCandidateNamed ? `score ${score}` : ["closest ", isolateText(event.candidate), ` ${score}`]),
    threshold && !event.low_quality && `threshold ${threshold}`,
    quality && `quality ${quality}`,
    `${MODES[event.mode]} ${formatBytes(event.payload_bytes)}`,
    event.late && `arrived ${formatDuration(delayMs)} late`,
  ];
  return el("li", { "data-event": event.id },
    avatar(event.person ?? event.expired_person),
    el("div", { class: "what" },
      el("p", {}, el("strong", {}, renderIdentity(event)), " at ", renderSource(event)),
      el("p", { class: "details" }, details.filter(Boolean).map((detail) => el("span", {}, detail))),
    ),
    el("time", { datetime: event.captured_at },
      event.time_estimated && "about ", formatTime(event.captured_at), el("small", {}, formatRelativeDay(event.captured_at)),
    ),
    el("div", { class: "actions" },
      renderTruthBadge(event), onCorrected && event.status === "matched" && renderCorrectionButtons(event, onCorrected),
    ),
  );
}
