// Pieces that several pages are made of.

import { h } from "./dom.js";

export const button = (label, onclick, style = "") => h("button", { type: "button", class: style, onclick }, label);
export const empty = (...text) => h("p.empty", text);
export const none = () => h("span.faint", "–");
export const card = (title, aside, ...body) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), body);

/** A heading is its text, or `[text, class]`, and the class goes to its column's cells too. */
export function table(headings, rows) {
  const columns = headings.map((heading) => [heading].flat());
  const cells = (row) => row.map((content, index) => h("td", { class: columns[index][1] }, content));
  return h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          columns.map(([text, style]) => h("th", { scope: "col", class: style }, text)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => h("tr", cells(row))),
      ),
    ),
  );
}

/** `[name, value]` pairs. Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => (value ? h("div", h("dt", name), h("dd", value)) : null)),
  );

/** Links that choose one of several filters. Each is `[content, href, isCurrent]`. */
export const tabs = (label, choices) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    choices.map(([content, href, current]) => h("a", { href, "aria-current": current && "true" }, content)),
  );

/** `back` and `on` are `[text, href]`, with no href at either end. */
export function pager(text, back, on) {
  const link = ([label, href]) => h("a.button", href ? { href } : { "aria-disabled": "true" }, label);
  return (back[1] || on[1]) && h("footer.pager", h("span.muted", text), link(back), link(on));
}

export const refusal = (title, message) =>
  h("section.card.notice", h("h1", title), h("p", message), h("a.button", { href: "#/runs" }, "See all runs"));
