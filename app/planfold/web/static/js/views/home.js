// The first page: the form, what to try, and how to get a model where there is none.

import { h } from "../dom.js";
import { Task, button, copyButton } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { hasModel, startRun, toolNamed } from "../service.js";
import { homeComposer } from "./composer.js";
import { editPlan } from "./plan-editor.js";

// Each is offered where the service has its tools.
const IDEAS = [
  {
    tools: ["list_files", "read_file"],
    shows: "Cites your files",
    goal: "What is in my files? Give one line for each.",
  },
  {
    tools: ["sql"],
    shows: "Queries your tables",
    goal: "Which tables are there, and how many rows does each have?",
  },
  {
    tools: ["list_orders", "track"],
    shows: "A loop over results",
    goal: "Where is each late order, and when will it arrive?",
  },
  {
    tools: ["get_order", "refund"],
    shows: "A write that you approve",
    goal: "Refund a tenth of order 4472.",
  },
  {
    tools: ["now"],
    shows: "Steps in parallel",
    goal: "What time is it in Lisbon, Nairobi and Tokyo?",
  },
  {
    tools: ["calculate"],
    shows: "One step feeds the next",
    goal: "What is 17% of 2,340, and what is that split three ways?",
  },
  {
    tools: ["python"],
    shows: "Code in a sandbox",
    goal: "What is the sum of the primes below 1,000?",
  },
];
const MODELS = [
  ["A hosted model", "OPENAI_API_KEY=… planfold serve --model gpt-4o"],
  [
    "Ollama, vLLM or another compatible server",
    "OPENAI_BASE_URL=http://localhost:11434/v1 planfold serve --model NAME",
  ],
  [
    "A small model in this process, with the extra “local” installed",
    "planfold serve --model local",
  ],
];
const sum = (id, description, expression) => ({
  id,
  description,
  tool: "calculate",
  args: { expression },
});
const SAMPLE = {
  steps: [
    sum("tea", "Three tins of tea", "3 * 19.90"),
    sum("cups", "Two cups", "2 * 9"),
    sum("total", "Both, with tax", "(${tea} + ${cups}) * 1.2"),
  ],
};
const task = new Task();

export function homeView() {
  const ideas = IDEAS.filter(({ tools }) => tools.every(toolNamed)).slice(0, 4);
  const suggest = (goal) => {
    homeComposer.suggest(goal);
    document.querySelector(".goal").focus();
  };
  const idea = ({ goal, shows }) =>
    h("button.idea", { type: "button", onclick: () => suggest(goal) }, h("small", shows), goal);
  return h(
    "div.page.home",
    h("h1", hasModel() ? "What should be done?" : "Connect a model"),
    hasModel() ? homeComposer.view() : setup(),
    hasModel() &&
      ideas.length > 0 &&
      h("section", h("h2", "Try one"), h("div.ideas", ideas.map(idea))),
    readyPlans(),
  );
}

function setup() {
  const way = ([name, command]) =>
    h(
      "li",
      h("b", name),
      h(
        "div.command",
        h("code", command),
        copyButton(`Copy: ${name}`, () => command),
      ),
    );
  return [
    h("p.lead", "A goal needs a model to plan it. Start the service again in one of these ways."),
    h("ul.panel.ways", MODELS.map(way)),
  ];
}

function readyPlans() {
  const hasSample = Boolean(toolNamed("calculate"));
  const write = () =>
    editPlan({
      title: "Write a plan",
      action: "Run the plan",
      plan: hasSample
        ? SAMPLE
        : { steps: [{ id: "name", kind: "ask", question: "Who is there?" }] },
      submit: (plan) => startRun({ plan }),
    });
  const sample = () => task.run(() => startRun({ plan: SAMPLE }));
  return h(
    "section",
    h(
      "div.aside",
      icon("plan"),
      h("p", "Know the steps already? A plan of tool steps runs with no model."),
      !hasModel() && hasSample && button("Run a sample", sample, { look: "primary" }),
      button("Write a plan", write),
    ),
    task.view(),
  );
}
