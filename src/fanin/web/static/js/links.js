// The address of every view. It is all after the `#`, so the server needs no routes for pages.

import { queryOf } from "./api.js";
import { h } from "./dom.js";

export const runsHref = (query = {}) => `#/runs${queryOf(query)}`;
export const runHref = (id, query = {}) => `#/runs/${encodeURIComponent(id)}${queryOf(query)}`;
export const runLink = (id, query) => h("a.id", { href: runHref(id, query), title: id }, id);

/** The page (`overview`, `runs`, `run`, or undefined), the run's id, and the query. */
export function place() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const query = Object.fromEntries(new URLSearchParams(search));
  if (!path.startsWith("runs/") || path === "runs/") {
    return {
      page: new Map([
        ["", "overview"],
        ["runs", "runs"],
        ["runs/", "runs"],
      ]).get(path),
      query,
    };
  }
  const id = path.slice("runs/".length);
  try {
    return { page: "run", id: decodeURIComponent(id), query };
  } catch {
    return { page: "run", id, query }; // Typed by hand, with a bare `%`.
  }
}
