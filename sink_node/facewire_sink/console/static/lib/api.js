// The REST client. The token is sent in a header and there is no cookie, which rules out cross-site request forgery.

import { connection } from "./connection.js";
import { session } from "./session.js";

const READ_TIMEOUT_MS = 15_000;
const WRITE_TIMEOUT_MS = 120_000;
// What a reverse proxy returns in place of a sink that is down.
const GATEWAY_STATUSES = [502, 503, 504];

export class ApiError extends Error {
  name = "ApiError";

  constructor(message, status, code) {
    super(message.replace(/^settings\./, "").replace(/^[a-z]+:? /, (word) => word[0].toUpperCase() + word.slice(1)));
    this.status = status;
    this.code = code;
    /** Whether the sink itself gave no response. Every error of its own has a code. */
    this.isUnavailable = !status || (!code && GATEWAY_STATUSES.includes(status));
  }
}

/**
 * Resolves to `readResponse(response)`, or throws ApiError. `timeoutMs` covers both, so by default it ends at the headers.
 * Paths are relative, so the console also works under a proxy's prefix.
 */
export async function request(method, path, options = {}, readResponse = (response) => response) {
  const { query = {}, signal, token = session.token, base = "api/v1/" } = options;
  let { body, timeoutMs = method === "GET" ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS } = options;
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  const headers = { Authorization: `Bearer ${token}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  try {
    const fetchSignal = AbortSignal.any([timeout.signal, signal].filter(Boolean));
    const response = await fetch(`${base}${path}?${parameters}`, { method, headers, body, signal: fetchSignal, cache: "no-store" });
    if (response.ok) {
      connection.setOnline(true);
      return await readResponse(response);
    }
    if (response.status === 401 && token === session.token) session.end();
    const { detail, code } = await response.json().catch(() => ({}));
    throw new ApiError(detail ?? `The sink answered ${response.status}.`, response.status, code);
  } catch (error) {
    if (error instanceof ApiError || signal?.aborted) throw error;
    if (timeout.signal.aborted) {
      const caveat = method === "GET" ? "" : " The change may still take effect.";
      throw new ApiError(`The sink did not respond within ${timeoutMs / 1000} s.${caveat}`);
    }
    connection.setOnline(false);
    throw new ApiError("The sink cannot be reached. Check that it is running.");
  } finally {
    clearTimeout(timer);
  }
}

export const call = (method, path, options) =>
  request(method, path, options, (response) => (response.status === 204 ? null : response.json()));

export const get = (path, query, signal, timeoutMs) => call("GET", path, { query, signal, timeoutMs });
export const send = (method, path, body) => call(method, path, { body });

/** Every item of a paginated list, sorted by name. */
export async function listAll(path, signal, query = {}) {
  const items = [];
  for (let after = 0; after !== null; ) {
    const page = await get(path, { ...query, after, limit: 5000 }, signal);
    items.push(...page.items);
    after = page.next;
  }
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  return items.sort((left, right) => compare(left.name, right.name));
}

/** Resolves, once the event stream is open, to an async iterator over batches of its messages. */
export const openEventStream = async (signal) => readMessages(await request("GET", "events/stream", { signal }));

async function* readMessages(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let remainder = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const frames = (remainder + chunk.value).split("\n\n");
    remainder = frames.pop();
    yield frames.flatMap((frame) => {
      const getField = (name) => frame.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      return getField("data") ? [{ kind: getField("event"), data: JSON.parse(getField("data")) }] : [];
    });
  }
}
