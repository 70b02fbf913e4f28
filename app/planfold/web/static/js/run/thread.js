// A thread's runs, as the service last gave them, and which of them took a step.

import { get, threadPath } from "../api.js";

export class Thread {
  runs = [];
  #takers = new Map();

  constructor(id) {
    this.id = id;
  }

  async load() {
    // A thread is made by its first run.
    const isNew = (error) => (error.status === 404 ? { runs: [] } : Promise.reject(error));
    this.runs = (await get(threadPath(this.id)).catch(isNew)).runs;
    const taken = (run) => Object.keys(run.steps).map((path) => [path, run]);
    // A later run that reads a step again has its id too.
    this.#takers = new Map(this.runs.toReversed().flatMap(taken));
  }

  runOf(path) {
    return this.#takers.get(path);
  }
}
