// The cells that describe one run in a list.

import { h } from "../dom.js";
import { sentence } from "../format.js";
import { runLink } from "../links.js";
import { HOLDUPS, badge } from "../status.js";

export const standing = (run) => (run.holdup ? badge(...HOLDUPS[run.holdup.kind]) : badge(run.status));

export const naming = (run) => h("div.naming", runLink(run.id), h("small", run.workflow));

export function why(run) {
  const told = run.holdup ?? run;
  return told.reason && h("span.clamp", { title: told.reason }, sentence(told));
}
