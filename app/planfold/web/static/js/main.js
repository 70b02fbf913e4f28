// The console's frame: the sidebar, the page that the address names, and the shortcuts.

import { access } from "./access.js";
import { h, mount, redraw } from "./dom.js";
import { Task, button, iconButton } from "./parts/controls.js";
import { closeDialog, dialogView } from "./parts/dialog.js";
import { go, route } from "./route.js";
import { meetService, service } from "./service.js";
import { hasFiles } from "./views/attachments.js";
import { History } from "./views/history.js";
import { homeView } from "./views/home.js";
import { Inbox } from "./views/inbox.js";
import { keyView } from "./views/key.js";
import { RecipeList, RecipePage } from "./views/recipes.js";
import { RunPage } from "./views/run-page.js";
import { ScheduleList } from "./views/schedules.js";
import { brand, sidebarView, waitingLink } from "./views/sidebar.js";
import { ThreadPage } from "./views/thread-page.js";
import { ThreadList } from "./views/threads.js";

const TYPED_INTO = "input:not([type=checkbox]), textarea, select";

const history = new History();
const meeting = new Task();
let page = null;
let isDrawerOpen = false;

async function start() {
  await meetService();
  page?.close?.();
  page = null;
  arrive();
  await history.refresh();
}

function arrive() {
  const { page: kind, name, step } = route();
  const place = `${kind}/${name}`;
  if (service.info && page?.place !== place) {
    page?.close?.();
    closeDialog();
    if (kind === "runs" && name) page = new RunPage(name, history);
    else if (kind === "threads") page = name ? new ThreadPage(name, history) : new ThreadList();
    else if (kind === "waiting") page = new Inbox(history);
    else if (kind === "recipes") page = name ? new RecipePage(name) : new RecipeList();
    else if (kind === "schedules") page = new ScheduleList();
    else page = { view: homeView };
    page.place = place;
  }
  if (step) page?.open?.(step);
  isDrawerOpen = false;
  redraw();
}

function view() {
  document.title = [!access.isRefused && page?.title, "planfold"].filter(Boolean).join(" · ");
  if (access.isRefused) return keyView(start);
  if (!page) {
    const retry = button("Try again", () => meeting.run(start));
    return meeting.error && h("main.gate", brand(), meeting.view(), retry);
  }
  const toggle = () => (isDrawerOpen = !isDrawerOpen);
  const skip = () => document.querySelector("main").focus();
  return h(
    "div.shell",
    { class: isDrawerOpen ? "drawer-open" : "" },
    button("Skip to the page", skip, { look: "skip" }),
    h(
      "header.topbar",
      iconButton("menu", "Menu", toggle, { "aria-expanded": isDrawerOpen }),
      brand(),
      history.waiting && waitingLink(history.waiting),
    ),
    sidebarView(history, page.run, () => (isDrawerOpen = false)),
    h("div.scrim", { onclick: toggle }),
    h("main", { key: page.place, tabindex: -1 }, page.view()),
    dialogView(),
  );
}

function onShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("dialog")) return;
  if (event.key === "Escape") {
    if (!isDrawerOpen) page?.dismiss?.();
    isDrawerOpen = false;
    return redraw();
  }
  if (event.target.matches(TYPED_INTO) || !["n", "w", "/"].includes(event.key)) return;
  event.preventDefault();
  if (event.key === "w") return go("#/waiting");
  if (event.key === "n") go("#/");
  document.querySelector(event.key === "n" ? ".goal" : ".filters input")?.focus();
}

addEventListener("hashchange", arrive);
addEventListener("keydown", onShortcut);
// A file that misses the form must not take the console's place.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.defaultPrevented || !hasFiles(event) || event.target.type === "file") return;
    event.preventDefault();
    event.dataTransfer.dropEffect = "none";
  });
}
mount(document.getElementById("console"), view);
meeting.run(start);
