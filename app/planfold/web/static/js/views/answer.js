// The answer as it streams in, with citations that lead to their steps.

import { h } from "../dom.js";
import { words } from "../format.js";
import { pretty } from "../json.js";
import { copyButton } from "../parts/controls.js";
import { markdown } from "../parts/markdown.js";
import { valueView } from "../parts/value.js";
import { runLink } from "../route.js";

let last = {};

export const stepAnchor = (runId, path, source, onclick) =>
  h(
    "a.cite",
    { href: runLink(runId, path), title: `Show the step ${path}`, onclick },
    source ? `${path}: ${source}` : path,
  );

/** `cite` gives a link for the path of a step, and `whole` the view of a value that may be cut. */
export function answerView(run, cite, whole) {
  const { ending } = run;
  const answer = ending ? ending.answer : run.text || null;
  const error = ending?.error;
  const cutOff = ending && run.cutOff;
  if (answer == null && !error && !cutOff) return null;
  const isProse = typeof answer === "string" && run.goal;
  const text = () => (typeof answer === "string" ? answer : pretty(answer));
  return h(
    "section.answer",
    { "aria-label": "Answer" },
    h(
      "header",
      h("h2", cutOff ? "Answer, cut off" : answer == null ? "No answer" : "Answer"),
      answer != null && !ending?.truncated && copyButton("Copy the answer", text),
    ),
    cutOff && h("div.prose", prose(cutOff, cite)),
    isProse
      ? h("div.prose", { class: ending ? "" : "streaming" }, prose(answer, cite))
      : answer != null &&
          (ending
            ? whole("answer", answer, ending.truncated, (all) => all.answer)
            : valueView(answer)),
    error &&
      h(
        "p.stopped",
        { "data-status": run.status },
        h("b", words(ending.stop_reason)),
        error.message,
      ),
  );
}

function prose(text, cite) {
  const link = (mark) => {
    const [path, ...source] = mark.split(": ");
    return cite(path, source.join(": "));
  };
  if (last.cite !== cite || last.text !== text) last = { cite, text, view: markdown(text, link) };
  return last.view;
}
