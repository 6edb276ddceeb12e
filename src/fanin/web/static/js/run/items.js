// A map's items, a page at a time.

import { Problem, stepPath } from "../api.js";
import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { pager, tabs } from "../parts.js";
import { icon, tally, total } from "../status.js";
import { timeTaken } from "./steps.js";
import { section } from "./values.js";

const PAGE = 10;

/** Until the user chooses, a map with failures shows those. */
function selection({ query, steps, chosen }) {
  const status = query.items ?? (steps.get(chosen).items.failed ? "failed" : "all");
  return { status, offset: Math.max(0, Number.parseInt(query.offset) || 0) };
}

export function itemsPath(view) {
  const { status, offset } = selection(view);
  return stepPath(view.id, view.chosen, "/items", { status: status !== "all" && status, offset, limit: PAGE });
}

export function itemList(view, counts, page) {
  const { status, offset } = selection(view);
  const href = (changes) => view.href({ step: view.chosen, items: status, ...changes });
  const tab = ([items, number]) => [
    [capital(items), h("small", count(number))],
    href({ items, offset: null }),
    items === status,
  ];
  const filters = tabs("Items shown", [["all", total(counts)], ...tally(counts)].map(tab));
  if (page instanceof Problem) return section("Items", filters, h("p.muted", page.message));
  const row = (item) =>
    h(
      "li",
      icon(item.status),
      h("a.id", { href: href({ item: item.index }) }, `Item ${item.index}`),
      h("span.grow.muted", item.error ?? item.reason ?? item.status),
      h("span.muted", timeTaken(item)),
    );
  function onsubmit(event) {
    event.preventDefault();
    location.hash = href({ item: event.target.elements.index.valueAsNumber });
  }
  const index = { name: "index", type: "number", min: 0, max: total(counts) - 1, required: true };
  const finder = h(
    "form",
    { onsubmit },
    h("input", { ...index, placeholder: "Go to item", "aria-label": "Go to item" }),
  );
  return section(
    "Items",
    filters,
    h("ul.list", page.items.map(row)),
    pager(
      finder,
      ["Previous", offset > 0 && href({ offset: Math.max(0, offset - PAGE) || null })],
      ["Next", offset + PAGE < page.total && href({ offset: offset + PAGE })],
    ),
  );
}
