// Editing a plan as JSON, beside its graph. The service checks it at each pause in typing.

import { call } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { PlanGraph } from "../graph/plan-graph.js";
import { parse, pretty } from "../json.js";
import { bound, debounced, problem } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { statusIcon } from "../parts/icons.js";
import { Run } from "../run/fold.js";
import { terse } from "../run/plans.js";
import { flowView } from "./call-notes.js";

/** `within` is the request of the run that the plan is for. */
export function editPlan({ title, action, plan, within, submit }) {
  const draft = { text: pretty({ steps: terse(plan.steps) }, 76) };
  const graph = new PlanGraph(showInText);
  let preview = Run.of(plan);
  let report = null;
  let area;

  function read() {
    try {
      return parse(draft.text);
    } catch (error) {
      throw new Error(`This is not JSON: ${error.message}`);
    }
  }

  const check = debounced(async () => {
    const { text } = draft;
    let found;
    try {
      found = await call("POST", "plans/validate", { ...within, plan: read() });
    } catch (error) {
      found = error;
    }
    if (text !== draft.text) return;
    report = found;
    if (report.plan) preview = Run.of(report.plan);
  });

  function showInText(path) {
    const id = `"id": ${JSON.stringify(path.split(".").at(-1))}`;
    const at = draft.text.indexOf(id);
    if (at < 0) return;
    // Focus scrolls to a caret, and not to a selection.
    area.setSelectionRange(at, at);
    area.focus();
    area.setSelectionRange(at, at + id.length);
  }

  const source = () => ({
    ...bound(draft, "text", check),
    "aria-label": "The plan as JSON",
    spellcheck: "false",
    autocapitalize: "off",
    autofocus: true,
    mounted(element) {
      area = element;
      area.setSelectionRange(0, 0);
      // After the dialog has opened, which scrolls to where the caret was.
      requestAnimationFrame(() => area.scrollTo(0, 0));
    },
  });
  const body = () =>
    h(
      "div.editor",
      h("textarea.code", source()),
      graph.view(preview, preview.plans[0], null),
      h(
        "div.report",
        report?.valid
          ? [soundness(report.complexity), report.flows.map(flowView)]
          : report && problem(report),
      ),
    );
  check();
  openDialog({ title, action, body, submit: () => submit(read()), isWide: true });
}

function soundness({ steps, depth, writes }) {
  const facts = `Valid: ${count(steps, "step")}, ${depth} deep, ${count(writes, "write")}`;
  return h("p.sound", { role: "status" }, statusIcon("completed"), facts);
}
