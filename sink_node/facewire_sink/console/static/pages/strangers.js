// The page that lists unnamed repeat visitors, and enrols them.

import { get, listAll, send } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { el, isolateText, reconcile, setChildren } from "../lib/dom.js";
import { formatCount, formatDateTime, formatDecimal, formatNumber } from "../lib/format.js";
import { createPersonPicker } from "../lib/person-picker.js";
import { avatar, button, checkbox, createPager, descriptionList, emptyStateCard, field, formatCodeSpans, link, notice, openFormDialog, showToast } from "../lib/widgets.js";

const REFRESH_MS = 15_000;

export async function openNamingDialog(stranger, after) {
  const picker = createPersonPicker(await listAll("people"), { allowNew: true });
  const hint = "A new name enrols a new person. A name that is enrolled already adds these faces to them.";
  openFormDialog({
    title: `Name stranger ${stranger.id}`,
    content: [field("Name", picker, hint), checkbox("Enrol even if the face does not look like that person", { name: "force" })],
    verb: "Enrol",
    submit: (values) => send("POST", "strangers/enrol", { name: values.name, event_ids: stranger.event_ids, force: "force" in values }),
    after: ([{ person }]) => (showToast([isolateText(person), " is enrolled."]), after()),
  });
}

function renderCard(stranger, onNamed) {
  const renderVisit = ({ node, captured_at: at }) => el("li", {}, isolateText(node), el("time", { datetime: at }, formatDateTime(at)));
  return el("li", { class: "card stack" },
    el("div", { class: "title" },
      avatar(),
      el("div", {},
        el("h2", {}, `Stranger ${stranger.id}`),
        el("p", { class: "details" }, `${formatCount(stranger.visit_count, "sighting")} · likeness ${formatDecimal(stranger.likeness)}`),
      ),
    ),
    descriptionList([
      ["First seen", formatDateTime(stranger.first_seen)],
      ["Most often at", isolateText(Object.entries(stranger.nodes).sort((one, other) => other[1] - one[1])[0][0])],
      ["Looks like", stranger.looks_like && isolateText(stranger.looks_like)],
    ]),
    el("ul", { class: "visits", "aria-label": "Latest sightings" }, stranger.recent.map(renderVisit)),
    el("div", { class: "actions" },
      onNamed && button("Name this person", () => openNamingDialog(stranger, onNamed), { class: "primary" }),
      link("All visits", `#/strangers/${stranger.id}`),
    ),
  );
}

export async function strangers({ body, isAdmin, signal }) {
  const list = el("ul", { class: "cards", "aria-label": "Strangers" });
  const [intro, emptyState] = [el("div", { class: "stack" }), el("div")];
  const more = createPager(24, renderList);
  let response;

  function renderList() {
    const { items, limitation } = response;
    reconcile(list, items.slice(0, more.limit), (stranger) => renderCard(stranger, isAdmin && loadStrangers));
    more.element.hidden = items.length <= more.limit;
    setChildren(intro,
      el("p", { class: "lead" },
        `Unknown people who came back, and were seen among the last ${formatNumber(response.window)} unknown sightings. `,
        "Each keeps one number. Naming one enrols them, and names all of their visits.",
      ),
      limitation && notice(formatCodeSpans(limitation)),
    );
    const advice = limitation
      ? "You can still enrol people from their photos."
      : "Anyone who is not enrolled appears here once they have been seen twice. To enrol yourself, walk past a camera a few times.";
    if (items.length) setChildren(emptyState);
    else if (!emptyState.firstChild) setChildren(emptyState, emptyStateCard("strangers", "No repeat visitors", advice, link("Add photos instead", "#/people")));
  }

  async function loadStrangers() {
    response = await get("strangers", {}, signal);
    renderList();
  }

  await loadStrangers();
  setChildren(body, intro, list, emptyState, more.element);
  poll(REFRESH_MS, signal, loadStrangers);
}
