// A thread as a conversation. Its open run is followed live, and is decided in place.

import { call, now, threadPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { ago } from "../format.js";
import { Task, button, iconButton, offlineView, pill } from "../parts/controls.js";
import { confirmDeletion } from "../parts/dialog.js";
import { valueView } from "../parts/value.js";
import { go, runLink } from "../route.js";
import { stateOf } from "../run/endings.js";
import { Run } from "../run/fold.js";
import { follow } from "../run/follow.js";
import { Thread } from "../run/thread.js";
import { submitRun } from "../service.js";
import { answerView, stepAnchor } from "./answer.js";
import { Cancelling } from "./cancelling.js";
import { Composer } from "./composer.js";
import { dropSettledCards } from "./decisions.js";
import { RunFiles } from "./files.js";
import { nameOf } from "./history.js";
import { RequestList } from "./request-list.js";
import { tally } from "./writes.js";

const MOST_SHOWN = 30;
// By thread, so that a half-written message and its choices outlast a look at a run.
const composers = new Map();

export class ThreadPage {
  /** The fold of the open run. */
  run = null;
  #thread;
  #history;
  #cancelling;
  #requests = new RequestList();
  /** By run, the answers that were cut off while this page watched. */
  #cutOff = new Map();
  #files = new RunFiles();
  #loading = new Task();
  #leaving = new AbortController();
  #answers = new WeakMap();
  #isLoaded = false;
  #isStale = true;
  #isLinked = true;
  #isWhole = false;
  /** The newest of the thread's runs in the sidebar, which tells of turns that others add. */
  #listed;
  #shape;

  constructor(id, history) {
    [this.#thread, this.#history] = [new Thread(id), history];
    if (!composers.has(id)) composers.set(id, new Composer({ isMessage: true }));
    this.#reload();
    history.refresh();
  }

  get title() {
    return `${this.run?.requests.size ? "Needs you: " : ""}${this.#thread.id}`;
  }

  close() {
    this.#leaving.abort();
  }

  #reload = () => {
    this.#isStale = true;
    return this.#loading.run(async () => {
      while (this.#isStale) {
        this.#isStale = false;
        await this.#thread.load();
      }
      this.#isLoaded = true;
      const last = this.#thread.runs.at(-1);
      const composer = composers.get(this.#thread.id);
      if (composer) composer.inheritsFiles = last?.files.length > 0;
      if (!last || last.finished_at) this.run = null;
      else if (last.id !== this.run?.id) this.#follow(new Run(last.id));
    });
  };

  #follow(run) {
    [this.run, this.#cancelling] = [run, new Cancelling(run)];
    const onEvents = (events) => {
      for (const event of events) run.apply(event);
      dropSettledCards(run);
      this.#cancelling.relinked();
      if (run.ending) this.#cutOff.set(run.id, run.cutOff);
      redraw();
    };
    const onLink = (isLinked) => {
      this.#isLinked = isLinked;
      if (isLinked) this.#cancelling.relinked();
      redraw();
    };
    const { signal } = this.#leaving;
    // A run that cannot be followed has been deleted, which the thread will show.
    follow(run.id, { signal, onEvents, onLink })
      .catch(() => {})
      .then(() => signal.aborted || Promise.all([this.#reload(), this.#history.refresh()]));
  }

  #send = async (request) => {
    try {
      await submitRun({ ...request, thread_id: this.#thread.id });
    } finally {
      // After a refusal too, which may be for a run that somebody else has open.
      await this.#reload();
      this.#history.refresh();
    }
  };

  #stepLink = (path, source) => {
    const run = this.run?.steps.has(path) ? this.run : this.#thread.runOf(path);
    return run ? stepAnchor(run.id, path, source) : h("code", path);
  };

  #cite = (path, source) =>
    (this.run?.steps.has(path) || this.#thread.runOf(path)) && this.#stepLink(path, source);

  view() {
    const { id, runs } = this.#thread;
    const listed = this.#history.newestOf(id)?.id;
    if (listed !== this.#listed && listed && !runs.some((run) => run.id === listed)) this.#reload();
    this.#listed = listed;
    const hidden = this.#isWhole ? 0 : Math.max(0, runs.length - MOST_SHOWN);
    const showAll = () => (this.#isWhole = true);
    const keptAgent = runs.at(-1)?.agent;
    const isHeld = Boolean(this.run && !this.run.ending);
    return h(
      "div.page.thread",
      { updated: (page) => this.#keepEndInView(page.parentNode) },
      h(
        "header.line",
        h("h1", id),
        runs.length > 0 && iconButton("trash", "Delete the thread", () => this.#remove()),
      ),
      this.#isLoaded && !runs.length && h("p.lead", "A new thread. Its first message makes it."),
      hidden > 0 && button(`Show ${hidden} earlier`, showAll, { look: "quiet" }),
      h(
        "ol.turns",
        { "aria-label": "Conversation" },
        runs.slice(hidden).map((run, at) => this.#turn(run, runs[hidden + at - 1])),
      ),
      !this.#isLinked && offlineView(),
      this.#cancelling?.notice(),
      this.#loading.error && [this.#loading.view(), button("Try again", this.#reload)],
      this.#isLoaded && composers.get(id).view({ start: this.#send, keptAgent, isHeld }),
    );
  }

  #turn(stored, previous) {
    const live = stored.id === this.run?.id && this.run;
    const asked = (request) => ({ run: live, request, stepLink: this.#stepLink });
    const { writes } = live ? (live.ending ?? { writes: [] }) : stored;
    const facts = [
      stored.agent,
      writes.length > 0 && `writes: ${tally(writes)}`,
      ago(stored.created_at, now()),
    ];
    return h(
      "li",
      { key: stored.id },
      h("p.said", nameOf(stored)),
      this.#files.givenView(stored.files.filter((id) => !previous?.files.includes(id))),
      live && this.#requests.view([...live.requests.values()].map(asked)),
      live ? answerView(live, this.#cite, asItIs) : this.#answerOf(stored),
      this.#files.madeView(stored.id, (live || stored).artifacts),
      h(
        "div.facts",
        pill(live?.seq ? live.state : stateOf(stored)),
        facts.filter(Boolean).join(" · "),
        h("a", { href: runLink(stored.id) }, "See the run"),
        live && this.#cancelling.button({ look: "quiet" }),
      ),
    );
  }

  #answerOf(stored) {
    if (!this.#answers.has(stored)) {
      const run = { ...stored, ending: stored, cutOff: this.#cutOff.get(stored.id) };
      this.#answers.set(stored, answerView(run, this.#cite, asItIs));
    }
    return this.#answers.get(stored);
  }

  /** Go to the end for each new turn, and stay there as it grows, unless one has scrolled up. */
  #keepEndInView(main) {
    const [turns, height] = [this.#thread.runs.length, main.scrollHeight];
    const wasAtEnd = main.scrollTop + main.clientHeight >= this.#shape?.height - 4;
    if (turns !== this.#shape?.turns || (wasAtEnd && height > this.#shape.height)) {
      main.scrollTop = height;
    }
    this.#shape = { turns, height };
  }

  #remove() {
    const { id, runs } = this.#thread;
    const consequence = "All its runs are removed for good. One that is open is cancelled.";
    confirmDeletion("Delete this thread?", consequence, async () => {
      await call("DELETE", threadPath(id));
      for (const run of runs) this.#history.forget(run.id);
      composers.delete(id);
      go("#/threads");
    });
  }
}

// The thread has each answer whole.
const asItIs = (_, value) => valueView(value);
