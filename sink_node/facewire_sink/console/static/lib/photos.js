// Groups dropped or selected files by person, and uploads them.

import { call, send } from "./api.js";

const PHOTO_SUFFIX = /\.(jpe?g|jpe|jfif|mpo|png|webp|gif|bmp|tiff?|avif|hei[cf]|hif|p[gpbn]m)$/i;
// Hidden files, and the thumbnails and deleted files that NAS boxes and archivers leave.
const SYSTEM_NAME = /^(\..*|@eadir|[#@]recycle|#snapshot|@recently-snapshot|__macosx|\$recycle\.bin|system volume information|lost\+found)$/i;
const MAX_FILE_BYTES = 100e6;
const PHOTOS_PER_UPLOAD = 100;
const BYTES_PER_UPLOAD = 100e6;
export const UPLOAD_TIMEOUT_MS = 1_800_000;

const isVisible = ({ file, directories }) => ![...directories, file.name].some((part) => SYSTEM_NAME.test(part));
export const isPhoto = (item) => isVisible(item) && PHOTO_SUFFIX.test(item.file.name);

async function walkEntry(entry, directories) {
  if (SYSTEM_NAME.test(entry.name)) return [];
  if (entry.isFile) return [{ directories, file: await new Promise((...callbacks) => entry.file(...callbacks)) }];
  const reader = entry.createReader();
  const items = [];
  // readEntries returns about a hundred entries at a time.
  for (let entries; (entries = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; ) {
    items.push(...(await Promise.all(entries.map((child) => walkEntry(child, [...directories, entry.name])))));
  }
  return items.flat();
}

export const listSelectedFiles = (files) =>
  [...files].map((file) => ({ file, directories: file.webkitRelativePath.split("/").slice(0, -1) }));

export async function listDroppedFiles(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.length) return listSelectedFiles(transfer.files);
  return (await Promise.all(entries.map((entry) => walkEntry(entry, [])))).flat();
}

/** Resolves to `groups` of `{ name, label, problem, files }`, and the number of files that are not photos. */
export async function groupByPerson(items) {
  const visible = items.filter(isVisible);
  // A file that was chosen by itself is left to the sink, which says why it cannot be used.
  const photos = visible.filter(({ file, directories }) => !directories.length || PHOTO_SUFFIX.test(file.name));
  const roots = new Set(photos.map(({ directories }) => directories[0] ?? ""));
  const root = roots.size === 1 ? [...roots][0] : "";
  let byPath = Map.groupBy(photos, ({ directories }) => directories.slice(root ? 1 : 0).join("/"));
  const photoCounts = Object.fromEntries([...byPath].map(([path, members]) => [path, members.length]));
  const fileNames = byPath.size === 1 && byPath.has("") ? photos.map(({ file }) => file.name) : [];
  const owners = await send("POST", "people/layout", { root, photo_counts: photoCounts, file_names: fileNames });
  // The reply is keyed by file name if the photos are named after people.
  if (fileNames.length && !Object.hasOwn(owners, "")) byPath = Map.groupBy(photos, ({ file }) => file.name);
  const groups = new Map();
  for (const [path, members] of byPath) {
    const { name, problem } = owners[path];
    // A person's directories are one group. An ambiguous directory stays apart, for the operator to name.
    const key = problem ? `/${path}` : name;
    const label = problem ? path || root : name;
    const isObvious = !path && (byPath.size === 1 || !root);
    if (!groups.has(key)) groups.set(key, { name: name ?? "", label, problem: isObvious ? null : problem, files: [] });
    groups.get(key).files.push(...members.map(({ file }) => file));
  }
  const sorted = [...groups.values()].sort((one, other) => one.label.localeCompare(other.label));
  return { groups: sorted, skippedCount: visible.length - photos.length };
}

const exceedsLimits = (photos) =>
  photos.length > PHOTOS_PER_UPLOAD || photos.reduce((sum, { file }) => sum + file.size, 0) > BYTES_PER_UPLOAD;

/** Interleaves the photos, so that the first upload is a sample of them all. */
function splitPhotos(photos) {
  if (photos.length < 2 || !exceedsLimits(photos)) return [photos];
  return [0, 1].flatMap((parity) => splitPhotos(photos.filter((_, index) => index % 2 === parity)));
}

/** Yields the result for each `{ name, file }`, one upload at a time. The sink compares the photos of one upload. */
export async function* uploadPhotos(photos, query) {
  const { accepted = [], oversized = [] } = Object.groupBy(photos, ({ file }) => (file.size > MAX_FILE_BYTES ? "oversized" : "accepted"));
  const reason = `the file is over the limit of ${MAX_FILE_BYTES / 1e6} MB; save it as a JPEG`;
  yield oversized.map(({ name, file }) => ({ person: name, file: file.name, status: "refused", reason }));
  const uploads = [];
  for (const part of [...Map.groupBy(accepted, ({ name }) => name.normalize()).values()].flatMap(splitPhotos)) {
    if (uploads.length && !exceedsLimits([...uploads.at(-1), ...part])) uploads.at(-1).push(...part);
    else uploads.push(part);
  }
  for (const upload of uploads) {
    const body = new FormData();
    for (const { name, file } of upload) {
      body.append("name", name);
      body.append("file", file);
    }
    const results = await call("POST", "people", { query, body, timeoutMs: UPLOAD_TIMEOUT_MS });
    yield results.map((result, index) => ({ ...result, file: upload[index].file.name }));
  }
}
