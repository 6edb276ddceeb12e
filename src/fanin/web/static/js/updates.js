// Keeping a page current: by asking again, or by following a stream. Both rest while the tab is hidden.

import { Problem, announce, request } from "./api.js";

const PAUSE = 2000;
const SILENCE = 15_000;
const wakes = new EventTarget();

/** Have every page ask again now, as after an action. */
export const refresh = () => wakes.dispatchEvent(new Event("wake"));
document.addEventListener("visibilitychange", refresh);

/** Call `work` until `signal` aborts. A problem that will not pass goes to `refused`, and ends it. */
export async function repeat(signal, work, refused, pause = PAUSE) {
  while (!signal.aborted) {
    let failed = false;
    try {
      if (!document.hidden) await work();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) reportError(error);
      else if (!error.passing) return refused(error);
      failed = true;
    }
    await rest(failed || document.hidden ? PAUSE : pause);
  }
}

/** Pass each server-sent event at `path` to `receive`. EventSource cannot send a token, so this reads them itself. */
export function follow(signal, path, receive, refused) {
  let lastId = "";
  async function read() {
    const response = await request(path, { signal, headers: { "Last-Event-ID": lastId } });
    for await (const { id, event, data } of events(response.body)) {
      if (event === "problem") {
        throw announce(new Problem(data.code === "unknown_run" ? 404 : 503, data));
      }
      lastId = id;
      receive(data);
    }
  }
  return repeat(signal, read, refused, 200);
}

async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  const stop = () => reader.cancel().catch(() => {});
  let pending = "";
  try {
    // A browser has six connections to a server, so hidden tabs give theirs up.
    while (!document.hidden) {
      const watchdog = setTimeout(stop, SILENCE);
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      clearTimeout(watchdog);
      if (done) return;
      pending += value;
      if (!value.includes("\n")) continue;
      const blocks = pending.split("\n\n");
      pending = blocks.pop();
      for (const block of blocks) {
        const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
        if (fields.data) yield { ...fields, data: JSON.parse(fields.data) };
      }
    }
  } finally {
    stop();
  }
}

function rest(milliseconds) {
  return new Promise((resolve) => {
    wakes.addEventListener("wake", resolve, { signal: AbortSignal.timeout(milliseconds) });
    setTimeout(resolve, milliseconds);
  });
}
