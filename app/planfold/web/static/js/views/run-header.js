// A run's goal, state and spending, and what can be done with it.

import { now } from "../api.js";
import { h } from "../dom.js";
import { compact, count, dollars, duration, gist } from "../format.js";
import { pill } from "../parts/controls.js";
import { threadLink } from "../route.js";

export function headerView(run, name, actions, { thread_id: thread, agent }, files) {
  const { usage } = run;
  const steps = [...run.steps.values()].filter(
    (step) => step.cause !== "not_taken" && !step.isRemoved,
  );
  const done = steps.filter((step) => step.status === "completed").length;
  const meter = (name, value, title) => h("div", { title }, h("dt", name), h("dd", value));
  const tokens = `${count(usage.input_tokens, "token")} in, ${usage.output_tokens.toLocaleString("en")} out`;
  const cost = usage.model_calls ? usage.cost_usd : 0;
  return h(
    "header.run-header",
    h("div.line", h("h1", name), h("div.actions", actions)),
    h(
      "div.line.meters",
      h("span", { role: "status" }, pill(run.state)),
      h(
        "dl",
        thread && meter("thread", h("a", { href: threadLink(thread) }, gist(thread, 28))),
        agent && meter("agent", agent),
        run.goal && meter("strategy", run.strategy),
        meter("steps", `${done}/${steps.length}`),
        run.seq > 0 && meter("time", duration((run.ending ? run.lastAt : now()) - run.startedAt)),
        meter("model calls", usage.model_calls),
        meter("tool calls", usage.tool_calls),
        meter("tokens", compact(usage.input_tokens + usage.output_tokens), tokens),
        cost == null
          ? meter("cost", "unknown", "The setting `prices` gives a model a price.")
          : meter("cost", dollars(cost)),
      ),
    ),
    files,
  );
}
