// One run, live: what it is doing, its graph and timeline, and the step that is chosen.

import { runPath } from "../api.js";
import { h, show } from "../dom.js";
import { runHref } from "../links.js";
import { GraphView } from "../run/graph.js";
import { Inspector } from "../run/inspector.js";
import { summary } from "../run/summary.js";
import { timeline } from "../run/timeline.js";
import { Values } from "../run/values.js";
import { follow } from "../updates.js";

export function run({ main, id, query, signal, refused }) {
  /** What every part draws from. `steps` maps each name to its brief, in the order written. */
  const view = {
    id,
    query,
    run: null,
    graph: null,
    steps: new Map(),
    chosen: undefined,
    href: (changes) => runHref(id, { ...view.query, ...changes }),
    stepHref: (step) => view.href({ step, item: null, items: null, offset: null }),
  };
  const [top, bars] = [h("div.stack"), h("div")];
  const [graph, inspector, values] = [new GraphView(view), new Inspector(view, signal), new Values(view, signal)];

  function draw() {
    if (!view.run) return;
    if (!top.isConnected) {
      const columns = [h("div.stack", graph.element, bars), h("div.stack.side", inspector.element, values.element)];
      main.replaceChildren(top, h("div.columns", columns));
    }
    // Until the user chooses, the step on show is the one that needs attention, or the last that did.
    view.chosen = view.query.step ?? view.run.failed_step ?? view.run.holdup?.step ?? view.chosen;
    drawWords();
    graph.draw();
    show(bars, timeline(view));
  }

  function drawWords() {
    show(top, summary(view));
    inspector.draw();
    values.draw();
  }

  function receive({ run = view.run, graph, steps }) {
    if (graph) {
      view.graph = graph;
      view.steps = new Map(graph.nodes.map((node) => [node.id, view.steps.get(node.id)]));
    }
    view.run = run;
    if (!view.steps.has(view.chosen)) view.chosen = undefined; // An upgrade took it away.
    for (const [name, step] of Object.entries(steps)) view.steps.set(name, step);
    draw();
  }

  follow(signal, runPath(id, "/live"), receive, refused);
  // Times are relative to now. Those in an ended run's graph and timeline no longer move.
  const ticking = setInterval(() => document.hidden || (view.run?.ended_at ? drawWords() : draw()), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));
  return (query) => {
    view.query = query;
    draw();
  };
}
