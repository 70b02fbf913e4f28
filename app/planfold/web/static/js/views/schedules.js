// The list of schedules: when each is due next, and how its last time went.

import { access } from "../access.js";
import { call, get, now } from "../api.js";
import { h, redraw } from "../dom.js";
import { ago, count, gist } from "../format.js";
import { button, iconButton, pill, problem } from "../parts/controls.js";
import { confirmDeletion } from "../parts/dialog.js";
import { runLink } from "../route.js";
import { stateOf } from "../run/endings.js";
import { APPROVALS } from "./composer.js";
import { recipeLink } from "./recipe-dialogs.js";
import { editSchedule, schedulePath } from "./schedule-dialog.js";

const PAUSE_MS = 3000;

export class ScheduleList {
  title = "Schedules";
  #schedules = null;
  #error = null;
  #timer;
  #loads = 0;

  constructor() {
    this.#load();
  }

  close() {
    clearTimeout(this.#timer);
    this.#loads = NaN;
  }

  #load = async () => {
    clearTimeout(this.#timer);
    const load = ++this.#loads;
    const found = access.isRefused ? {} : await get("schedules").catch((error) => ({ error }));
    // A slow answer must not undo a later one.
    if (load !== this.#loads) return;
    [this.#schedules, this.#error] = [found.schedules ?? this.#schedules, found.error];
    this.#timer = setTimeout(this.#load, PAUSE_MS);
    redraw();
  };

  view() {
    const add = () => editSchedule(null, this.#load);
    return h(
      "div.page",
      h("header.line", h("h1", "Schedules"), button("New schedule", add, { symbol: "plus" })),
      h("p.lead", "Goals and recipes that run by themselves, at set times."),
      this.#error && problem(this.#error),
      this.#schedules?.length === 0 && h("p.panel.none", "None yet."),
      this.#schedules?.map((schedule) => this.#card(schedule)),
    );
  }

  #card(schedule) {
    const { name, request, last_run: run, skipped, error } = schedule;
    const remove = () =>
      confirmDeletion(`Delete ${name}?`, "The runs that it started stay.", async () => {
        await call("DELETE", schedulePath(name));
        await this.#load();
        setTimeout(() => document.querySelector("main").focus());
      });
    const fact = (term, ...value) => h("div", h("dt", term), h("dd", value));
    const work = request.recipe
      ? ["Recipe ", h("a", { href: recipeLink(request.recipe) }, request.recipe)]
      : gist(request.goal ?? "A ready plan", 300);
    const approval = new Map(APPROVALS).get(request.approve);
    const last = () =>
      h("a", { href: runLink(run.id) }, pill(stateOf(run)), " ", ago(run.created_at, now()));
    return h(
      "section.panel.schedule",
      { key: name, "aria-label": name },
      h(
        "header.line",
        h("h2", name),
        iconButton("pen", `Edit ${name}`, () => editSchedule(schedule, this.#load)),
        iconButton("trash", `Delete ${name}`, remove),
      ),
      h("p", work),
      h(
        "dl",
        fact("When", schedule.in_words, h("small", schedule.timezone)),
        fact("Next", nextTime(schedule)),
        fact("Last run", run ? last() : "None yet"),
        approval && fact("Approval", approval),
        skipped > 0 && fact("Skipped", count(skipped, "time"), h("small", "as a run was open")),
      ),
      error && h("div.problem", `The last time started no run. ${error.message}`),
    );
  }
}

function nextTime({ next_at: next, timezone, cron }) {
  const format = (timeZone) =>
    new Date(next).toLocaleString("en", {
      ...{ weekday: "short", day: "numeric", month: "short", year: "numeric" },
      ...{ hour: "2-digit", minute: "2-digit", second: cron.split(" ")[5] && "2-digit" },
      ...{ hourCycle: "h23", timeZone, timeZoneName: "short" },
    });
  try {
    return format(timezone);
  } catch {
    return format("UTC"); // the browser's list of zones may be older than the service's
  }
}
