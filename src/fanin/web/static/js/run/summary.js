// The top of a run's page: what it is, what can be done to it, and why it failed or waits.

import { action, cancel, remedy, resume, signal } from "../actions.js";
import { h } from "../dom.js";
import { between, sentence, when } from "../format.js";
import { runLink, runsHref } from "../links.js";
import { facts } from "../parts.js";
import { HOLDUPS, badge, icon } from "../status.js";

export function summary(view) {
  const { run } = view;
  const about = facts([
    ["Workflow", h("a", { href: runsHref({ workflow: run.workflow }) }, run.workflow)],
    ["Started", when(run.created_at)],
    ["Duration", between(run.created_at, run.ended_at)],
    ["Worker", run.worker && h("span.id", run.worker)],
    ["Priority", run.priority],
    ["Event", run.event && h("code", run.event)],
    ["Parent", run.parent_id && runLink(run.parent_id)],
    ["Root", ![run.id, run.parent_id].includes(run.root_id) && runLink(run.root_id)],
  ]);
  const title = h("div.title", h("h1.id", run.id), badge(run.status));
  return [h("header.heading", h("div", title, about), h("div.buttons", buttons(view))), callout(view)];
}

function buttons({ run, graph, steps }) {
  if (run.status === "cancelled") return action("Resume", () => resume(run));
  if (run.status !== "running") return null;
  const early = graph.nodes.find(
    ({ id, kind }) => kind === "wait" && ["pending", "waiting"].includes(steps.get(id).status),
  );
  return [
    early && run.holdup.kind !== "signal" && action("Send signal", () => signal(run, early.id)),
    action("Cancel run", () => cancel(run)),
  ];
}

function callout({ run }) {
  const { holdup } = run;
  const told = holdup ?? run;
  if (!told.reason) return null;
  const [look, title] = holdup ? HOLDUPS[holdup.kind] : [run.status, `Run ${run.status}`];
  return h(
    "section.callout",
    { class: look, "aria-label": "Why" },
    icon(look),
    h("p", h("strong", title, holdup && ` · ${between(holdup.since)}`), h("span.clamp", sentence(told))),
    remedy(run, "primary"),
  );
}
