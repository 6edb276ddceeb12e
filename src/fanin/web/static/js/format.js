// Times, durations and counts in words.

import { h } from "./dom.js";

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const UNITS = Object.entries({ d: 86_400, h: 3600, min: 60, s: 1 });

export const count = NUMBER.format;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const clock = (iso) => CLOCK.format(new Date(iso));

/** Seconds since the epoch, which is now if there is no `iso`. */
export const seconds = (iso) => (iso ? Date.parse(iso) : Date.now()) / 1000;
export const between = (from, to) => duration(seconds(to) - seconds(from));

export function duration(total) {
  if (total < 0.001) return "<1 ms";
  if (total < 0.9995) return `${Math.round(total * 1000)} ms`;
  if (total < 59.5) return `${total < 9.95 ? total.toFixed(1) : Math.round(total)} s`;
  const whole = Math.round(total);
  const pair = (size, unit, part, partUnit) => {
    const rest = Math.floor((whole % size) / part);
    return `${count(Math.floor(whole / size))} ${unit}${rest ? ` ${rest} ${partUnit}` : ""}`;
  };
  if (whole < 3600) return pair(60, "min", 1, "s");
  return whole < 86_400 ? pair(3600, "h", 60, "min") : pair(86_400, "d", 3600, "h");
}

/** "3 min ago" or "in 2 h", with the exact time on hover. */
export function when(iso) {
  const ahead = seconds(iso) - seconds();
  const [unit, size] = UNITS.find(([, size]) => Math.abs(ahead) >= 1.5 * size) ?? UNITS.at(-1);
  const span = `${count(Math.round(Math.abs(ahead) / size))} ${unit}`;
  const text = Math.abs(ahead) < 1 ? "just now" : ahead > 0 ? `in ${span}` : `${span} ago`;
  return h("time", { datetime: iso, title: MOMENT.format(new Date(iso)) }, text);
}

/** A reason gives its wait's end in UTC. The time from now goes beside it, since that needs no arithmetic. */
export function sentence({ reason, wait }) {
  const text = capital(reason);
  if (!wait?.until) return text;
  const due = `${wait.until.slice(0, 19).replace("T", " ")} UTC`;
  const end = text.includes(due) ? text.indexOf(due) + due.length : text.length;
  return [text.slice(0, end), " ", h("span.unbroken", "(", when(wait.until), ")"), text.slice(end)];
}
