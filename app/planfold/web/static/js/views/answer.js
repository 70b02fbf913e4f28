// The answer as it streams in, with citations that lead to their steps.

import { h } from "../dom.js";
import { words } from "../format.js";
import { pretty } from "../json.js";
import { copyButton } from "../parts/controls.js";
import { markdown } from "../parts/markdown.js";
import { valueView } from "../parts/value.js";

let last = {};

/** `whole` gives the view of a value that its event may have cut. */
export function answerView(run, stepLink, whole) {
  const { ending } = run;
  const answer = ending ? ending.answer : run.text || null;
  const error = ending?.error;
  if (answer == null && !error) return null;
  const isProse = typeof answer === "string" && run.goal;
  const text = () => (typeof answer === "string" ? answer : pretty(answer));
  return h(
    "section.answer",
    { "aria-label": "Answer" },
    h(
      "header",
      h("h2", answer == null ? "No answer" : "Answer"),
      answer != null && !ending?.truncated && copyButton("Copy the answer", text),
    ),
    isProse
      ? h("div.prose", { class: ending ? "" : "streaming" }, prose(run, answer, stepLink))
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

function prose(run, text, stepLink) {
  const cite = (mark) => {
    const [path, ...source] = mark.split(": ");
    return run.step(path).status === "completed" && stepLink(path, source.join(": "));
  };
  if (last.run !== run || last.text !== text) last = { run, text, view: markdown(text, cite) };
  return last.view;
}
