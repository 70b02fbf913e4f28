// The sidebar: the ways in, past runs, and who and what one is connected to.

import { signOut } from "../access.js";
import { h } from "../dom.js";
import { iconButton } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { route } from "../route.js";
import { service } from "../service.js";
import { keep, recall } from "../storage.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
root.dataset.theme = recall("theme") ?? "";

export const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "planfold");

/** For a phone, whose sidebar is shut. */
export const waitingLink = (waiting) =>
  h("a.tag.write", { href: "#/waiting", "aria-label": `${waiting} waiting for you` }, waiting);

export function sidebarView(history, openRun, onLeave) {
  const { models, owner, version } = service.info;
  const place = (page, symbol, text, hint) =>
    h(
      "a.place",
      { href: `#/${page}`, "aria-current": route().page === page && "page" },
      icon(symbol),
      text,
      hint,
    );
  const { waiting } = history;
  const names = [...new Set(Object.values(models))].join(", ");
  return h(
    "nav.sidebar",
    {
      "aria-label": "Runs, threads and recipes",
      onclick: (event) => event.target.closest("a") && onLeave(),
    },
    brand(),
    place("", "plus", "New run", h("kbd", { "aria-hidden": true }, "N")),
    place("waiting", "person", "Waiting", waiting && h("span.tag.write", waiting)),
    place("threads", "thread", "Threads"),
    place("recipes", "recipe", "Recipes"),
    place("schedules", "clock", "Schedules"),
    history.view(openRun),
    h(
      "footer",
      h(
        "div",
        h("b", { title: names }, names || "No model"),
        h("small", owner && `${owner} · `, h("a", { href: "docs" }, "API"), ` · ${version}`),
      ),
      iconButton("theme", "Switch between light and dark", switchTheme),
      owner && iconButton("leave", "Forget the key", signOut),
    ),
  );
}

/** Switching back to the system's own choice follows the system again. */
function switchTheme() {
  const other = systemIsDark.matches ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === other ? "" : other;
  keep("theme", root.dataset.theme || null);
}
