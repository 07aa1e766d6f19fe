// The console's entry point: the hash router.

import { get } from "./lib/api.js";
import { waitForRefresh } from "./lib/connection.js";
import { el, loadStyles, setChildren } from "./lib/dom.js";
import { session } from "./lib/session.js";
import { button, emptyStateCard, showError } from "./lib/widgets.js";
import { redeemLoginCode, renderLoginPage } from "./pages/login.js";
import { matchRoute } from "./routes.js";
import { renderShell } from "./shell.js";

const RETRY_INTERVAL_MS = 5000;
const MOUNT_TIMEOUT_MS = 300;
const root = document.getElementById("app");
let pageController = new AbortController();

async function renderRoute() {
  pageController.abort();
  const { signal } = (pageController = new AbortController());
  // A locked dialog holds something that would be lost, so only logging out closes it.
  for (const dialog of document.querySelectorAll(session.token ? "dialog:not([closedby=none])" : "dialog")) dialog.close();

  if (location.hash.startsWith("#login=")) {
    const code = location.hash.slice("#login=".length);
    history.replaceState(null, "", "#/live");
    return redeemLoginCode(code).catch((error) => (session.token ? renderRoute() : setChildren(root, renderLoginPage(error.message))));
  }
  if (!session.token) {
    setChildren(document.getElementById("toasts"));
    document.title = "Log in · Facewire";
    setChildren(root, renderLoginPage());
    return root.querySelector("input").focus();
  }

  await renderPage(signal);
}

async function renderPage(signal) {
  const [path, query] = location.hash.slice(2).split("?");
  const { route, pathParams } = matchRoute(path);
  const actions = el("div", { class: "actions" });
  const body = el("div", { class: "stack" }, el("p", { class: "loading" }, "Loading…"));
  const heading = el("h1", { tabindex: -1 }, route.title ?? route.label);
  const main = el("main", { "aria-busy": "true" }, el("div", { class: "heading" }, heading, actions), body);
  const mount = () => {
    if (signal.aborted || main.isConnected) return;
    // The browser's history stores this title, so it never holds a person's name.
    document.title = `${route.title ?? route.label} · Facewire`;
    setChildren(root, renderShell(route, main, signal));
    scrollTo(0, 0);
    heading.focus({ preventScroll: true });
  };
  const mountTimer = setTimeout(mount, MOUNT_TIMEOUT_MS);
  try {
    // The browser caches a failed import until the next reload, so the import waits for a response from the sink.
    const isAdmin = (await get("me", {}, signal)).role === "admin";
    const [module] = await Promise.all([import(`./pages/${route.module}.js`), loadStyles(...(route.styles ?? []))]);
    mount();
    signal.throwIfAborted();
    root.querySelector(".account .badge").hidden = isAdmin;
    const setTitle = (...content) => setChildren(heading, content);
    await module[route.module]({ body, actions, isAdmin, signal, pathParams, setTitle, params: new URLSearchParams(query) });
  } catch (error) {
    mount();
    const isTransient = error.isUnavailable || error.status >= 500;
    const detail = isTransient ? `${error.message} This page loads as soon as the sink responds.` : error.message;
    const retry = () => (error.name === "ApiError" ? renderRoute() : location.reload());
    setChildren(body, emptyStateCard("warning", "This page could not be loaded", detail, button("Try again", retry)));
    if (isTransient) waitForRefresh(RETRY_INTERVAL_MS, signal).then(() => signal.aborted || renderRoute());
  }
  clearTimeout(mountTimer);
  main.removeAttribute("aria-busy");
}

addEventListener("hashchange", renderRoute);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason);
});
// A file dropped outside a drop zone would otherwise replace the console.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
session.subscribe(renderRoute);
renderRoute();
