// Tracks whether the sink responds and whether the page's data is current, and schedules periodic refreshes.

const events = new EventTarget();
const pollErrors = new Map();

export const connection = {
  isOnline: true,
  /** When the sink last responded, or null if it never has. */
  lastResponseMs: null,
  /** The error of a periodic refresh whose last run failed. */
  get pollError() {
    return pollErrors.values().next().value;
  },
  setOnline(isOnline) {
    if (isOnline) connection.lastResponseMs = Date.now();
    if (isOnline === connection.isOnline) return;
    connection.isOnline = isOnline;
    events.dispatchEvent(new Event("change"));
    if (isOnline) events.dispatchEvent(new Event("reconnect"));
  },
  /** `type` is "change", for `isOnline` or `pollError`, or "reconnect". */
  subscribe: (type, listener, signal) => events.addEventListener(type, listener, { signal }),
};

/** Resolves after `timeoutMs`, or earlier if the sink reconnects, the tab's visibility changes or `signal` aborts. */
export function waitForRefresh(timeoutMs, signal) {
  const { promise, resolve } = Promise.withResolvers();
  const listeners = new AbortController();
  const timer = setTimeout(resolve, timeoutMs);
  for (const [target, type] of [[events, "reconnect"], [document, "visibilitychange"], [signal, "abort"]]) {
    target.addEventListener(type, resolve, { signal: listeners.signal });
  }
  return promise.finally(() => (clearTimeout(timer), listeners.abort()));
}

/** Runs `task` every `intervalMs` while the tab is visible, until `signal` aborts. A failure marks the page as stale. */
export async function poll(intervalMs, signal, task) {
  const key = Symbol();
  const setError = (error) => {
    if (error && error.name !== "AbortError") pollErrors.set(key, error);
    else if (!pollErrors.delete(key)) return;
    events.dispatchEvent(new Event("change"));
  };
  for (await waitForRefresh(intervalMs, signal); !signal.aborted; await waitForRefresh(intervalMs, signal)) {
    if (!document.hidden) await task().then(() => setError(null), setError);
  }
  setError(null);
}
