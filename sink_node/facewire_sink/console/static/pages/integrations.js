// The Integrations page: webhooks and the MQTT broker.

import { call, get, listAll, send } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { capitalise, createCardButton, createFieldset, createRemoveButton, createTestButton } from "../lib/destinations.js";
import { el, isolateText, reconcile, setChildren } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, checkbox, descriptionList, emptyStateCard, field, nameInput, notice, openFormDialog, openModal, select } from "../lib/widgets.js";

const REFRESH_INTERVAL_MS = 3000;
const KIND_LABELS = { known: "Known people", unknown: "Strangers", unclear: "Unclear faces", expired: "Expired people", alert: "Node and sink alerts" };
const FORMAT_LABELS = { json: "JSON", text: "Plain text" };

const createInput = (name, value, attributes) => el("input", { name, value, autocomplete: "off", autocapitalize: "none", ...attributes });

function showSecret({ name, secret }) {
  openModal(["The signing secret of ", isolateText(name)], (close) =>
    el("div", { class: "stack" },
      el("p", {}, "The receiver can check each request with this secret. It is shown only now."),
      el("div", { class: "snippet" }, el("pre", { class: "secret" }, secret)),
      el("div", { class: "actions" }, button("Done", close, { class: "primary" })),
    ),
  );
}

function openWebhookDialog(after) {
  openFormDialog({
    title: "Add a webhook",
    content: [
      field("Name", nameInput({})),
      field("URL", createInput("url", null, { type: "url", required: true }), "Only its host is shown again."),
      field("Format", select("format", Object.entries(FORMAT_LABELS))),
      createFieldset("Post (if none is ticked, only what rules send to it)",
        el("div", { class: "options" }, Object.entries(KIND_LABELS).map(([kind, label]) => checkbox(label, { name: kind, checked: true }))),
      ),
    ],
    verb: "Add",
    submit: ({ name, url, format, ...kinds }) => send("POST", "webhooks", { name, url, format, kinds: Object.keys(kinds) }),
    after: (added) => (showSecret(added), after()),
  });
}

function renderWebhook(webhook, onChange) {
  const { name, problem } = webhook;
  const path = `webhooks/${webhook.id}`;
  return el("li", { class: "card stack" },
    el("div", { class: "heading" }, el("h3", {}, isolateText(name)), problem && badge("Failing", "dot bad")),
    problem && notice(capitalise(problem), "bad"),
    descriptionList([
      ["Host", webhook.origin],
      ["Format", FORMAT_LABELS[webhook.format]],
      ["Posts", webhook.kinds.map((kind) => KIND_LABELS[kind]).join(", ") || "Only what rules send"],
      ["Messages", ["delivered", "dropped", "behind"].map((key) => `${formatNumber(webhook[key])} ${key}`).join(", ")],
    ]),
    el("div", { class: "actions" },
      createTestButton(path, name),
      createRemoveButton(path, name, "Its undelivered messages are discarded, and rules can no longer send to it.", onChange),
    ),
  );
}

/** A dialog that offers to force the change once the old broker's topics have proved impossible to clear. */
function openBrokerDialog({ content, buildRequest, ...options }) {
  const forceOption = el("div", { hidden: true }, checkbox("Continue, and leave people's names on the old broker", { name: "force" }));
  async function submit({ force, ...values }) {
    const [method, body] = await buildRequest(values);
    await call(method, "mqtt", { body, query: { force: Boolean(force) } }).catch((error) => {
      if (error.code === "retained_topics") forceOption.hidden = false;
      throw error;
    });
  }
  openFormDialog({ ...options, content: [content, forceOption], submit });
}

function openSetBrokerDialog(broker, after) {
  openBrokerDialog({
    title: "Set the MQTT broker",
    content: [
      field("Broker URL", createInput("url", broker.url, { required: true }), "mqtt://HOST:1883, or mqtts://HOST:8883 for TLS."),
      field("Username (optional)", createInput("username", broker.username)),
      field("Password (optional)", createInput("password", null, { type: "password", autocomplete: "new-password" }), broker.url && "Enter it again at each change."),
      field("CA certificate (optional)", el("input", { name: "ca", type: "file" }), `A PEM file to trust for mqtts.${broker.url ? " Choose it again at each change." : ""}`),
      field("Topic prefix", createInput("prefix", broker.prefix ?? "facewire", { required: true })),
      field("Home Assistant's discovery prefix", createInput("discovery_prefix", broker.discovery_prefix ?? "homeassistant"), "Empty for no discovery."),
    ],
    verb: "Connect",
    buildRequest: async ({ username, password, ca, ...values }) =>
      ["PUT", { ...values, username: username || null, password: password || null, ca: ca.size ? await ca.text() : null }],
    after,
  });
}

function renderBroker(broker, onChange) {
  const [label, tone] = !broker.url ? ["Off", ""] : broker.connected ? ["Connected", "good"] : ["Not connected", "bad"];
  const confirmTurnOff = () => openBrokerDialog({
    title: "Turn MQTT off?",
    content: el("p", {}, "Every retained topic is cleared, so Home Assistant loses its Facewire entities."),
    verb: "Turn off",
    danger: true,
    buildRequest: () => ["DELETE"],
    after: onChange,
  });
  return el("li", { class: "card stack" },
    el("div", { class: "heading" }, el("h3", {}, "Broker"), badge(label, `dot ${tone}`)),
    broker.url && broker.problem && !broker.connected && notice(capitalise(broker.problem), "bad"),
    broker.url
      ? descriptionList([["URL", broker.url], ["Username", broker.username], ["Topic prefix", broker.prefix], ["Discovery prefix", broker.discovery_prefix || "Off"]])
      : el("p", { class: "details" }, "Publishes sightings and alerts as they happen. Home Assistant discovers nodes and people by itself."),
    el("div", { class: "actions" },
      createCardButton(broker.url ? "Change" : "Set up", "MQTT", () => openSetBrokerDialog(broker, onChange)),
      broker.url && createCardButton("Turn off", "MQTT", confirmTurnOff, "risky"),
    ),
  );
}

export async function integrations({ body, actions, isAdmin, signal }) {
  if (!isAdmin) {
    setChildren(body, emptyStateCard("integrations", "For admins only", "Log in with an admin token to see webhooks and MQTT."));
    return;
  }
  const [webhookList, brokerList] = ["Webhooks", "MQTT"].map((label) => el("ul", { class: "cards", "aria-label": label }));
  const emptyState = el("p", { class: "lead" }, "None yet. A webhook posts sightings and alerts to a program of yours. To notify a phone, ", el("a", { href: "#/rules" }, "add a rule"), ".");

  async function loadIntegrations() {
    const [webhooks, broker] = await Promise.all([listAll("webhooks", signal), get("mqtt", {}, signal)]);
    reconcile(webhookList, webhooks, (webhook) => renderWebhook(webhook, loadIntegrations));
    reconcile(brokerList, [{ id: 0, ...broker }], () => renderBroker(broker, loadIntegrations));
    emptyState.hidden = webhooks.length > 0;
  }

  await loadIntegrations();
  setChildren(actions, button([icon("plus"), "Add a webhook"], () => openWebhookDialog(loadIntegrations), { class: "primary" }));
  setChildren(body, el("h2", {}, "Webhooks"), webhookList, emptyState, el("h2", {}, "MQTT and Home Assistant"), brokerList);
  poll(REFRESH_INTERVAL_MS, signal, loadIntegrations);
}
