// What each model call of a run was sent, and what came back.

import { get, runPath } from "../api.js";
import { h } from "../dom.js";
import { count, dollars, duration, figure } from "../format.js";
import { isSame, pretty } from "../json.js";
import { Task, button } from "../parts/controls.js";
import { statusIcon } from "../parts/icons.js";
import { errorView } from "./inspector.js";

// A shorter start that two messages share is quicker to read than to unfold.
const LEAST_FOLDED = 200;

export class ModelCalls {
  #task = new Task();
  #calls = null;
  /** How many calls had begun and ended when they were last fetched. */
  #fetchedAt;
  /** The `seq` of each call that has been opened. The others are not drawn. */
  #opened = new Set();
  #bodies = new WeakMap();

  view(run, stepLink) {
    const progress = `${run.modelCalls.length} ${run.usage.model_calls}`;
    const load = () =>
      this.#task.run(async () => {
        this.#fetchedAt = progress;
        this.#calls = await get(`${runPath(run.id)}/model-calls`);
      });
    if (progress !== this.#fetchedAt) load();
    const folded = new Map(run.modelCalls.map((call) => [call.startSeq, call]));
    const item = (call, at) => this.#call(call, at, folded.get(call.seq), stepLink);
    return h(
      "section.model-calls",
      { "aria-label": "Model calls" },
      this.#task.error && [this.#task.view(), button("Try again", load, { look: "quiet" })],
      this.#calls?.map(item),
    );
  }

  #call(call, at, { end, cut_chars: cut } = {}, stepLink) {
    const { seq, purpose, model, step_id: path, error, seconds, cost_usd: cost } = call;
    const hasEnded = seconds != null;
    const status = error ? "failed" : hasEnded ? "completed" : end ? "cancelled" : "running";
    const facts = [
      model,
      hasEnded && `${figure(call.input_tokens)} in, ${figure(call.output_tokens)} out`,
      hasEnded && duration(seconds * 1000),
      cost != null && dollars(cost),
    ];
    if (this.#opened.has(seq) && !this.#bodies.has(call)) {
      this.#bodies.set(call, bodyOf(call, this.#calls.slice(0, at), cut, stepLink));
    }
    return h(
      "details.panel",
      { key: seq, ontoggle: () => this.#opened.add(seq) },
      h(
        "summary",
        statusIcon(status),
        h("b", `${at + 1}. ${purpose}`),
        path && h("code", path),
        h("small", facts.filter(Boolean).join(" · ")),
      ),
      this.#bodies.get(call),
    );
  }
}

function bodyOf(call, earlier, cut, stepLink) {
  const { messages, tools, reply_schema: schema, reply, finish, error, step_id: path } = call;
  const settings = ["temperature", "max_output_tokens"].filter((name) => call[name] != null);
  return h(
    "div.exchange",
    h(
      "p.facts",
      h("b", "Sent"),
      path && stepLink(path),
      settings.map((n) => h("code", `${n} ${call[n]}`)),
    ),
    cut > 0 && h("p.warning", `${count(cut, "character")} cut, to fit the model's window.`),
    tools.length > 0 && fold(`${count(tools.length, "tool")} offered`, text(pretty(tools, 80))),
    schema && fold(`The schema of the reply, ${schema.name}`, text(pretty(schema.schema, 80))),
    messages ? sentView(call, earlier) : h("p.empty", "This was not kept when the run was made."),
    (reply || error) && h("p.facts", h("b", "Came back"), finish && h("code", `finish ${finish}`)),
    reply && messageView(reply),
    error && errorView(error),
  );
}

/** The messages, with what the call before had too folded away. */
function sentView({ messages, purpose, step_id: path }, earlier) {
  // Steps that run side by side take turns, so the one before is the last of its own kind.
  const own = earlier.findLastIndex((one) => one.purpose === purpose && one.step_id === path);
  const at = own < 0 ? earlier.length - 1 : own;
  const before = earlier[at]?.messages ?? [];
  const first = messages.findIndex((message, n) => !isSame(message, before[n]));
  const same = first < 0 ? messages.length : first;
  const asIn = `as in call ${at + 1}`;
  const inPlace = (message, n) =>
    messageView(message, sharedLines(message, before[same + n]), asIn);
  return [
    same > 0 &&
      fold(
        `${count(same, "message")} ${asIn}`,
        messages.slice(0, same).map((one) => messageView(one)),
      ),
    messages.slice(same).map(inPlace),
  ];
}

/** The length of the whole lines with which both messages start. */
function sharedLines({ content = "" }, { content: other = "" } = {}) {
  let length = 0;
  while (length < content.length && content[length] === other[length]) length += 1;
  if (length < content.length) length = content.slice(0, length).lastIndexOf("\n") + 1;
  return length < LEAST_FOLDED ? 0 : length;
}

function messageView(
  { role, content = "", tool_calls: calls = [], tool_call_id: id },
  shared = 0,
  asIn,
) {
  const callView = ({ id, name, args = {}, malformed }) => [
    h("small", `calls ${name} (${id})`, malformed && `: ${malformed}`),
    text(pretty(args, 80)),
  ];
  return h(
    "div.message",
    { "data-role": role },
    h("small", h("b", role), id && ` (${id})`),
    shared > 0 && fold(`${count(shared, "character")} ${asIn}`, text(content.slice(0, shared))),
    content.length > shared && text(content.slice(shared)),
    calls.map(callView),
  );
}

const text = (words) => h("pre", words);
const fold = (summary, content) => h("details", h("summary", summary), content);
