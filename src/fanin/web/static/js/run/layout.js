// Where a graph's nodes go and how its edges run, left to right.

import { Graph, layout as dagre } from "../../vendor/dagre.esm.js";

// Dagre's time grows fast with the layers that edges cross, and it makes a thin line of a very wide or deep graph.
const MOST_CROSSED = 2500;
const WIDEST = 100;
const DEEPEST = 60;

/** Gives `width`, `height`, `centres` by node id, and each edge's `routes`: the points between its two ends. */
export function layOut({ nodes, edges }, size) {
  const layers = layersOf(nodes, edges);
  const depth = new Map(layers.flatMap((layer, number) => layer.map((id) => [id, number])));
  const crossed = edges.reduce((sum, edge) => sum + depth.get(edge.to) - depth.get(edge.from), 0);
  const modest = crossed <= MOST_CROSSED && layers.length <= DEEPEST && layers.every(({ length }) => length <= WIDEST);
  return modest ? layered(nodes, edges, size) : packed(layers, edges, size);
}

function layered(nodes, edges, { width, height, gapX, gapY }) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", ranksep: gapX, nodesep: gapY, edgesep: gapY / 2 });
  // Dagre keeps nodes in plain objects, where a step named "constructor" would not be safe.
  const keys = new Map(nodes.map(({ id }, number) => [id, `n${number}`]));
  for (const key of keys.values()) graph.setNode(key, { width, height });
  const lines = edges.map((edge, number) => {
    const line = {};
    graph.setEdge(keys.get(edge.from), keys.get(edge.to), line, `e${number}`);
    return line;
  });
  dagre(graph);
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    centres: new Map(nodes.map(({ id }) => [id, graph.node(keys.get(id))])),
    // Every other point lies in a column of nodes. The edge runs level through those, so it passes behind none.
    routes: lines.map(({ points }) =>
      points
        .slice(1, -1)
        .filter((_, index) => index % 2)
        .flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + (side * width) / 2, y }))),
    ),
  };
}

/** A wide layer wraps into several columns, and a long row of columns into several bands. */
function packed(layers, edges, { width, height, gapX, gapY }) {
  const [stepX, stepY] = [width + gapX, height + gapY];
  const sideOf = (cells) => Math.ceil(Math.sqrt((cells * stepX) / stepY / 2));
  const tallest = Math.max(...layers.map(({ length }) => length));
  const rows = Math.min(tallest, sideOf(layers.flat().length));
  const columns = layers.flatMap((layer) =>
    Array.from({ length: Math.ceil(layer.length / rows) }, (_, part) => layer.slice(part * rows, (part + 1) * rows)),
  );
  const bands = Math.max(1, Math.floor(sideOf(columns.length * (rows + 1)) / (rows + 1)));
  const perBand = Math.ceil(columns.length / bands);
  const centres = new Map();
  columns.forEach((column, number) => {
    const top = Math.floor(number / perBand) * (rows + 1) + (rows - column.length) / 2;
    const x = (number % perBand) * stepX + width / 2;
    column.forEach((id, row) => centres.set(id, { x, y: (top + row) * stepY + height / 2 }));
  });
  const used = Math.ceil(columns.length / perBand);
  return { width: perBand * stepX - gapX, height: (used * (rows + 1) - 1) * stepY, centres, routes: edges.map(() => []) };
}

/** Each node is one layer past the last of those that lead to it. */
function layersOf(nodes, edges) {
  const leaving = Map.groupBy(edges, (edge) => edge.from);
  const unmet = new Map(nodes.map(({ id }) => [id, 0]));
  for (const { to } of edges) unmet.set(to, unmet.get(to) + 1);
  const layers = [];
  let layer = [...unmet.keys()].filter((id) => !unmet.get(id));
  while (layer.length) {
    layers.push(layer);
    const reached = layer.flatMap((id) => leaving.get(id) ?? []).map((edge) => edge.to);
    layer = reached.filter((id) => unmet.set(id, unmet.get(id) - 1).get(id) === 0);
  }
  return layers;
}
