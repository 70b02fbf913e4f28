// A run's events, without gap or repeat. EventSource cannot send a key, so this reads with fetch.

import { runPath, send } from "../api.js";
import { parse } from "../json.js";

// The service pings, so a longer silence is a connection that died without a word.
const SILENCE_MS = 45_000;
const LONGEST_PAUSE_MS = 5000;

/**
 * Call `onEvents` with each batch until the run has finished or `signal` aborts, and `onLink`
 * with whether there is a connection. Throws a `Problem` that trying again would not mend.
 */
export async function follow(runId, { signal, onEvents, onLink }) {
  let last = { seq: 0 };
  for (let failures = 0; !signal.aborted; failures += 1) {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    signal.addEventListener("abort", hangUp);
    let watchdog = setTimeout(hangUp, SILENCE_MS);
    const headers = { "Last-Event-ID": last.seq };
    try {
      const path = `${runPath(runId)}/events`;
      const response = await send("GET", path, { headers, signal: connection.signal });
      onLink(true);
      for await (const events of batches(response)) {
        clearTimeout(watchdog);
        watchdog = setTimeout(hangUp, SILENCE_MS);
        failures = 0;
        last = events.at(-1) ?? last;
        if (events.length) onEvents(events);
        if (last.type === "run.finished") return;
      }
    } catch (error) {
      const isPassing = [0, 408, 429].includes(error.status) || error.status >= 500;
      if (!isPassing) throw error;
    } finally {
      clearTimeout(watchdog);
      signal.removeEventListener("abort", hangUp);
    }
    onLink(false);
    await new Promise((wake) => setTimeout(wake, Math.min(250 * 2 ** failures, LONGEST_PAUSE_MS)));
  }
}

/** The whole events in each piece of a response. It ends quietly where the response is cut. */
async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const frames = (unread + value).split("\n\n");
    unread = frames.pop();
    const lines = frames.flatMap((frame) => frame.split("\n"));
    yield lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice(5)));
  }
}
