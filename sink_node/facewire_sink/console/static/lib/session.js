// Stores the login, shares it between tabs, and revokes the tokens of login links.

const LOGIN_KEY = "facewire.login";
// One entry for each token that is still to be revoked. It holds the token's logout key, which grants no access.
const REVOCATION_PREFIX = "facewire.logout.";
const RETRY_INTERVAL_MS = 3000;
const REVOCATION_TIMEOUT_MS = 10_000;

const logoutChannel = new BroadcastChannel("facewire.logout");
const pendingRequests = new Set();
let onChange = () => {};

const readLogin = (storage) => JSON.parse(storage.getItem(LOGIN_KEY));

function clearLogins() {
  for (const storage of [sessionStorage, localStorage]) {
    const logoutKey = readLogin(storage)?.logoutKey;
    storage.removeItem(LOGIN_KEY);
    if (logoutKey) localStorage.setItem(REVOCATION_PREFIX + logoutKey, "");
  }
  sendRevocations();
}

function sendRevocations() {
  for (const entry of Object.keys(localStorage)) {
    if (!entry.startsWith(REVOCATION_PREFIX) || pendingRequests.has(entry)) continue;
    pendingRequests.add(entry);
    const headers = { Authorization: `Bearer ${entry.slice(REVOCATION_PREFIX.length)}` };
    // `keepalive` lets the request outlive the tab. A 401 means that the token is already invalid.
    fetch("logout", { method: "POST", headers, keepalive: true, signal: AbortSignal.timeout(REVOCATION_TIMEOUT_MS) })
      .then((response) => [204, 401].includes(response.status) && localStorage.removeItem(entry), () => {})
      .finally(() => pendingRequests.delete(entry));
  }
}

export const session = {
  get token() {
    return (readLogin(sessionStorage) ?? readLogin(localStorage))?.token;
  },
  /** `login` has a `token`, and if it came from a link also `logoutKey` and `expiresAtMs`. Revokes the one it replaces. */
  start(login, isPersistent) {
    clearLogins();
    (isPersistent ? localStorage : sessionStorage).setItem(LOGIN_KEY, JSON.stringify(login));
    onChange();
  },
  /** Never waits for the sink. */
  end() {
    clearLogins();
    onChange();
  },
  /** Also reaches tabs that hold a token in their own sessionStorage. */
  endInAllTabs() {
    session.end();
    logoutChannel.postMessage(null);
  },
  /** Calls `listener` whenever the login changes, in this tab or another, and starts the periodic checks. */
  subscribe(listener) {
    onChange = listener;
    addEventListener("storage", (event) => event.key === LOGIN_KEY && listener());
    // A page that is restored from the back/forward cache has missed those events.
    addEventListener("pageshow", (event) => event.persisted && listener());
    logoutChannel.onmessage = () => {
      sessionStorage.removeItem(LOGIN_KEY);
      listener();
    };
    const checkLogin = () => (readLogin(localStorage)?.expiresAtMs <= Date.now() ? session.end() : sendRevocations());
    setInterval(checkLogin, RETRY_INTERVAL_MS);
    sendRevocations();
  },
};
