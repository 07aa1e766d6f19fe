// Enrolling from photos: selecting them, confirming the names, and showing the result for each.

import { call } from "../lib/api.js";
import { el, isolateText } from "../lib/dom.js";
import { renderEarlierVisitOffers } from "../lib/earlier-visits.js";
import { createFilePicker, renderDropZone } from "../lib/file-picker.js";
import { formatCount } from "../lib/format.js";
import { createPersonPicker } from "../lib/person-picker.js";
import { UPLOAD_TIMEOUT_MS, groupByPerson, listDroppedFiles, listSelectedFiles, uploadPhotos } from "../lib/photos.js";
import { checkbox, field, nameInput, openFormDialog, showError } from "../lib/widgets.js";
import { renderOutcomeLine, runJob } from "./people-outcomes.js";

const PHOTO_INPUT = { multiple: true, accept: "image/*,.heic,.heif" };

const describeSkipped = (skippedCount) =>
  skippedCount > 0 && el("p", { class: "details" }, `Skipped ${formatCount(skippedCount, "file that is not a photo", "files that are not photos")}.`);

function summariseUpload(results, skippedCount) {
  const filterByStatus = (status) => results.filter((result) => result.status === status);
  const [enrolled, duplicates, refused] = ["enrolled", "duplicate", "refused"].map(filterByStatus);
  const personCount = new Set(enrolled.map(({ person }) => person)).size;
  const describePhoto = ({ file, person }) => [el("strong", {}, isolateText(file)), " (", isolateText(person), ")"];
  return {
    title: personCount ? `Enrolled ${formatCount(enrolled.length, "photo")} of ${formatCount(personCount, "person", "people")}` : "Nothing was enrolled",
    content: [
      duplicates.length > 0 && el("p", { class: "details" }, `${formatCount(duplicates.length, "photo was", "photos were")} already enrolled.`),
      describeSkipped(skippedCount),
      renderEarlierVisitOffers(enrolled.map(({ person }) => person)),
      el("ul", { class: "outcomes" },
        refused.map((result) => renderOutcomeLine("Refused", "bad", describePhoto(result), result.reason)),
        enrolled.filter((result) => result.looks_like).map((result) =>
          renderOutcomeLine("Check", "warn", describePhoto(result), ["enrolled, but it also looks like ", isolateText(result.looks_like)]),
        ),
      ),
    ],
  };
}

function enrolPhotos(photos, query, skippedCount) {
  const results = [];
  async function task(progress) {
    progress.max = photos.length;
    for await (const batch of uploadPhotos(photos, query)) progress.value = results.push(...batch);
    await call("POST", "codec/refresh", { timeoutMs: UPLOAD_TIMEOUT_MS });
  }
  const summarise = () => summariseUpload(results, skippedCount);
  return runJob({ label: "Upload", title: `Enrolling ${formatCount(photos.length, "photo")}…`, task, summarise });
}

const renderOptions = () => [
  checkbox("These are already cut closely around the face", { name: "crops" }),
  checkbox("Enrol even if the faces do not look like one person", { name: "force" }),
];
const readOptions = (values) => ({ faces: "crops" in values, force: "force" in values });

const createPhotoPicker = (label, kind, attributes, onSelected) =>
  createFilePicker(label, kind, attributes, (files) => onSelected(listSelectedFiles(files)));

/** A button that adds photos to one enrolled person. */
export const createPhotoAdder = (getName) =>
  createPhotoPicker("Add photos", "small", PHOTO_INPUT, (items) =>
    openFormDialog({
      title: [`Add ${formatCount(items.length, "photo")} to `, isolateText(getName())],
      content: renderOptions(),
      verb: "Enrol",
      submit: readOptions,
      after: (query) => enrolPhotos(items.map(({ file }) => ({ name: getName(), file })), query, 0),
    }),
  );

/** `getPeople` returns everybody who is enrolled. */
export function createDropZone(getPeople) {
  async function reviewNames(items) {
    const { groups, skippedCount } = await groupByPerson(items);
    if (!groups.length) throw new Error(`There are no photos among those ${formatCount(items.length, "file")}.`);
    const enrolledNames = getPeople().map(({ name }) => name);
    // A name that differs from one enrolled name only in case is that person's.
    const namesByLowerCase = Map.groupBy(enrolledNames, (name) => name.toLowerCase());
    const resolveName = (text) => {
      const matches = namesByLowerCase.get(text.trim().toLowerCase());
      return matches?.length === 1 ? matches[0] : text.trim();
    };
    const renderNameField = ({ name, label, problem, files }, index) =>
      field(
        label ? [`${formatCount(files.length, "photo")} in `, isolateText(label)] : `Who is in ${files.length > 1 ? `these ${files.length} photos` : "this photo"}?`,
        groups.length === 1
          ? createPersonPicker(getPeople(), { allowNew: true, value: name })
          : nameInput({ name: `name-${index}`, value: name, required: false }, enrolledNames),
        problem && `Check this name: ${problem}.`,
      );
    openFormDialog({
      title: "Enrol photos",
      content: [
        el("div", { class: "stack" }, groups.map(renderNameField)),
        groups.length > 1 && el("p", { class: "details" }, "Photos without a name are left out."),
        describeSkipped(skippedCount),
        renderOptions(),
      ],
      verb: "Enrol",
      submit: (values) => {
        const all = groups.flatMap(({ files }, index) => files.map((file) => ({ name: resolveName(values.name ?? values[`name-${index}`]), file })));
        const photos = all.filter(({ name }) => name);
        if (!photos.length) throw new Error("Give a name for the photos.");
        return [photos, readOptions(values)];
      },
      after: ([photos, query]) => enrolPhotos(photos, query, skippedCount),
    });
  }

  return renderDropZone({
    iconName: "upload",
    heading: "Drop photos or folders here",
    details: "One person's photos, or a photo or a folder for each person, named after them.",
    pickers: [
      createPhotoPicker("Choose photos", "primary", PHOTO_INPUT, reviewNames),
      createPhotoPicker("Choose a folder", "", { webkitdirectory: true }, reviewNames),
    ],
    onDrop: (dataTransfer) => listDroppedFiles(dataTransfer).then(reviewNames).catch(showError),
  });
}
