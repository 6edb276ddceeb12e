// A run's graph. It is laid out once, and after that only the steps that change are drawn again.

import { h, show, svg } from "../dom.js";
import { count, plural } from "../format.js";
import { card, empty } from "../parts.js";
import { shape, total } from "../status.js";
import { layOut } from "./layout.js";
import { caption } from "./steps.js";
import { Viewport } from "./viewport.js";

const MOST_STEPS = 3000;
const MOST_EDGES = 12_000;
const FEW = 30;
const ROOMY = { width: 168, height: 50, gapX: 70, gapY: 22, letters: 17 };
const COMPACT = { width: 230, height: 28, gapX: 150, gapY: 8, letters: 26 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class GraphView {
  element = h("div");
  #view;
  #graph;
  #size;
  #viewport = new Viewport();
  #nodes = new Map();
  #edges = [];
  #chosen;
  #asked;
  #path;

  constructor(view) {
    this.#view = view;
    this.#viewport.element.onkeydown = (event) => this.#move(event);
  }

  draw() {
    const { graph, steps, chosen, query, run, stepHref } = this.#view;
    if (this.#graph !== graph) this.#build(graph);
    for (const [name, node] of this.#nodes) {
      const step = steps.get(name);
      if (node.step !== step || (step.started_at && !step.finished_at)) this.#paint(node, step);
      if (node.query !== query) node.link.setAttribute("href", stepHref(name));
      Object.assign(node, { step, query });
    }
    if (this.#chosen !== chosen || this.#path !== run.critical_path) this.#mark(chosen, run.critical_path);
    if (this.#asked !== query.step && this.#nodes.has(query.step)) this.#viewport.reveal(this.#nodes.get(query.step).centre);
    this.#asked = query.step;
  }

  #build(graph) {
    const { nodes, edges } = (this.#graph = graph);
    const counts = h("span.muted.grow", `${plural(nodes.length, "step")}, ${plural(edges.length, "edge")}`);
    [this.#nodes, this.#edges, this.#path] = [new Map(), [], null];
    if (nodes.length > MOST_STEPS || edges.length > MOST_EDGES) {
      const limits = `${count(MOST_STEPS)} steps and ${count(MOST_EDGES)} edges`;
      this.element.replaceChildren(card("Graph", counts, empty(`Graphs are drawn up to ${limits}. The timeline has every step.`)));
      return;
    }
    const size = (this.#size = nodes.length > FEW ? COMPACT : ROOMY);
    const layout = layOut(graph, size);
    for (const { id, kind } of nodes) {
      const centre = layout.centres.get(id);
      const link = svg("a", { transform: `translate(${centre.x - size.width / 2} ${centre.y - size.height / 2})` });
      this.#nodes.set(id, { id, kind, centre, link });
    }
    this.#edges = edges.map((edge, number) => {
      const end = (id, side) => ({ x: layout.centres.get(id).x + (side * size.width) / 2, y: layout.centres.get(id).y });
      const points = [end(edge.from, 1), ...layout.routes[number], end(edge.to, -1)];
      return { ...edge, element: line(edge, points, size) };
    });
    this.#viewport.element.classList.toggle("crowded", edges.length > FEW);
    this.#viewport.world.replaceChildren(
      svg("g", this.#edges.map((edge) => edge.element)),
      svg("g", [...this.#nodes.values()].map((node) => node.link)),
    );
    this.element.replaceChildren(card("Graph", [counts, this.#viewport.controls], this.#viewport.element));
    this.#viewport.hold(layout);
  }

  #paint({ id, kind, link }, step) {
    const { width, height, letters } = this.#size;
    const roomy = this.#size === ROOMY;
    const items = !roomy && step.items ? ` ×${count(total(step.items))}` : "";
    link.setAttribute("class", `node ${step.status}`);
    show(
      link,
      svg("title", `${id}: ${caption(step)}`),
      kind === "map" && svg("rect.box", { width, height, rx: 8, x: 4, y: -4 }),
      svg("rect.box", { width, height, rx: 8 }),
      svg("g.mark", { transform: `translate(10 ${height / 2 - 8})` }, shape(step.status)),
      svg("text.name", { x: 34, y: roomy ? 21 : 18.5 }, shortened(id, letters - items.length), items),
      roomy && svg("text.caption", { x: 34, y: 38 }, caption(step)),
    );
  }

  #mark(chosen, path) {
    [this.#chosen, this.#path] = [chosen, path];
    const next = new Map(path.map((name, index) => [name, path[index + 1]]));
    for (const { from, to, element } of this.#edges) {
      element.classList.toggle("near", from === chosen || to === chosen);
      element.classList.toggle("critical", next.get(from) === to);
    }
    // The graph is one stop for Tab, however many steps it has.
    const stop = this.#nodes.get(chosen) ?? this.#nodes.values().next().value;
    for (const node of this.#nodes.values()) {
      node.link.tabIndex = node === stop ? 0 : -1;
      node.link.ariaCurrent = node.id === chosen ? "true" : null;
    }
  }

  #move(event) {
    const nodes = [...this.#nodes.values()];
    const here = nodes.find(({ link }) => link === event.target)?.centre;
    if (!here || !ARROWS[event.key] || event.altKey) return;
    event.preventDefault();
    const [right, down] = ARROWS[event.key];
    const distance = ({ centre }) => {
      const [x, y] = [centre.x - here.x, centre.y - here.y];
      const ahead = x * right + y * down;
      return ahead > 1 ? ahead + Math.abs(right ? y / 100 : x * 100) : Infinity;
    };
    const nearest = nodes.reduce((best, node) => (distance(node) < distance(best) ? node : best));
    if (distance(nearest) === Infinity) return;
    nearest.link.focus({ preventScroll: true });
    this.#viewport.reveal(nearest.centre);
  }
}

function line({ from, to, label, optional }, points, { gapX }) {
  const curves = points.slice(1).map(({ x, y }, index) => {
    const before = points[index];
    const pull = x > before.x ? (x - before.x) / 2 : gapX;
    return `C${before.x + pull} ${before.y} ${x - pull} ${y} ${x} ${y}`;
  });
  const [first, second] = points;
  const text = optional && label === "dependsOn" ? "optional" : label;
  return svg(
    "g.edge",
    { class: text },
    svg("title", `${from} → ${to}: ${label}${optional ? ", optional" : ""}`),
    svg("path", { d: `M${first.x} ${first.y}${curves.join("")}` }),
    svg("path.head", { d: `M${points.at(-1).x} ${points.at(-1).y}l-7 -3.5v7z` }),
    svg("text", { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2 - 5 }, text),
  );
}

/** Generated names tend to differ at their ends, so the middle goes. */
function shortened(name, most) {
  const letters = [...name];
  const start = Math.floor(most / 4);
  return letters.length <= most ? name : [...letters.slice(0, start), "…", ...letters.slice(start + 1 - most)].join("");
}
