// Times, durations and counts in words.

import { h } from "./dom.js";

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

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
  const span = duration(Math.round(Math.abs(ahead))).split(" ", 2).join(" ").replace(".0", "");
  const text = Math.abs(ahead) < 1 ? "just now" : ahead > 0 ? `in ${span}` : `${span} ago`;
  return h("time", { datetime: iso, title: MOMENT.format(new Date(iso)) }, text);
}

/** The engine's sentences hold times in UTC. These become times from now, which need no arithmetic. */
export function sentence(text) {
  const parts = capital(text).split(/(?:at|until) (\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| UTC|\+00:00))/);
  return parts.map((part, index) => {
    if (index % 2 === 0) return part;
    return ["(due ", when(part.replace(" UTC", "Z").replace(" ", "T")), ")"];
  });
}
