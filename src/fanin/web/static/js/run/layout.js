// Where a graph's nodes go and how its edges run, left to right.

import { Graph, layout as dagre } from "../../vendor/dagre.esm.js";

// Dagre's time grows fast with the nodes and the layers that edges cross, and it makes a thin line of a very wide or deep graph.
const MOST_NODES = 300;
const MOST_CROSSED = 1500;
const WIDEST = 100;
const DEEPEST = 60;
const LONGEST_LINE = 6;
const BETWEEN_BANDS = 24;
const FRAME = 1.6;
const MOST_STRETCH = 2;

/** Gives `width`, `height`, `centres` by node id, and each edge's `routes`: the points between its two ends. */
export function layOut({ nodes, edges }, size) {
  const layers = layersOf(nodes, edges);
  const depth = new Map(layers.flatMap((layer, number) => layer.map((id) => [id, number])));
  const crossed = edges.reduce((sum, edge) => sum + depth.get(edge.to) - depth.get(edge.from), 0);
  const modest =
    nodes.length <= MOST_NODES &&
    crossed <= MOST_CROSSED &&
    layers.length <= DEEPEST &&
    layers.every(({ length }) => length <= WIDEST);
  // A long line of steps reads better wrapped, if it has no edge that would then pass behind a step.
  const isLine = crossed === edges.length && layers.length > LONGEST_LINE && nodes.length < 1.5 * layers.length;
  return modest && !isLine ? layered(nodes, edges, size) : packed(layers, edges, size);
}

function layered(nodes, edges, { width, height, gapX, gapY }) {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({
    rankdir: "LR",
    ranker: nodes.length > WIDEST ? "tight-tree" : "network-simplex",
    ranksep: gapX,
    nodesep: gapY,
    edgesep: nodes.length > WIDEST ? 1 : gapY,
  });
  // Dagre keeps nodes in plain objects, where a step named "constructor" would not be safe.
  const keys = new Map(nodes.map(({ id }, number) => [id, `n${number}`]));
  for (const key of keys.values()) graph.setNode(key, { width, height });
  const lines = edges.map((edge, number) => {
    const line = {};
    graph.setEdge(keys.get(edge.from), keys.get(edge.to), line, `e${number}`);
    return line;
  });
  dagre(graph);
  // A tall drawing is spread out to the shape of its frame, which makes room for the edges between its columns.
  const drawn = graph.graph();
  const stretch = Math.min(MOST_STRETCH, Math.max(1, (FRAME * drawn.height) / drawn.width));
  const spread = ({ x, y }) => ({ x: (x - width / 2) * stretch + width / 2, y });
  return {
    width: (drawn.width - width) * stretch + width,
    height: drawn.height,
    centres: new Map(nodes.map(({ id }) => [id, spread(graph.node(keys.get(id)))])),
    // Every other point lies in a column of nodes. The edge runs level through those, so it passes behind none.
    routes: lines.map(({ points }) =>
      points
        .slice(1, -1)
        .filter((_, index) => index % 2)
        .map(spread)
        .flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + (side * width) / 2, y }))),
    ),
  };
}

/** A wide layer wraps into several columns, and a long row of columns into several bands. */
function packed(layers, edges, { width, height, gapX, gapY }) {
  const [stepX, stepY] = [width + gapX, height + gapY];
  const tallest = Math.max(...layers.map(({ length }) => length));
  const rows = Math.min(tallest, Math.ceil(Math.sqrt((layers.flat().length * stepX) / stepY / FRAME)));
  const columns = layers.flatMap((layer) =>
    Array.from({ length: Math.ceil(layer.length / rows) }, (_, part) => layer.slice(part * rows, (part + 1) * rows)),
  );
  const bandHeight = rows * stepY + BETWEEN_BANDS;
  const bands = Math.max(1, Math.round(Math.sqrt((columns.length * stepX) / bandHeight / 2 / FRAME)));
  const perBand = Math.ceil(columns.length / bands);
  const centres = new Map();
  columns.forEach((column, number) => {
    const band = Math.floor(number / perBand);
    const top = band * bandHeight + ((rows - column.length) * stepY) / 2;
    const x = (number % perBand) * stepX + width / 2;
    column.forEach((id, row) => centres.set(id, { x, y: top + row * stepY + height / 2, band }));
  });
  // An edge to a later band runs back through the gap above that band.
  const routes = edges.map((edge) => {
    const [from, to] = [centres.get(edge.from), centres.get(edge.to)];
    const y = to.band * bandHeight - (BETWEEN_BANDS + gapY) / 2;
    return from.band === to.band
      ? []
      : [
          { x: from.x + width / 2, y },
          { x: to.x - width / 2, y },
        ];
  });
  const whole = Math.ceil(columns.length / perBand) * bandHeight - BETWEEN_BANDS - gapY;
  return { width: perBand * stepX - gapX, height: whole, centres, routes };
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
