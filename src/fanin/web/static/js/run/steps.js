// What the graph, the timeline and the inspector all say about a step, from its brief.

import { count, duration, plural, seconds } from "../format.js";
import { total } from "../status.js";

/** Its attempts as `{ from, to, status }` in seconds, with the waits between them. */
export function spansOf(step) {
  const spans = [];
  step.spans?.forEach(([from, to, failed], index, all) => {
    const latest = index === all.length - 1;
    const end = to ?? (latest ? step.finished_at : all[index + 1][0]);
    // An earlier attempt that did not fail was cut short, or its result was given up for a rerun.
    const status = failed ? "failed" : latest && (!to || to === step.finished_at) ? step.status : "superseded";
    spans.push({ from: seconds(from), to: seconds(end), status });
    if (latest && to && step.status === "waiting") spans.push({ from: seconds(to), to: seconds(), status: "waiting" });
  });
  return spans;
}

/** From its first attempt to its end, or to now. */
export function timeTaken(step) {
  return step.started_at && duration(seconds(step.finished_at) - seconds(step.started_at));
}

/** "done · 1.2 s", or for a map "3 of 100". */
export function caption(step) {
  const { items, status, attempts } = step;
  if (!items) return [status, attempts > 1 ? `attempt ${attempts}` : timeTaken(step)].filter(Boolean).join(" · ");
  const all = total(items);
  if (items.failed) return `${count(items.failed)} of ${count(all)} failed`;
  return status === "running" ? `${count(items.done ?? 0)} of ${count(all)}` : `${status} · ${plural(all, "item")}`;
}
