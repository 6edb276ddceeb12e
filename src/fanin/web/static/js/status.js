// Each status has a shape and a word as well as a colour.

import { h, svg } from "./dom.js";
import { capital } from "./format.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const TICK = "M3 8.5l3.25 3.25L13 4.75";
const SHAPES = {
  pending: RING,
  running: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  waiting: `${RING}M8 4.75V8l2.25 1.5`,
  done: TICK,
  completed: TICK,
  failed: "M4 4l8 8M12 4l-8 8",
  blocked: `${RING}M3.75 3.75l8.5 8.5`,
  skipped: "M3.5 4l4 4l-4 4M8.5 4l4 4l-4 4",
  cancelled: "M3.75 3.75h8.5v8.5h-8.5z",
  undone: "M5.5 2.5l-3 3l3 3M2.5 5.5h7a3.75 3.75 0 0 1 0 7.5H6",
  alarm: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
};

export const RUN_STATUSES = ["running", "failed", "completed", "cancelled"];
export const STEP_STATUSES = "failed running waiting pending blocked cancelled undone skipped done".split(" ");

/** For each kind of hold-up, most urgent first: the status that it looks like, and its name. */
export const HOLDUPS = {
  worker: ["alarm", "No worker"],
  retry: ["waiting", "Retrying"],
  slow: ["alarm", "Slow"],
  signal: ["waiting", "Needs a signal"],
  slot: ["pending", "Queued"],
  running: ["running", "Running"],
  timer: ["pending", "Sleeping"],
};

export const shape = (status) => svg("path.shape", { d: SHAPES[status] });
export const icon = (status) =>
  svg("svg.icon", { class: status, viewBox: "0 0 16 16", "aria-hidden": "true" }, shape(status));
export const badge = (status, word = capital(status)) => h("span.badge", { class: status }, icon(status), word);

/** `[status, count]` pairs, the statuses that matter most first. */
export const tally = (counts) =>
  STEP_STATUSES.filter((status) => counts[status]).map((status) => [status, counts[status]]);
export const total = (counts) => Object.values(counts).reduce((sum, number) => sum + number, 0);
