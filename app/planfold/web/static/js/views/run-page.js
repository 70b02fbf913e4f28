// One run, live. All of it comes from the service, so a reload shows the same.

import { call, get, runPath } from "../api.js";
import { h, redraw } from "../dom.js";
import { gist } from "../format.js";
import { Task, button, iconButton, offlineView, problem } from "../parts/controls.js";
import { confirmDeletion } from "../parts/dialog.js";
import { valueView } from "../parts/value.js";
import { go, runLink } from "../route.js";
import { Run } from "../run/fold.js";
import { follow } from "../run/follow.js";
import { requestOf } from "../run/given.js";
import { Thread } from "../run/thread.js";
import { WriteWatch } from "../run/write-watch.js";
import { Activity } from "./activity.js";
import { answerView, stepAnchor } from "./answer.js";
import { Cancelling } from "./cancelling.js";
import { composeAgain } from "./composer.js";
import { dropSettledCards } from "./decisions.js";
import { RunFiles } from "./files.js";
import { nameOf } from "./history.js";
import { nodeView, stepView } from "./inspector.js";
import { saveAsRecipe } from "./recipe-dialogs.js";
import { RequestList } from "./request-list.js";
import { headerView } from "./run-header.js";
import { Stage } from "./stage.js";
import { Timeline } from "./timeline.js";
import { Writes } from "./writes.js";

const TICK_MS = { running: 200, waiting: 1000 };

export class RunPage {
  /** The path of the selected step, and the id of the selected node of a search. */
  step = null;
  node = null;
  /** What the run was given, which its events do not tell. */
  request = null;
  #stage = new Stage(this);
  #timeline = new Timeline();
  #activity = new Activity();
  #writes = new Writes();
  #files = new RunFiles();
  #task = new Task();
  #leaving = new AbortController();
  #history;
  #watch;
  #isLinked = true;
  #isRevealed = true;
  #failure = null;
  #wholes = new Map();
  #opener = null;
  #ticker;
  #cancelling;
  #requests = new RequestList();
  #thread = null;
  #cite = this.#citer();

  constructor(id, history) {
    this.run = new Run(id);
    this.#history = history;
    this.#watch = new WriteWatch(id, this.#leaving.signal);
    this.#cancelling = new Cancelling(this.run);
    history.refresh();
    const onLink = (isLinked) => {
      this.#isLinked = isLinked;
      if (isLinked) this.#cancelling.relinked();
      // The stream of events tells of an outage, and of a run that is gone.
      if (isLinked && !this.request) this.#meet().then(redraw, () => {});
      redraw();
    };
    const onEvents = (events) => this.#take(events);
    follow(id, { signal: this.#leaving.signal, onEvents, onLink }).catch((error) => {
      this.#failure = error;
      redraw();
    });
  }

  get title() {
    return `${this.run.requests.size ? "Needs you: " : ""}${gist(this.#name, 60)}`;
  }

  get #name() {
    const known = this.request ?? this.#history.find(this.run.id) ?? (this.run.seq && this.run);
    return known ? nameOf(known) : "A run";
  }

  close() {
    this.#leaving.abort();
  }

  async #meet() {
    this.request = await requestOf(this.run.id);
    if (!this.request.thread_id) return;
    this.#thread = new Thread(this.request.thread_id);
    await this.#thread.load();
    // Another function, so that the answer is drawn again with the thread's steps.
    this.#cite = this.#citer();
  }

  #citer() {
    return (path, source) =>
      (this.run.step(path).status === "completed" || this.#elsewhere(path)) &&
      this.#stepLink(path, source);
  }

  /** The other run of the thread that took a step, if this one did not. */
  #elsewhere(path) {
    return !this.run.steps.has(path) && this.#thread?.runOf(path);
  }

  #take(events) {
    for (const event of events) this.run.apply(event);
    this.#watch.take(events);
    this.#cancelling.relinked();
    dropSettledCards(this.run);
    if (this.run.ending || this.run.status === "waiting") this.#history.refresh();
    redraw();
  }

  select(path) {
    [this.step, this.node] = [path, null];
    this.#opener = document.activeElement;
    history.replaceState(null, "", runLink(this.run.id, path));
  }

  selectNode(id) {
    this.select(null);
    this.node = id;
  }

  /** Select a step and bring it into view, now or once the events have told of it. */
  open(path) {
    this.select(path);
    this.#isRevealed = false;
  }

  dismiss() {
    if (document.activeElement.closest(".inspector")) this.#opener?.focus();
    this.select(null);
  }

  #stepLink = (path, source) => {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.open(path);
    };
    const other = this.#elsewhere(path);
    return other
      ? stepAnchor(other.id, path, source)
      : stepAnchor(this.run.id, path, source, onclick);
  };

  /** The view of a value that its event may have cut. `pick` finds it in the service's run. */
  #wholeView = (name, value, isCut, pick) => {
    if (!isCut) return valueView(value);
    if (this.#wholes.has(name)) return valueView(this.#wholes.get(name));
    const load = async () => this.#wholes.set(name, pick(await get(runPath(this.run.id))));
    return [
      valueView(value),
      button("This is cut. Load the whole", () => this.#task.run(load), { look: "quiet" }),
    ];
  };

  view() {
    const { run } = this;
    if (this.#failure) {
      const home = h("a.button", { href: "#/" }, "Start a new run");
      return h(
        "div.page",
        h("h1", "This run cannot be shown"),
        problem(this.#failure),
        h("div.actions", home),
      );
    }
    clearTimeout(this.#ticker);
    if (run.status in TICK_MS) this.#ticker = setTimeout(redraw, TICK_MS[run.status]);
    const isKnown = this.step && (run.steps.has(this.step) || run.definition(this.step));
    if (isKnown && !this.#isRevealed) {
      this.#stage.reveal(this.step);
      this.#isRevealed = true;
    }
    const means = {
      stepLink: this.#stepLink,
      whole: this.#wholeView,
      onClose: () => this.dismiss(),
    };
    const details = isKnown
      ? stepView(run, this.step, means)
      : this.node && nodeView(run, this.node, means);
    const { writes } = this.#watch;
    const stage = this.#stage.view(this.#stepLink, writes);
    const { isTall, earlierVersion, showLatest } = this.#stage;
    const requests = [...run.requests.values()]
      .filter(({ kind }) => kind !== "preview")
      .map((request) => ({
        run,
        request,
        stepLink: this.#stepLink,
        version: run.plans.length,
        earlierVersion,
        showLatest,
      }));
    const given = this.#files.givenView(this.request?.files);
    return h(
      "div.run",
      headerView(run, this.#name, this.#actions(), this.request ?? {}, given),
      h(
        "div.notices",
        !this.#isLinked && offlineView(),
        this.#cancelling.notice(),
        this.#task.view(),
      ),
      h(
        "div.work",
        stage,
        this.#writes.view(writes, means, run.preview),
        run.seq > 0 && !isTall && this.#timeline.view(run, this.step, (path) => this.open(path)),
      ),
      h(
        "div.side",
        { class: details ? "inspecting" : "" },
        h(
          "div.outcome",
          this.#requests.view(requests),
          answerView(run, this.#cite, this.#wholeView),
          this.#files.madeView(run.id, run.artifacts),
        ),
        details || this.#activity.view(run, this.#stepLink),
      ),
    );
  }

  #actions() {
    const { id, goal, ending } = this.run;
    const cancel = this.#cancelling.button({ look: "cancel", symbol: "stop" });
    const again = () =>
      this.#task.run(async () => composeAgain(this.request ?? (await requestOf(id))));
    const remove = () =>
      confirmDeletion(
        "Delete this run?",
        "Its plan, results and events are removed for good.",
        async () => {
          await call("DELETE", runPath(id));
          this.#history.forget(id);
          go("#/");
        },
      );
    if (!ending) return cancel;
    const hasWorked = ["completed", "partial"].includes(this.run.state) && this.run.steps.size > 0;
    return [
      hasWorked &&
        button("Save as recipe", () => saveAsRecipe(this.run, ending.writes), { symbol: "recipe" }),
      goal && iconButton("again", "Use this goal again", again),
      iconButton("trash", "Delete the run", remove),
      cancel,
    ];
  }
}
