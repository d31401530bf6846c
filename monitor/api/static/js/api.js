// Requests to the daemon. Addresses are relative, so the page works behind a path prefix.

const TOKEN_KEY = "drift-monitor.token";
const TIMEOUT_MS = 30_000;

export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim());

export function signOut() {
  sessionStorage.removeItem(TOKEN_KEY);
  location.reload(); // which also drops all that the token has loaded
}

class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
    this.hadToken = sessionStorage.getItem(TOKEN_KEY) !== null;
    this.needsToken = status === 401;
    this.isUnanswered = [0, 502, 504].includes(status); // the last two come from a proxy
    this.isOurRequest = status === 404 || status === 422;
  }
}

/** A null in `query` is left out, and a list is repeated. */
export const get = (path, query, signal, timeout) => request(path, query, { signal, timeout });

export const post = (path, query, body, signal) =>
  request(path, query, { method: "POST", body: JSON.stringify(body), signal });

export const act = ({ stream, action, body = {} }, signal) =>
  post(`actions/${action}`, { stream }, body, signal);

async function request(path, query = {}, { signal, timeout = TIMEOUT_MS, ...options }) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => [name, each]),
  );
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(pairs)}`, {
    ...options,
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    signal: AbortSignal.any([AbortSignal.timeout(timeout), signal ?? []].flat()),
  }).catch(() => {
    throw new ApiError(0, "the daemon does not answer");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({})); // a proxy's error page is not JSON
  throw new ApiError(response.status, String(detail ?? `the server answered ${response.status}`));
}
