// Every step's attempts along the time of the run, filtered and paged.

import { h } from "../dom.js";
import { capital, count, duration, seconds } from "../format.js";
import { card, empty, pager, tabs } from "../parts.js";
import { icon, tally } from "../status.js";
import { spansOf, timeTaken } from "./steps.js";

const PAGE = 200;
const TICKS = 4;

export function timeline(view) {
  const { run, steps, query, href } = view;
  const critical = new Set(run.critical_path);
  const counts = {};
  for (const { status } of steps.values()) counts[status] = (counts[status] ?? 0) + 1;
  const tab = (only, label, number) => [
    [label, h("small", count(number))],
    href({ only, page: null }),
    only === query.only,
  ];
  const filters = tabs(
    "Steps shown",
    [
      tab(undefined, "All", steps.size),
      ...tally(counts).map(([status, number]) => tab(status, capital(status), number)),
      critical.size && tab("critical", [h("span.diamond", "◆"), "Critical path"], critical.size),
    ].filter(Boolean),
  );

  const wanted = (name, step) =>
    !query.only || (query.only === "critical" ? critical.has(name) : step.status === query.only);
  const shown = [...steps].filter(([name, step]) => wanted(name, step));
  const pages = Math.ceil(shown.length / PAGE);
  const page = Math.max(1, Math.min(pages, Number.parseInt(query.page) || 1));
  const start = seconds(run.created_at);
  const scale = { start, length: Math.max(0.001, seconds(run.ended_at) - start) };
  const onPage = shown.slice((page - 1) * PAGE, page * PAGE);
  const rows = onPage.map(([name, step]) => row(view, name, step, scale, critical));
  const letters = Math.max(...onPage.map(([name]) => name.length));
  return card(
    "Timeline",
    filters,
    rows.length ? h("div.timeline", { vars: { letters } }, axis(scale), rows) : empty("No step matches."),
    pager(
      `Page ${count(page)} of ${count(pages)}`,
      ["Previous", page > 1 && href({ page: page - 1 })],
      ["Next", page < pages && href({ page: page + 1 })],
    ),
  );
}

function axis({ length }) {
  const ticks = Array.from({ length: TICKS }, (_, index) => h("span", duration((length * (index + 1)) / TICKS)));
  return h("div.row.axis", { "aria-hidden": "true" }, h("span", "Step"), h("span.ticks", ticks), h("span.end", "Took"));
}

function row({ chosen, stepHref }, name, step, scale, critical) {
  const onPath = critical.has(name);
  const attempts = spansOf(step).map((span) => bar(span, scale, span.status));
  const undo = step.undo && spansOf(step.undo).map((span) => bar({ ...span, status: "undone" }, scale, "undo"));
  return h(
    "a.row",
    { href: stepHref(name), class: onPath && "critical", "aria-current": name === chosen && "true" },
    h(
      "span.label",
      { title: name },
      icon(step.status),
      h("span.name", h("bdi", name)),
      h("span.unseen", ` ${step.status}`),
      step.attempts > 1 && h("small", { title: "Attempts" }, `×${step.attempts}`),
      onPath && h("span.diamond", { role: "img", "aria-label": "on the critical path" }, "◆"),
    ),
    h("span.track", attempts, undo, !attempts.length && h("small", step.reason ?? step.status)),
    h("span.end", timeTaken(step)),
  );
}

function bar({ from, to, status }, { start, length }, word) {
  const share = (part) => `${Math.max(0, Math.min(100, (100 * part) / length)).toFixed(2)}%`;
  const vars = { from: share(from - start), width: share(to - from) };
  return h("span.bar", { class: status, title: `${word}, ${duration(to - from)}`, vars });
}
