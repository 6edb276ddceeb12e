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
const ROOMY = { roomy: true, height: 50, gapX: 76, gapY: 26, fewestLetters: 13, mostLetters: 22 };
const COMPACT = { roomy: false, height: 28, gapX: 110, gapY: 8, fewestLetters: 8, mostLetters: 40 };
const TURN = 26;
const LABEL_HEIGHT = 12;
const LETTER = 7.3;
const ITEM_COUNT = "done 9,999 items".length;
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
    // The view stays still while steps come and go, and moves only for the user or for a failure.
    const asked = this.#nodes.get(query.step ?? run.failed_step);
    if (asked && asked !== this.#asked) this.#viewport.reveal(asked.centre);
    this.#asked = asked;
  }

  #build(graph) {
    const { nodes, edges } = (this.#graph = graph);
    const counts = h("span.muted.grow", `${plural(nodes.length, "step")}, ${plural(edges.length, "edge")}`);
    [this.#nodes, this.#edges, this.#path] = [new Map(), [], null];
    if (nodes.length > MOST_STEPS || edges.length > MOST_EDGES) {
      const limits = `${count(MOST_STEPS)} steps and ${count(MOST_EDGES)} edges`;
      this.element.replaceChildren(
        card("Graph", counts, empty(`Graphs are drawn up to ${limits}. The timeline has every step.`)),
      );
      return;
    }
    const size = (this.#size = sizeOf(nodes));
    const layout = layOut(graph, size);
    for (const { id, kind } of nodes) {
      const centre = layout.centres.get(id);
      const link = svg("a", { transform: `translate(${centre.x - size.width / 2} ${centre.y - size.height / 2})` });
      this.#nodes.set(id, { id, kind, centre, link });
    }
    const pairOf = ({ from, to }) => JSON.stringify([from, to]);
    const pairs = Map.groupBy(edges, pairOf);
    this.#edges = edges.map((edge, number) => {
      const end = (id, side) => ({
        x: layout.centres.get(id).x + (side * size.width) / 2,
        y: layout.centres.get(id).y,
      });
      const points = [end(edge.from, 1), ...layout.routes[number], end(edge.to, -1)];
      return { ...edge, element: line(edge, points, pairs.get(pairOf(edge)).indexOf(edge)) };
    });
    this.#viewport.element.classList.toggle("crowded", edges.length > FEW);
    this.#viewport.world.replaceChildren(
      svg(
        "g",
        this.#edges.map((edge) => edge.element),
      ),
      svg(
        "g",
        [...this.#nodes.values()].map((node) => node.link),
      ),
    );
    this.element.replaceChildren(card("Graph", [counts, this.#viewport.controls], this.#viewport.element));
    this.#viewport.hold(layout);
    // A few steps are better read a part at a time than seen from afar.
    if (size.roomy) this.#viewport.reveal(layout.centres.get(this.#view.chosen) ?? layout.centres.get(nodes[0].id));
  }

  #paint({ id, kind, link }, step) {
    const { width, height, letters, roomy } = this.#size;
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

/** All nodes have one size, which fits the longest name, up to a point. */
function sizeOf(nodes) {
  const { fewestLetters, mostLetters, ...size } = nodes.length > FEW ? COMPACT : ROOMY;
  const needs = nodes.map(({ id, kind }) => (kind === "map" ? Math.max(id.length, ITEM_COUNT) : id.length));
  const letters = Math.min(mostLetters, Math.max(fewestLetters, ...needs));
  return { ...size, letters, width: Math.round(letters * LETTER) + 44 };
}

/** Edges between the same two steps lie on each other, so the `place` of each among them moves its label. */
function line({ from, to, label, optional }, points, place) {
  const rise = place ? -1 - place * LABEL_HEIGHT : 5;
  const curves = points.slice(1).map(({ x, y }, index) => {
    const before = points[index];
    if (x === before.x) {
      // A turn: out of a band on the right, or into one on the left.
      const out = x + (index ? -TURN : TURN);
      return `C${out} ${before.y} ${out} ${y} ${x} ${y}`;
    }
    return `C${(before.x + x) / 2} ${before.y} ${(before.x + x) / 2} ${y} ${x} ${y}`;
  });
  const wraps = points[0].x === points[1].x;
  const [first, second] = points.slice(Number(wraps));
  const text = optional && label === "dependsOn" ? "optional" : label;
  return svg(
    "g.edge",
    { class: wraps ? `${text} wraps` : text },
    svg("title", `${from} → ${to}: ${label}${optional ? ", optional" : ""}`),
    svg("path", { d: `M${points[0].x} ${points[0].y}${curves.join("")}` }),
    svg("path.head", { d: `M${points.at(-1).x} ${points.at(-1).y}l-7 -3.5v7z` }),
    svg("text", { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2 - rise }, text),
  );
}

/** Generated names tend to differ at their ends, so the middle goes. */
function shortened(name, most) {
  const letters = [...name];
  const start = Math.floor(most / 4);
  return letters.length <= most ? name : [...letters.slice(0, start), "…", ...letters.slice(start + 1 - most)].join("");
}
