// Everything that waits for a person, across runs, the oldest run first.

import { access } from "../access.js";
import { get, listRuns, now, runPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { ago, count, gist } from "../format.js";
import { runLink, threadLink } from "../route.js";
import { stepAnchor } from "./answer.js";
import { dropSettledCards } from "./decisions.js";
import { nameOf } from "./history.js";
import { RequestList } from "./request-list.js";

// One branch of a run may ask while the others go on.
const OPEN = ["queued", "running", "waiting"];
const PAUSE_MS = { least: 1500, most: 10_000 };

export class Inbox {
  #list = new RequestList();
  /** By id, each open run as it was last fetched. */
  #runs = new Map();
  #isLoaded = false;
  #error = null;
  #isClosed = false;

  constructor(history) {
    this.#watch(history);
  }

  get title() {
    return this.#open.length ? `Needs you: ${count(this.#open.length, "request")}` : "Waiting";
  }

  get #open() {
    return [...this.#runs.values()].flatMap((run) => run.open);
  }

  close() {
    this.#isClosed = true;
  }

  /** A large run that is at work is costly to fetch, so a slow round earns a longer pause. */
  async #watch(history) {
    while (!this.#isClosed) {
      const [began, before] = [performance.now(), this.#open.length];
      if (!access.isRefused) this.#error = await this.#load().catch((error) => error);
      if (this.#open.length !== before) history.refresh();
      redraw();
      const pause = Math.min(PAUSE_MS.most, PAUSE_MS.least + 4 * (performance.now() - began));
      await new Promise((wake) => setTimeout(wake, pause));
    }
  }

  async #load() {
    const pages = await Promise.all(OPEN.map((status) => listRuns({ status })));
    const listed = new Map(pages.flatMap(({ runs }) => runs.map((run) => [run.id, run])));
    // One that is not listed has ended, or else changed its status between two of the lists.
    for (const id of [...new Set([...this.#runs.keys(), ...listed.keys()])].sort()) {
      const [known, summary] = [this.#runs.get(id), listed.get(id)];
      if (known && known.seq === summary?.last_seq && known.status === summary.status) continue;
      const run = await get(runPath(id)).catch((e) =>
        e.status === 404 ? null : Promise.reject(e),
      );
      if (run && OPEN.includes(run.status)) this.#runs.set(id, withOpenRequests(run));
      else this.#runs.delete(id);
      dropSettledCards(this.#runs.get(id) ?? { id, seq: Infinity, requests: new Map() });
      redraw();
    }
    this.#isLoaded = true;
  }

  view() {
    const open = this.#open;
    const runs = new Set(open.map(({ run }) => run.id)).size;
    const lead = open.length
      ? `${count(open.length, "request")} in ${count(runs, "run")}.`
      : "What any of your runs asks of a person.";
    return h(
      "div.page.inbox",
      h("h1", "Waiting for you"),
      // One line whatever it says, so that the cards stay where they are.
      this.#error ? h("p.lead.warning", { role: "alert" }, this.#error.message) : h("p.lead", lead),
      this.#list.view(open) ?? (this.#isLoaded && h("p.panel.none", "Nothing waits for you.")),
    );
  }
}

function withOpenRequests(stored) {
  const { id, status, last_seq: seq, thread_id: thread, agent } = stored;
  const requests = new Map(stored.waiting_for.map((request) => [request.request_id, request]));
  const steps = new Map(
    Object.entries(stored.steps).map(([path, one]) => [path, { status: one.status }]),
  );
  // A write that this one may repeat can be an earlier run's.
  const stepLink = (path) => (steps.has(path) ? stepAnchor(id, path) : h("code", path));
  const run = { id, status, seq, requests, steps };
  const name = nameOf(stored);
  const origin = h(
    "p.facts.origin",
    h("a", { href: runLink(id) }, gist(name, 160)),
    thread && h("small", "in ", h("a", { href: threadLink(thread) }, gist(thread, 40))),
    h("small", agent && `${agent} · `, ago(stored.created_at, now())),
  );
  run.open = [...requests.values()].map((request) => ({ run, request, stepLink, origin, name }));
  return run;
}
