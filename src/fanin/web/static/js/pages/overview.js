// The store at a glance, with the runs that need a person on top.

import { action, cancel, publish, remedy, start } from "../actions.js";
import { get } from "../api.js";
import { h, show, svg } from "../dom.js";
import { count, duration, plural, when } from "../format.js";
import { runHref, runsHref } from "../links.js";
import { card, empty, none, table } from "../parts.js";
import { HOLDUPS, RUN_STATUSES, badge, icon } from "../status.js";
import { repeat } from "../updates.js";
import { naming, standing, why } from "./rows.js";

const MOST_HELD_UP = 8;
const MOST_FAILED = 5;

export function overview({ main, signal, refused }) {
  const parts = { heading: h("header.heading"), tiles: h("div.tiles"), attention: h("div"), rest: h("div.stack") };
  main.replaceChildren(...Object.values(parts));
  async function loadSummary() {
    const summary = await get("overview", signal);
    const where = h("p.muted", summary.store, summary.namespace !== "fanin" && ` · ${summary.namespace}`);
    show(parts.heading, h("div", h("h1", "Overview"), where), action("Start a run", start, "primary"));
    show(parts.tiles, tiles(summary));
    show(parts.rest, workflows(summary), workers(summary), h("div.pair", schedules(summary), events(summary)));
  }
  async function loadAttention() {
    let report;
    do {
      report = await get("attention", signal);
      show(parts.attention, attention(report));
    } while (report.searching && !document.hidden);
  }
  repeat(signal, loadSummary, refused);
  repeat(signal, loadAttention, refused);
}

function tiles({ workflows, workers, backlog }) {
  const sum = (status) => workflows.reduce((total, { counts }) => total + counts[status], 0);
  const tile = (tag, attributes, label, number) =>
    h(`${tag}.tile`, attributes, h("span", label), h("b", count(number)));
  const runs = (status, word) => tile("a", { href: runsHref({ status }) }, [icon(status), word], sum(status));
  const alive = workers.filter((worker) => worker.alive).length;
  return [
    runs("running", "Running"),
    runs("failed", "Failed"),
    runs("completed", "Completed"),
    tile("div", { title: "Runs that are ready and have no worker" }, "Backlog", backlog),
    tile("div", {}, [!alive && icon("alarm"), "Workers"], alive),
  ];
}

function attention({ running, failed, searching, checked, total }) {
  const heldUp = running.filter(({ holdup }) => !["running", "timer"].includes(holdup.kind)).slice(0, MOST_HELD_UP);
  const moving = running.filter(({ holdup }) => holdup.kind === "running").slice(0, MOST_HELD_UP - heldUp.length);
  const urgency = ({ holdup }) => Object.keys(HOLDUPS).indexOf(holdup.kind);
  heldUp.sort((one, other) => urgency(one) - urgency(other));
  const rows = [...heldUp, ...failed.slice(0, MOST_FAILED), ...moving].map((run) => [
    standing(run),
    naming(run),
    why(run),
    when(run.holdup?.since ?? run.ended_at),
    remedy(run) || action("Cancel", () => cancel(run)),
  ]);
  const headings = [["State", "tight"], "Run", ["Why", "wide"], ["Since", "tight"], ["Action", "tight end"]];
  const progress = `${searching ? `${count(checked)} of` : "all"} ${plural(total, "running run")} checked`;
  const aside = h("span.muted", "Held up, failed in the last day, or running longest", total > 1 && ` · ${progress}`);
  const calm = searching
    ? empty("None so far.")
    : empty(icon("done"), "No run is held up, and none has failed in the last day.");
  return card("Needs attention", aside, rows.length ? table(headings, rows) : calm);
}

function workflows({ workflows }) {
  const rows = workflows.map(({ name, counts, durations }) => [
    h("a.name", { href: runsHref({ workflow: name }) }, name),
    ...RUN_STATUSES.map((status) =>
      counts[status]
        ? h("a.count", { class: status, href: runsHref({ workflow: name, status }) }, count(counts[status]))
        : none(),
    ),
    durations ? duration(durations.median) : none(),
    durations ? duration(durations.p95) : none(),
    durations && sparkline(durations.recent),
    action("Start", () => start(name)),
  ]);
  const numbers = ["Running", "Failed", "Completed", "Cancelled", "Median", "p95"].map((text) => [text, "number"]);
  const headings = ["Workflow", ...numbers, ["Latest durations", "tight"], ["Action", "tight end"]];
  const hint = empty("No workflow is registered yet. Start a worker: ", h("code", "fanin worker FILE.py"));
  return card("Workflows", null, rows.length ? table(headings, rows) : hint);
}

function sparkline(recent) {
  const longest = Math.max(...recent);
  const bars = recent.map((value, index) => `M${index * 3 + 1} 20v-${1 + (19 * value) / (longest || 1)}`);
  const label = `${plural(recent.length, "completed run")}, of up to ${duration(longest)}`;
  return svg(
    "svg.sparkline",
    { viewBox: "0 0 150 20", role: "img" },
    svg("title", label),
    svg("path", { d: bars.join("") }),
  );
}

function workers({ workers }) {
  const rows = workers.map((worker) => [
    worker.alive ? badge("done", "Alive") : badge("alarm", `Silent for ${duration(worker.silent_for)}`),
    h("div.naming", h("span.id", worker.id), h("small", `${worker.host}, process ${worker.pid}`)),
    h("span.clamp", worker.workflows.join(", ")),
    worker.queues.join(", "),
    `${count(worker.slots - worker.idle)} of ${count(worker.slots)}`,
    worker.started_at && when(worker.started_at),
  ]);
  const headings = [
    ["State", "tight"],
    "Worker",
    "Workflows",
    "Queues",
    ["Busy slots", "number"],
    ["Started", "number"],
  ];
  return card("Workers", null, rows.length ? table(headings, rows) : empty("No worker is running, so no run moves."));
}

function schedules({ schedules }) {
  const rows = schedules.map(({ name, workflow, cron, tz, every, next_at, last_run }) => [
    h("div.naming", h("a.name", { href: runsHref({ workflow }) }, workflow), name !== workflow && h("small", name)),
    cron ? [h("code", cron), " ", h("small", tz)] : `every ${duration(every)}`,
    next_at ? when(next_at) : none(),
    last_run ? h("a", { href: runHref(last_run) }, "Open") : none(),
  ]);
  const headings = ["Workflow", "When", ["Next", "tight"], ["Last run", "number"]];
  return card("Schedules", null, rows.length ? table(headings, rows) : empty("No workflow has a schedule."));
}

function events({ subscriptions }) {
  const rows = subscriptions.map(({ event, workflow, filtered }) => [
    h("code", event),
    [h("a.name", { href: runsHref({ workflow }) }, workflow), filtered && h("small", " if its filter agrees")],
    action("Publish", () => publish(event)),
  ]);
  const headings = ["Event", "Starts", ["Action", "tight end"]];
  return card("Events", null, rows.length ? table(headings, rows) : empty("No workflow subscribes to an event."));
}
