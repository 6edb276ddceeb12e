// All about the chosen step, or one item of it.

import { action, resume, signal } from "../actions.js";
import { Problem, stepPath } from "../api.js";
import { h, show } from "../dom.js";
import { between, capital, clock, count, sentence, when } from "../format.js";
import { runLink } from "../links.js";
import { empty, facts } from "../parts.js";
import { badge, icon } from "../status.js";
import { itemList, itemsPath } from "./items.js";
import { Loader } from "./loader.js";
import { timeTaken } from "./steps.js";
import { block, download, section, valueSection } from "./values.js";

export class Inspector {
  element = h("section.card.inspector", { "aria-label": "Step" });

  constructor(view, signal) {
    this.view = view;
    this.detail = new Loader(signal, () => this.draw());
    this.items = new Loader(signal, () => this.draw());
  }

  draw() {
    const { id, chosen, steps, query } = this.view;
    if (!chosen) return show(this.element, empty("Choose a step to see its result, errors and logs."));
    const brief = steps.get(chosen);
    const step = this.detail.need(stepPath(id, chosen, "", { item: query.item }), brief);
    const items = brief?.items && !query.item && this.items.need(itemsPath(this.view), brief);
    // What is on show stays until the next has come, so that the page does not jump.
    this.element.ariaBusy = String(!step);
    if (step instanceof Problem) show(this.element, empty(step.message));
    else if (step) show(this.element, description(this.view, step, items && itemList(this.view, brief.items, items)));
  }
}

function description(view, step, items) {
  const { id, chosen, query } = view;
  const resultPath = stepPath(id, chosen, "/result", { item: query.item });
  return [
    h("header", h("h2.id", step.name), badge(step.status)),
    h(
      "div.part",
      step.reason && h("p.reason", sentence(step)),
      facts([
        ["Started", step.started_at && when(step.started_at)],
        ["Duration", timeTaken(step)],
        ["Attempts", ["step", "item"].includes(step.kind) && step.attempts],
        ["Crashes", step.crashes],
        ["Kind", step.kind !== "step" && capital(step.kind)],
      ]),
      h("div.buttons", buttons(view, step, resultPath)),
    ),
    step.error && !step.undo?.error && failure("Error", step.error),
    step.result_preview && valueSection("Result", step.result_preview, resultPath),
    items,
    step.children && children(step),
    step.logs && section("Logs", logs(step.logs)),
    step.history && section("Attempts", h("ol.list", step.history.map(attempt))),
    step.undo && undo(step.undo),
  ];
}

function buttons({ run, chosen, href }, { kind, status }, resultPath) {
  if (kind === "item") return h("a.button", { href: href({ item: null }) }, "Back to all items");
  const open = run.status === "running";
  return [
    open &&
      kind === "wait" &&
      ["pending", "waiting"].includes(status) &&
      action("Send signal", () => signal(run, chosen)),
    !open && action("Rerun from here", () => resume(run, chosen)),
    kind === "map" && status === "done" && action("Download the results", () => download(resultPath, "result.json")),
  ];
}

function failure(title, { type, message, traceback }) {
  return section(
    title,
    h("p.error", h("strong", type), message && `: ${message}`),
    traceback && block(traceback, "traceback"),
  );
}

function children({ children, child_count }) {
  const more = child_count - children.length;
  const links = h(
    "ul.list",
    children.map((child) => h("li", runLink(child))),
  );
  return section("Child runs", links, more > 0 && h("p.muted", `And ${count(more)} more, each under its item.`));
}

function logs(lines) {
  const line = ({ at, level, message }) => [
    h("time", clock(at)),
    " ",
    h("b", { "data-level": level }, level),
    ` ${message}\n`,
  ];
  return block(lines.map(line));
}

function attempt({ started_at, finished_at, error }) {
  return h(
    "li",
    h("span.muted", clock(started_at)),
    h("span.grow", { title: error?.message }, error && [icon("failed"), ` ${error.type}: ${error.message}`]),
    h("span.muted", finished_at && between(started_at, finished_at)),
  );
}

function undo(step) {
  return [
    section(
      "Undo",
      h("p", badge(step.status), step.reason && [" ", sentence(step)]),
      step.logs && logs(step.logs),
    ),
    step.error && failure("Error of the undo", step.error),
  ];
}
