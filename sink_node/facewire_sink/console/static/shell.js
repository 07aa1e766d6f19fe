// The frame around every page: the navigation, and the status bar.

import { el } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { session } from "./lib/session.js";
import { createStatusBar } from "./lib/status-bar.js";
import { button } from "./lib/widgets.js";
import { ROUTES } from "./routes.js";

// On a phone the bar has this many cells. With more pages than cells, the last cell expands the bar.
const BAR_CELL_COUNT = 5;

function renderNavigation(currentPath) {
  const routes = ROUTES.filter(({ label }) => label);
  const isOverflow = (index) => routes.length > BAR_CELL_COUNT && index >= BAR_CELL_COUNT - 1;
  const setExpanded = (isExpanded) => toggle.setAttribute("aria-expanded", isExpanded);
  const toggle = el("button", {
    type: "button",
    "aria-expanded": "false",
    class: isOverflow(routes.findIndex(({ path }) => path === currentPath)) && "current",
    onclick: () => setExpanded(toggle.ariaExpanded === "false"),
  }, icon("more"), "More");
  const renderLink = ({ path, label }, index) =>
    el("a", {
      href: `#/${path}`, "aria-current": path === currentPath && "page", class: isOverflow(index) && "overflow",
      onclick: () => setExpanded(false),
    }, icon(path), label);
  const links = routes.map(renderLink);
  if (routes.length > BAR_CELL_COUNT) links.splice(BAR_CELL_COUNT - 1, 0, toggle);
  return el("nav", { "aria-label": "Pages" }, links);
}

export function renderShell(route, main, signal) {
  return el("div", { class: "shell" },
    el("header", { class: "side" },
      el("div", { class: "brand" }, el("img", { src: "console/logo.svg", alt: "" }), "Facewire"),
      renderNavigation(route.parent ?? route.path),
      el("div", { class: "account" },
        el("span", { class: "badge", hidden: true }, "Read-only"),
        el("a", { class: "button quiet", href: "docs" }, "API"),
        button("Log out", session.endInAllTabs, { class: "quiet" }),
      ),
    ),
    el("div", {}, createStatusBar(signal), main),
  );
}
