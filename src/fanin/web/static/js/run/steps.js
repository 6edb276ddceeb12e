// What the graph, the timeline and the inspector all say about a step, from its brief.

import { count, duration, plural, seconds } from "../format.js";
import { total } from "../status.js";

/** Its attempts as `{ from, to, status }` in seconds, with the waits between them. */
export function spansOf(step) {
  const spans = [];
  step.spans?.forEach(([from, to, failed], index, all) => {
    const latest = index === all.length - 1;
    const end = to ?? (latest ? step.finished_at : all[index + 1][0]);
    const ended = latest && (to ? to === step.finished_at : true);
    spans.push({ from: seconds(from), to: seconds(end), status: failed ? "failed" : ended ? step.status : "undone" });
    if (latest && to && step.status === "waiting") spans.push({ from: seconds(to), to: seconds(), status: "waiting" });
  });
  return spans;
}

/** From its first attempt to its end, or to now. */
export function timeTaken(step) {
  return step.started_at && duration(seconds(step.finished_at) - seconds(step.started_at));
}

/** "done · 1.2 s", or for a map "3 of 100 items · 1 failed". */
export function caption(step) {
  const { items, status, attempts } = step;
  if (!items) return [status, attempts > 1 ? `attempt ${attempts}` : timeTaken(step)].filter(Boolean).join(" · ");
  const all = plural(total(items), "item");
  if (items.failed) return `${count(items.failed)} of ${all} failed`;
  return status === "running" ? `${count(items.done ?? 0)} of ${all}` : `${status} · ${all}`;
}
