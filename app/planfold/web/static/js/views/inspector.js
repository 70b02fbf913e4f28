// One step, or one node of a search, in full.

import { now } from "../api.js";
import { h } from "../dom.js";
import { compact, count, duration, gist, words } from "../format.js";
import { percent } from "../graph/search-tree.js";
import { isSame } from "../json.js";
import { iconButton, pill } from "../parts/controls.js";
import { valueView } from "../parts/value.js";
import { isHandedBack } from "../run/endings.js";
import { inputOf, kindOf, titleOf } from "../run/plans.js";

const INPUT_NAMES = {
  tool: "Arguments",
  llm: "Prompt",
  ask: "Question",
  agent: "Goal",
  subtask: "Goal",
};

const part = (heading, ...content) =>
  h("section", { "aria-label": heading }, h("h3", heading), content);
export const errorView = ({ code, message }) => h("div.problem", h("code", code), " ", message);

function frame(name, title, onClose, ...content) {
  return h(
    "section.inspector",
    { key: name, "aria-label": `Details of ${name}`, tabindex: -1 },
    h("header", h("h2", title), h("code", name), iconButton("close", "Close the details", onClose)),
    content,
  );
}

/** `whole` gives the view of a value that its event may have cut. */
export function stepView(run, path, { stepLink, whole, onClose }) {
  const step = run.definition(path) ?? { kind: run.step(path).kind, tool: run.step(path).tool };
  const result = run.shown(path);
  const { status, attempts, start, end } = result;
  const [planned, needs] = [inputOf(step), run.needs(path)];
  const isResolved = result.args != null && !isSame(result.args, planned);
  // It tells of the arguments as planned, which a person may have edited since.
  const description = step.description && h("p", step.description);
  const inputName = INPUT_NAMES[kindOf(step)] ?? "Expression";
  const why = isHandedBack(status) ? "What it said" : `Why it was ${words(status)}`;
  const refusal = ["rejected", "denied"].find((code) => code === result.error?.code);
  const tokens = result.modelCalls.reduce(
    (sum, one) => sum + one.input_tokens + one.output_tokens,
    0,
  );
  const facts = [
    start && duration((end ?? now()) - start),
    attempts.length > 0 && count(attempts.length, "attempt"),
    tokens > 0 && `${compact(tokens)} tokens`,
  ];
  return frame(
    path,
    titleOf(step),
    onClose,
    h("p.facts", pill(status, refusal ?? status), facts.filter(Boolean).join(" · ")),
    !isResolved && description,
    needs.length > 0 &&
      h(
        "p.facts",
        "Waits for",
        needs.map((need) => stepLink(need)),
      ),
    result.error && part("Error", errorView(result.error)),
    result.reason && part(why, h("p", result.reason)),
    isResolved &&
      part(
        "Arguments",
        whole(
          `${path} args ${start} ${attempts.length}`,
          result.args,
          result.hasCutArgs,
          (all) => all.steps[path].args,
        ),
      ),
    planned != null && !isResolved && part(inputName, valueView(planned)),
    status === "completed" &&
      part(
        "Output",
        whole(
          `${path} output ${end}`,
          result.output,
          result.hasCutOutput,
          (all) => all.steps[path].output,
        ),
      ),
    status === "completed" &&
      result.notes &&
      part(
        "Notes",
        result.notes.map((note) => h("p", note)),
      ),
    step.expect && part("Expected", h("p", step.expect)),
    result.calls.length > 0 && part("Tool calls", result.calls.map(callView)),
    attempts.some((one) => one.error) &&
      part("Attempts", h("ol.attempts", attempts.map(attemptView))),
    planned != null &&
      isResolved &&
      h("details", h("summary", "As the plan wrote it"), description, valueView(planned)),
  );
}

function attemptView({ tool, args, start, end, error }) {
  return h(
    "li",
    h(
      "div.line",
      h("code", `${tool ?? ""} ${gist(args)}`),
      end && h("time", duration(end - start)),
    ),
    error && errorView(error),
  );
}

function callView({ tool, args, result }) {
  return h(
    "details",
    h("summary", h("code", `${tool} ${gist(args)}`)),
    valueView(args),
    result && (result.error ? errorView(result.error) : valueView(result.output)),
  );
}

export function nodeView(run, id, { stepLink, onClose }) {
  const node = run.nodes.get(id);
  const lessons = run.story.filter((event) => event.node_id === id);
  return frame(
    id,
    node.is_final ? "An answer" : node.parent_id ? "A branch" : "The root",
    onClose,
    valueView(node.text),
    node.step_id && h("p.facts", "Taken by", stepLink(node.step_id)),
    node.score != null && part(`Scored ${percent(node.score)}`, h("p", node.reason)),
    node.visits > 0 &&
      h("p.facts", `${count(node.visits, "visit")}, with a mean score of ${percent(node.value)}`),
    lessons.length > 0 &&
      part(
        "Reflection",
        lessons.map(({ text }) => h("p", text)),
      ),
  );
}
