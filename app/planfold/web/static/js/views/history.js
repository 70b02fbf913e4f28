// Past runs, newest first, with filters.

import { access } from "../access.js";
import { listRuns, now } from "../api.js";
import { h, redraw } from "../dom.js";
import { ago, gist, words } from "../format.js";
import { bound, button, debounced, select } from "../parts/controls.js";
import { statusIcon } from "../parts/icons.js";
import { runLink } from "../route.js";
import { stateOf } from "../run/endings.js";
import { service } from "../service.js";

const STATUSES = ["waiting", "running", "queued", "completed", "partial", "failed", "cancelled"];
const PAGE = 50;
const MOST_COUNTED = 50;
const REFRESH_MS = 5000;

export function nameOf({ goal, metadata }) {
  const recipe = metadata?.recipe && `Recipe ${gist(metadata.recipe)}`;
  const schedule = metadata?.schedule && `Schedule ${gist(metadata.schedule)}`;
  return goal ?? (recipe || schedule || "A ready plan");
}

export class History {
  /** How many runs wait for a person, as short text, or null. */
  waiting = null;
  #filters = { search: "", status: "", strategy: "" };
  #size = PAGE;
  #runs = null;
  #next = null;
  #error = null;
  #turn = 0;
  #isLoading = false;
  #refilter = debounced(() => this.#resize(PAGE), 150);

  constructor() {
    const isWatched = () => this.#runs && !document.hidden && !access.isRefused;
    setInterval(() => isWatched() && !this.#isLoading && this.refresh(), REFRESH_MS);
  }

  /** Load all that is listed again, since any run may have ended or gone. */
  async refresh() {
    const turn = (this.#turn += 1);
    this.#isLoading = true;
    const filters = { ...this.#filters, search: this.#filters.search.trim() };
    const both = [listRuns(filters, this.#size), listRuns({ status: "waiting" }, MOST_COUNTED)];
    const [page, waiting] = await Promise.all(both).catch((error) => [{ error }]);
    if (turn !== this.#turn) return;
    [this.#isLoading, this.#error] = [false, page.error];
    if (!page.error) {
      [this.#runs, this.#next] = [page.runs, page.next];
      this.waiting = waiting.runs.length
        ? `${waiting.runs.length}${waiting.next ? "+" : ""}`
        : null;
    }
    redraw();
  }

  find(id) {
    return this.#runs?.find((run) => run.id === id);
  }

  newestOf(threadId) {
    return this.#runs?.find((run) => run.thread_id === threadId);
  }

  forget(id) {
    this.#runs &&= this.#runs.filter((run) => run.id !== id);
  }

  #resize(size) {
    this.#size = size;
    return this.refresh();
  }

  view(openRun) {
    const filter = (name, label) => ({
      ...bound(this.#filters, name, this.#refilter),
      "aria-label": label,
    });
    const choices = (any, names) => [["", any], ...names.map((name) => [name, name])];
    const more = () => this.#resize(this.#size + PAGE);
    const isFiltered = Object.values(this.#filters).some(Boolean);
    return [
      h(
        "div.filters",
        { role: "search" },
        h("input", {
          ...filter("search", "Search the goals"),
          type: "search",
          placeholder: "Search runs",
        }),
        select(filter("status", "Filter by status"), choices("Any status", STATUSES)),
        select(
          filter("strategy", "Filter by strategy"),
          choices(
            "Any strategy",
            service.strategies.map((s) => s.name),
          ),
        ),
      ),
      h(
        "div.history",
        this.#error && h("p.empty", this.#error.message),
        this.#runs?.length === 0 &&
          h("p.empty", isFiltered ? "No run matches." : "Your runs will be listed here."),
        h(
          "ul",
          { "aria-label": "History" },
          this.#runs?.map((run) => entry(run, openRun)),
        ),
        this.#next && button("Older runs", more, { look: "quiet" }),
      ),
    ];
  }
}

function entry(run, openRun) {
  const isOpen = run.id === openRun?.id;
  const status = isOpen && openRun.seq ? openRun.state : stateOf(run);
  const facts = [
    words(status),
    run.strategy !== "plan_execute" && run.strategy,
    ago(run.created_at, now()),
  ];
  return h(
    "li",
    { key: run.id },
    h(
      "a",
      { href: runLink(run.id), "aria-current": isOpen && "page" },
      statusIcon(status),
      h("span", gist(nameOf(run), 200)),
      h("small", facts.filter(Boolean).join(" · ")),
    ),
  );
}
