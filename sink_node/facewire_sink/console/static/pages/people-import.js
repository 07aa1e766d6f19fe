// Importing people from a spreadsheet: selecting the files, a dry run, and then the import.

import { call } from "../lib/api.js";
import { el, isolateText } from "../lib/dom.js";
import { formatCount, formatNumber } from "../lib/format.js";
import { UPLOAD_TIMEOUT_MS, isPhoto, listSelectedFiles } from "../lib/photos.js";
import { button, checkbox, field, openFormDialog, select } from "../lib/widgets.js";
import { renderOutcomeLine, runJob } from "./people-outcomes.js";

const FIELD_LABELS = {
  name: "Name", first_name: "First name", last_name: "Last name", external_id: "External id", groups: "Groups",
  expires_on: "Expiry date", photo: "Photo",
};
const DATE_ORDERS = [["", "Refuse it if ambiguous"], ["dmy", "Day first"], ["mdy", "Month first"], ["ymd", "Year first"]];
const ENCODINGS = [["utf-8", "UTF-8"], ["cp1252", "Windows, Western"], ["cp1250", "Windows, Central European"], ["cp1251", "Windows, Cyrillic"], ["utf-16", "UTF-16"]];

function postSpreadsheet(path, spreadsheet, options, parts) {
  const body = new FormData();
  for (const part of [["file", spreadsheet], ["options", JSON.stringify(options)], ...parts]) body.append(...part);
  return call("POST", path, { body, timeoutMs: UPLOAD_TIMEOUT_MS });
}

function renderProblems({ row, name, reason, photos }) {
  const subject = [el("strong", {}, `Row ${row}`), name && [" (", isolateText(name), ")"]];
  return [
    reason && renderOutcomeLine("Refused", "bad", subject, reason),
    photos.map((photo) => [
      photo.reason && renderOutcomeLine("Photo refused", "bad", subject, [isolateText(photo.file), ": ", photo.reason]),
      photo.looks_like && renderOutcomeLine("Check", "warn", subject, [isolateText(photo.file), " also looks like ", isolateText(photo.looks_like)]),
    ]),
  ];
}

function runImport(source, isDryRun) {
  const { spreadsheet, photosByPath, options, plan } = source;
  const rows = [];
  async function task(progress) {
    progress.max = plan.batches.length;
    for (const [index, batch] of plan.batches.entries()) {
      if (index) progress.value = index;
      const parts = batch.photos.flatMap((path) => [["photo_path", path], ["photo", photosByPath.get(path), "photo"]]);
      rows.push(...(await postSpreadsheet("people/import", spreadsheet, { ...options, dry_run: isDryRun, rows: batch.rows }, parts)));
    }
    if (!isDryRun) await call("POST", "codec/refresh", { timeoutMs: UPLOAD_TIMEOUT_MS });
  }
  function summarise(failure, dismiss) {
    const countRows = (status) => rows.filter((row) => row.status === status).length;
    const changeCount = countRows("added") + countRows("updated");
    const counts = ["added", "updated", "unchanged", "refused"].map((status) => `${formatNumber(countRows(status))} ${status}`);
    const columns = Object.entries(plan.columns).map(([name, headings]) => `${FIELD_LABELS[name]} from “${headings.join("”, “")}”. `);
    const startImport = () => (dismiss(), runImport(source, false));
    return {
      title: isDryRun ? "Checked. Nothing has been changed yet" : `Imported ${formatCount(changeCount, "row")}`,
      content: [
        el("p", {}, isDryRun ? "Rows that would be: " : "Rows: ", counts.join(", "), "."),
        el("p", { class: "details" }, columns, plan.ignored_columns.length > 0 && `Ignored: ${plan.ignored_columns.join(", ")}.`),
        el("ul", { class: "outcomes" }, rows.sort((one, other) => one.row - other.row).map(renderProblems)),
        isDryRun && !failure && changeCount > 0 &&
          el("div", { class: "actions" }, button(`Import ${formatCount(changeCount, "row")}`, startImport, { class: "primary" })),
      ],
    };
  }
  return runJob({ label: "Import", title: isDryRun ? "Checking the spreadsheet…" : "Importing…", task, summarise });
}

function readOptions(values) {
  const headings = Object.keys(FIELD_LABELS).map((name) => [name, values[`column-${name}`].trim()]).filter(([, heading]) => heading);
  return {
    columns: Object.fromEntries(headings.map(([name, heading]) => [name, heading === "-" ? "" : heading])),
    date_order: values.date_order || null,
    encoding: values.encoding,
    sheet: values.sheet || null,
    faces: "crops" in values,
    force: "force" in values,
  };
}

export function askToImport() {
  const directoryInput = el("input", { type: "file", webkitdirectory: true });
  const photosInput = el("input", { type: "file", multiple: true, accept: "image/*,.heic,.heif" });
  const advanced = el("details", {},
    el("summary", {}, "Columns, dates and encoding"),
    el("div", { class: "stack" },
      el("p", { class: "details" }, "Columns are found by their headings. Type a heading to choose its column, or a hyphen for none."),
      el("div", { class: "field-grid" },
        Object.entries(FIELD_LABELS).map(([name, label]) => field(`${label} column`, el("input", { name: `column-${name}`, autocomplete: "off" }))),
        field("Worksheet", el("input", { name: "sheet", autocomplete: "off" })),
        field("Date order, as in 01/02/2030", select("date_order", DATE_ORDERS)),
        field("Encoding of a CSV file", select("encoding", ENCODINGS)),
      ),
      checkbox("The photos are already cut closely around the face", { name: "crops" }),
      checkbox("Enrol even if the faces do not look like one person", { name: "force" }),
    ),
  );
  async function submit(values) {
    const photos = listSelectedFiles([...directoryInput.files, ...photosInput.files]).filter(isPhoto);
    const photosByPath = new Map(photos.map(({ file, directories }) => [[...directories.slice(1), file.name].join("/"), file]));
    const sizes = new Blob([JSON.stringify(Object.fromEntries([...photosByPath].map(([path, file]) => [path, file.size])))]);
    // A copy, so that what is imported is what was checked, even if the file is saved again meanwhile.
    const spreadsheet = new Blob([await values.spreadsheet.arrayBuffer().catch(() => Promise.reject(new Error("The spreadsheet has changed. Choose it again.")))]);
    const options = readOptions(values);
    const plan = await postSpreadsheet("people/import/plan", spreadsheet, options, [["photo_sizes", sizes]]).catch((error) => {
      advanced.open ||= error.status === 422;
      throw error;
    });
    return { spreadsheet, photosByPath, options, plan };
  }
  const content = [
    field("Spreadsheet", el("input", { type: "file", name: "spreadsheet", required: true, accept: ".csv,.tsv,.txt,.xlsx" }),
      "CSV or xlsx, with a column of names. It may also have ids, groups, expiry dates and the photos' file names."),
    field("Folder of photos", directoryInput),
    field("Or single photos", photosInput),
    advanced,
  ];
  openFormDialog({ title: "Import a spreadsheet", content, verb: "Check", submit, after: (source) => runImport(source, true) }).classList.add("wide");
}
