// The login page, and logging in with a link.

import { call } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { session } from "../lib/session.js";
import { checkbox, field, form, formatCodeSpans, notice } from "../lib/widgets.js";

const UNKNOWN_TOKEN = "The sink does not know this token. Copy it again, or make a new one.";

export async function redeemLoginCode(code) {
  const { token, logout_key, expires_in_s } = await call("POST", "login", { base: "", token: code });
  session.start({ token, logoutKey: logout_key, expiresAtMs: Date.now() + expires_in_s * 1000 }, true);
}

async function logIn(values) {
  const token = values.token.trim();
  if (!/^[ -~]+$/.test(token)) throw new Error(UNKNOWN_TOKEN);
  await call("GET", "me", { token }).catch((error) => Promise.reject(error.status === 401 ? new Error(UNKNOWN_TOKEN) : error));
  session.start({ token }, "remember" in values);
}

export function renderLoginPage(errorMessage) {
  const tokenInput = el("input", { name: "token", type: "password", required: true, autocomplete: "current-password" });
  return el("main", { class: "login" },
    el("div", { class: "card stack" },
      el("h1", { class: "brand" }, el("img", { src: "console/logo.svg", alt: "" }), "Facewire"),
      errorMessage && notice(formatCodeSpans(errorMessage)),
      form([field("API token", tokenInput), checkbox("Stay logged in on this device", { name: "remember" })], "Log in", logIn),
    ),
    el("p", {}, formatCodeSpans("No token? On the sink's machine, run `facewire console` and open the link that it prints.")),
    el("p", {}, formatCodeSpans("`facewire token add phone --admin` makes a token for another device.")),
  );
}
