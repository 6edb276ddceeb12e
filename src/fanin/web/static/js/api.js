// Requests to the JSON API. Addresses are relative, so the dashboard works under any path.

const TOKEN = `fanin token ${location.pathname}`;

/** Announces `answer` with the Problem of each request that failed, and with null for one that went well. */
export const connection = new EventTarget();

export class Problem extends Error {
  constructor(status, { error, code, field }) {
    super(error);
    Object.assign(this, { status, code, field });
  }

  /** Whether asking again may help. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

export const hasToken = () => TOKEN in sessionStorage;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

export function queryOf(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0));
  return query.size ? `?${query}` : "";
}

/** Ids and names go in the query, since browsers resolve `..` in a path and proxies undo `%2F`. */
export const runPath = (id, tail = "", query = {}) => `runs/-${tail}${queryOf({ id, ...query })}`;
export const stepPath = (id, step, tail = "", query = {}) => runPath(id, `/steps/-${tail}`, { step, ...query });

export const get = async (path, signal) => (await request(path, { signal })).json();

/** `typed` holds JSON as the user wrote it, which is sent as it is: parsing would round large numbers. */
export async function post(path, values = {}, typed = {}) {
  const members = [
    ...Object.entries(values).map(([name, value]) => `"${name}":${JSON.stringify(value ?? null)}`),
    ...Object.entries(typed).map(([name, text]) => `"${name}":${checked(name, text.trim() || "null")}`),
  ];
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: `{${members.join(",")}}` })).json();
}

export async function request(path, { headers = {}, ...options } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const response = await fetch(`api/${path}`, { headers, redirect: "manual", ...options }).catch((error) => {
    throw options.signal?.aborted
      ? error
      : announce(new Problem(0, { error: "The dashboard's server does not answer." }));
  });
  if (response.type === "opaqueredirect") {
    throw announce(new Problem(401, { error: "You are no longer signed in. Reload the page." }));
  }
  if (!response.ok) {
    // A proxy in between has error pages of its own.
    const body = await response.json().catch(() => ({}));
    throw announce(new Problem(response.status, { error: `The server answered ${response.status}.`, ...body }));
  }
  announce(null);
  return response;
}

export function announce(problem) {
  connection.dispatchEvent(new CustomEvent("answer", { detail: problem }));
  return problem;
}

function checked(field, text) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Problem(400, { error: `${field}: this is not JSON. ${error.message}`, field });
  }
  return text;
}
