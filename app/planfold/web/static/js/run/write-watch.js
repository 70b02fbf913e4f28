// A run's writes, kept up to date. Events do not say what came of a write until the last one, so
// before that the run is fetched: only after news of a write, and less often the longer that takes.

import { get, runPath } from "../api.js";
import { redraw } from "../dom.js";
import { toolNamed } from "../service.js";

// The first wait lets the stored events arrive, which may well reach the end.
const FIRST_WAIT_MS = 150;
const LEAST_PAUSE_MS = 1000;
const PAUSE_PER_FETCH = 10;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
// The service does not list every tool, such as that of a run's memory.
const mayWrite = (tool) => (toolNamed(tool)?.effect ?? "write") === "write";

export class WriteWatch {
  writes = [];
  #runId;
  #signal;
  /** The paths of the steps that may have written. */
  #writers = new Set();
  /** The `seq` of the latest news of a write, and the one up to which `writes` is true. */
  #news = 0;
  #known = 0;
  #isFetching = false;

  constructor(runId, signal) {
    [this.#runId, this.#signal] = [runId, signal];
  }

  take(events) {
    for (const { type, seq, step_id: path, tool, writes } of events) {
      if (tool && mayWrite(tool)) this.#writers.add(path);
      const isOfWriter = this.#writers.has(path) && !type.startsWith("model.");
      // Whoever is to decide sees the writes, even of a tool that the service now calls a read.
      if (isOfWriter || type === "run.waiting" || type.startsWith("preview.")) this.#news = seq;
      if (type === "run.finished") [this.writes, this.#known] = [writes ?? [], Infinity];
    }
    if (!this.#isFetching && this.#isBehind) this.#catchUp();
  }

  get #isBehind() {
    return this.#known < this.#news && !this.#signal.aborted;
  }

  async #catchUp() {
    this.#isFetching = true;
    await sleep(FIRST_WAIT_MS);
    while (this.#isBehind) {
      const began = performance.now();
      // The stream of events tells of an outage. This only tries again.
      const run = await get(runPath(this.#runId)).catch(() => null);
      if (run?.last_seq > this.#known) [this.writes, this.#known] = [run.writes, run.last_seq];
      redraw();
      await sleep(
        Math.max(LEAST_PAUSE_MS, run ? PAUSE_PER_FETCH * (performance.now() - began) : 0),
      );
    }
    this.#isFetching = false;
  }
}
