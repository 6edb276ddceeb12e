// A run's input and payload, and how any stored value is shown.

import { action } from "../actions.js";
import { Problem, request, runPath } from "../api.js";
import { h, show } from "../dom.js";
import { card } from "../parts.js";
import { Loader } from "./loader.js";

export const section = (title, ...body) => h("section.part", h("h3", title), body);
export const block = (text, style) => h("pre", { class: style, tabindex: 0 }, text);

/** The start of a value, and for a long one a way to get it all from `path`. */
export function valueSection(title, { text, truncated }, path) {
  const whole = truncated && action("Download all of it", () => download(path, `${title.toLowerCase()}.json`));
  return section(title, block([text, truncated && "…"]), whole);
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export class Values {
  element = h("div");

  constructor(view, signal) {
    this.view = view;
    this.loader = new Loader(signal, () => this.draw());
  }

  draw() {
    const { id, run } = this.view;
    const previews = this.loader.need(runPath(id, "/previews"), run);
    if (!previews || previews instanceof Problem) return;
    const { input_preview: input, payload_preview: payload } = previews;
    const adds = ![input.text, "{}"].includes(payload.text) || payload.truncated;
    const parts = [
      valueSection("Input", input, runPath(id, "/input")),
      adds && valueSection("Payload", payload, runPath(id, "/payload")),
    ];
    show(this.element, card("Run data", null, parts));
  }
}
