// The list of threads: to find one, or to start one.

import { get, now } from "../api.js";
import { h } from "../dom.js";
import { ago, count, gist, words } from "../format.js";
import { randomName } from "../names.js";
import { Task, bound, button } from "../parts/controls.js";
import { statusIcon } from "../parts/icons.js";
import { go, threadLink } from "../route.js";
import { stateOf } from "../run/endings.js";
import { nameOf } from "./history.js";

const PAGE = 200;

export class ThreadList {
  title = "Threads";
  #task = new Task();
  #search = { text: "" };
  #threads = null;
  #next = null;

  constructor() {
    this.#loadMore();
  }

  #loadMore = () =>
    this.#task.run(async () => {
      const asked = { limit: PAGE, ...(this.#next && { cursor: this.#next }) };
      const { threads, next } = await get(`threads?${new URLSearchParams(asked)}`);
      [this.#threads, this.#next] = [[...(this.#threads ?? []), ...threads], next];
    });

  view() {
    const typed = () => this.#search.text.trim();
    const text = typed();
    const holds = ({ id, last_run: run }) =>
      [id, nameOf(run), run.agent].join("\n").toLowerCase().includes(text.toLowerCase());
    const begin = () => go(threadLink(`chat-${randomName().slice(0, 12)}`));
    const label = "Find a thread, or name a new one";
    const search = { ...bound(this.#search, "text"), type: "search", maxlength: 200 };
    return h(
      "div.page.threads",
      h("header.line", h("h1", "Threads"), button("New thread", begin, { symbol: "plus" })),
      h("p.lead", "Conversations, in which each run sees those before it."),
      h(
        "form.line",
        { onsubmit: () => typed() && go(threadLink(typed())) },
        h("input", { ...search, placeholder: label, "aria-label": label }),
        text && button("Go to this name"),
      ),
      this.#task.view(),
      this.#threads?.length === 0 && h("p.panel.none", "None yet."),
      h("ul.history", { "aria-label": "Threads" }, this.#threads?.filter(holds).map(entry)),
      this.#next && button("Older threads", this.#loadMore, { look: "quiet" }),
    );
  }
}

function entry({ id, run_count: size, last_run: run }) {
  const state = stateOf(run);
  const facts = [id, run.agent, count(size, "turn"), words(state), ago(run.created_at, now())];
  return h(
    "li",
    { key: id },
    h(
      "a",
      { href: threadLink(id) },
      statusIcon(state),
      h("span", gist(nameOf(run), 200)),
      h("small", facts.filter(Boolean).join(" · ")),
    ),
  );
}
