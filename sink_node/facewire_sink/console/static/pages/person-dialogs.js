// The dialogs that edit, merge and erase a person, and that set the site's time zone.

import { call, listAll, send } from "../lib/api.js";
import { el, isolateText } from "../lib/dom.js";
import { createPersonPicker } from "../lib/person-picker.js";
import { checkbox, clearToast, field, nameInput, openFormDialog, select } from "../lib/widgets.js";
import { clearFinishedJobs, reportErasure } from "./people-outcomes.js";

// An erasure may have to fit a new codec first.
const ERASURE_TIMEOUT_MS = 1_800_000;

export function askToRename(person, after) {
  const submit = ({ name }) => send("PATCH", `people/${person.id}`, { name }).then(clearFinishedJobs);
  const content = field("Name", nameInput({ value: person.name }));
  openFormDialog({ title: ["Rename ", isolateText(person.name)], content, verb: "Rename", submit, after }).querySelector("input").select();
}

export function askToEditRecord(person, timeZone, after) {
  const initial = { external_id: person.external_id ?? "", groups: person.groups.join(", "), expires_on: person.expires_on ?? "" };
  const renderInput = (name, attributes) => el("input", { name, value: initial[name], autocomplete: "off", dir: "auto", ...attributes });
  // Only the edited fields are sent, so that a change made elsewhere is kept.
  const submit = (values) => {
    const edited = Object.entries(values).filter(([name, value]) => value !== initial[name]);
    const changes = edited.map(([name, value]) => [name, name === "groups" ? value.split(",") : value || null]);
    return send("PATCH", `people/${person.id}`, Object.fromEntries(changes));
  };
  const content = [
    field("External id", renderInput("external_id"), "Their id in another system, such as a staff number."),
    field("Groups", renderInput("groups"), "Separate them with commas."),
    field("Valid until", renderInput("expires_on", { type: "date", max: "9999-12-31" }),
      `The last day on which they are named, in ${timeZone}. Leave it empty for no expiry.`),
  ];
  openFormDialog({ title: ["Edit ", isolateText(person.name)], content, verb: "Save", submit, after });
}

/** `after` is given the id of the person who remains. */
export async function askToMerge(person, after) {
  const others = (await listAll("people")).filter(({ id }) => id !== person.id);
  const hint = "Their photos, sightings and groups move to this person, and the earlier expiry date applies. It cannot be undone.";
  const submit = async ({ person_id: targetId, force }) => {
    await send("POST", `people/${person.id}/merge`, { into: Number(targetId), force: Boolean(force) });
    clearFinishedJobs();
    return targetId;
  };
  const content = [
    field("Merge into", createPersonPicker(others), hint),
    checkbox("Merge even if the faces or the external ids differ", { name: "force" }),
  ];
  openFormDialog({ title: ["Merge ", isolateText(person.name)], content, verb: "Merge", submit, after });
}

function confirmErasure(path, title, consequence, after) {
  openFormDialog({
    title,
    content: el("p", {}, consequence, " Once started, it cannot be cancelled or undone."),
    verb: "Erase",
    danger: true,
    submit: () => call("DELETE", path, { timeoutMs: ERASURE_TIMEOUT_MS }),
    after: () => {
      clearToast(); // It may hold the erased name.
      return Promise.all([reportErasure(), after()]);
    },
  });
}

export const askToErase = (person, after) =>
  confirmErasure(`people/${person.id}`, ["Erase ", isolateText(person.name), "?"],
    "Their record, photos and features are deleted, and sightings that are or may be theirs are erased. Other people's sightings stay.", after);

export function askToErasePhoto(photo, label, isLast, after) {
  const consequence = isLast ? "It is their only face, so they will no longer be recognised." : "The person and their sightings stay.";
  confirmErasure(`photos/${photo.id}`, ["Remove ", isolateText(label), "?"], consequence, after);
}

export function askForTimeZone(timeZone, after) {
  const zones = [...new Set([timeZone, "UTC", ...Intl.supportedValuesOf("timeZone")])].sort();
  const content = field("Time zone", select("time_zone", zones.map((zone) => [zone, zone]), timeZone), "Expiry dates, rules and attendance use it.");
  openFormDialog({ title: "The site's time zone", content, verb: "Save", submit: (values) => send("PATCH", "site", values), after });
}
