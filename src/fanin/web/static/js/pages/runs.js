// Runs, newest first, filtered and paged.

import { action, remedy, start } from "../actions.js";
import { get, queryOf } from "../api.js";
import { h, show } from "../dom.js";
import { between, capital, count, when } from "../format.js";
import { runsHref } from "../links.js";
import { empty, pager, table, tabs } from "../parts.js";
import { RUN_STATUSES, total } from "../status.js";
import { repeat } from "../updates.js";
import { naming, standing, why } from "./rows.js";

const PAGE = 50;
const HEADINGS = [
  ["State", "tight"],
  "Run",
  ["Why", "wide"],
  ["Started", "number"],
  ["Duration", "number"],
  ["Action", "tight end"],
];

export function runs({ main, query: { workflow, status, cursor }, signal, refused }) {
  const list = (explain) => get(`runs${queryOf({ workflow, status, cursor, limit: PAGE, explain })}`, signal);
  let drawn = false;

  function draw(workflows, page) {
    const rows = page.items.map((run) => [
      standing(run),
      naming(run),
      why(run),
      when(run.created_at),
      between(run.created_at, run.ended_at),
      remedy(run),
    ]);
    const newest = ["Newest", cursor && runsHref({ workflow, status })];
    const older = ["Older", page.cursor && runsHref({ workflow, status, cursor: page.cursor })];
    show(
      main,
      h(
        "header.heading",
        h("h1", "Runs"),
        action("Start a run", () => start(workflow), "primary"),
      ),
      h(
        "section.card",
        h("header", statusTabs(workflows, workflow, status), workflowChoice(workflows, workflow, status)),
        rows.length
          ? table(HEADINGS, rows)
          : empty(workflow || status ? "No run matches." : "No run has been started."),
        pager("", newest, older),
      ),
    );
    if (!drawn) main.querySelector("select").value = workflow ?? "";
  }

  // Explaining reads each running run, which may be large, so the first drawing goes without.
  async function load() {
    const { items } = await get("workflows", signal);
    if (!drawn) draw(items, await list(false));
    drawn = true;
    draw(items, await list(true));
  }
  repeat(signal, load, refused);
}

function statusTabs(workflows, workflow, chosen) {
  const counts = workflows.filter(({ name }) => !workflow || name === workflow).map((info) => info.counts);
  const tab = (status) => {
    const number = total(counts.map((each) => (status ? each[status] : total(each))));
    return [[capital(status ?? "all"), h("small", count(number))], runsHref({ workflow, status }), status === chosen];
  };
  return tabs("Status", [undefined, ...RUN_STATUSES].map(tab));
}

function workflowChoice(workflows, chosen, status) {
  const names = new Set([...workflows.map(({ name }) => name), chosen || []].flat());
  const onchange = (event) => (location.hash = runsHref({ workflow: event.target.value, status }));
  const options = [...names].map((name) => h("option", { value: name }, name));
  return h("select", { "aria-label": "Workflow", onchange }, h("option", { value: "" }, "All workflows"), options);
}
