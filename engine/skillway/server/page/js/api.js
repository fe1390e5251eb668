// HTTP API client. The token is not a cookie, because cookies are sent to every port of a host.

const TOKEN_KEY = "skillway.token";

/** Dispatches the events `signed-out`, `online`, `offline` and `inbox-changed`. */
export const eventBus = new EventTarget();
export const emitEvent = (type) => eventBus.dispatchEvent(new Event(type));

export const hasToken = () => TOKEN_KEY in localStorage;
export const saveToken = (token) => localStorage.setItem(TOKEN_KEY, token);
export const clearToken = () => localStorage.removeItem(TOKEN_KEY);

export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** A template tag that percent-encodes its values. */
export const encodePath = (strings, ...values) =>
  String.raw(strings, ...values.map(encodeURIComponent));

export function appendQuery(url, query) {
  const params = Object.entries(query).filter(([, value]) => value || value === 0);
  return params.length ? `${url}?${new URLSearchParams(params)}` : url;
}

/** Parse `text`, preserving integers that a Number would round, such as account numbers. */
export function parseJson(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && /^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value,
  );
}

async function sendRequest(url, options = {}) {
  const headers = { authorization: `Bearer ${localStorage[TOKEN_KEY]}`, ...options.headers };
  let response;
  try {
    response = await fetch(`api/${url}`, { ...options, headers });
  } catch (error) {
    if (options.signal?.aborted) throw error;
    emitEvent("offline");
    throw new ApiError("UNAVAILABLE", "The server cannot be reached.");
  }
  emitEvent("online");
  if (response.ok) return response;
  if (response.status === 401) emitEvent("signed-out");
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error?.code ?? "UNAVAILABLE", error?.message ?? `HTTP ${response.status}`);
}

export async function getJson(url, signal) {
  return parseJson(await (await sendRequest(url, { signal })).text());
}

export async function postJson(url, body = {}) {
  const headers = { "content-type": "application/json" };
  const response = await sendRequest(url, { method: "POST", headers, body: JSON.stringify(body) });
  return parseJson(await response.text());
}

export async function getBlob(url) {
  return (await sendRequest(url)).blob();
}

/** Yield the server-sent events at `url`. EventSource cannot send an Authorization header. */
export async function* streamEvents(url, signal) {
  const response = await sendRequest(url, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const messages = (buffer + chunk.value).split("\n\n");
    buffer = messages.pop();
    for (const message of messages) {
      const getField = (name) => message.match(new RegExp(`^${name}: (.*)$`, "m"))?.[1];
      if (getField("event")) yield { type: getField("event"), data: parseJson(getField("data")) };
    }
  }
}

/** Call `callback` on an interval in a visible tab, until it returns false or `signal` aborts. */
export async function pollWhileVisible(callback, intervalSeconds, signal) {
  while (!signal.aborted) {
    try {
      if (!document.hidden && (await callback()) === false) return;
    } catch (error) {
      // The shell displays the offline state, and the next iteration retries.
      if (!(error instanceof ApiError || signal.aborted)) reportError(error);
    }
    await new Promise((resolve) => setTimeout(resolve, intervalSeconds * 1000));
  }
}
