// The progress and results of uploads, imports and erasures. They outlive the page, which shows them again on return.

import { listAll } from "../lib/api.js";
import { el, isolateText, setChildren, sleep } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { badge, button, notice, showToast } from "../lib/widgets.js";

const ERASURE_POLL_MS = 3000;
const container = el("div", { class: "stack" });
const completions = new EventTarget();
let ownerToken;

/** The element that holds every outcome. `onCompleted` runs after each job, until `signal` aborts. */
export function getOutcomes(signal, onCompleted) {
  // Another login must not see these names.
  if (ownerToken !== session.token) setChildren(container);
  ownerToken = session.token;
  completions.addEventListener("completed", onCompleted, { signal });
  return container;
}

/** Call after a rename, merge or erasure: a finished job may show a name that no longer exists. */
export function clearFinishedJobs() {
  for (const card of container.querySelectorAll("[data-finished]")) card.remove();
}

export const renderOutcomeLine = (label, tone, subject, detail) => el("li", {}, badge(label, tone), el("span", {}, subject, detail && ": ", detail));

/**
 * Shows a progress bar while `task(progress)` runs, and then the `{ title, content }` of `summarise(failure, dismiss)`.
 * `label` names the card's region.
 */
export async function runJob({ label, title, task, summarise }) {
  const progress = el("progress", { "aria-label": "Progress" });
  const card = el("section", { class: "card stack", "aria-label": label }, el("h2", {}, title), progress);
  const confirmUnload = (event) => event.preventDefault();
  const dismiss = () => card.remove();
  if (container.isConnected) for (const old of container.querySelectorAll(`[data-finished][aria-label="${label}"]`)) old.remove();
  container.prepend(card);
  addEventListener("beforeunload", confirmUnload);
  const failure = await task(progress).then(() => null, (error) => error);
  removeEventListener("beforeunload", confirmUnload);
  const summary = summarise(failure, dismiss);
  card.toggleAttribute("data-finished", true);
  setChildren(card,
    el("div", { class: "heading" }, el("h2", { role: "status" }, summary.title), button("Dismiss", dismiss, { class: "small quiet" })),
    failure && notice(`The ${label.toLowerCase()} stopped early. ${failure.message}`, "bad"),
    summary.content,
  );
  if (!card.isConnected && session.token === ownerToken) {
    showToast(`The ${label.toLowerCase()} has ${failure ? "failed" : "finished"}. Its results are under People.`, failure ? "bad" : "");
  }
  completions.dispatchEvent(new Event("completed"));
}

/** Says which nodes still hold erased data, until all have confirmed or the operator dismisses it. */
export async function reportErasure() {
  clearFinishedJobs();
  const status = el("div", { role: "status" });
  const card = el("section", { class: "card", "aria-label": "Erasure", "data-finished": true },
    el("div", { class: "heading" }, status, button("Dismiss", () => card.remove(), { class: "small quiet" })),
  );
  container.prepend(card);
  for (; card.parentNode && session.token; await sleep(ERASURE_POLL_MS)) {
    const nodes = await listAll("nodes").catch(() => null);
    const pendingNames = nodes?.filter((node) => node.erasure_pending).map(({ name }, index) => [index > 0 && ", ", isolateText(name)]);
    if (pendingNames?.length === 0) return setChildren(status, "Erased from the sink, and pending on no node. Earlier backups still hold the data.");
    setChildren(status, notice(["Erased from the sink. ", nodes ? ["Pending until these nodes next connect: ", pendingNames] : "The nodes cannot be checked at present."]));
  }
}
