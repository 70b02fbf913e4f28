// What the service offers, and starting a run on it.

import { access } from "./access.js";
import { call, get } from "./api.js";
import { randomName } from "./names.js";
import { go, runLink } from "./route.js";

export const service = { info: null, tools: [], toolsWithFiles: [], strategies: [], agents: [] };

// A start whose response was lost is sent again under the same key, and so runs once.
let unanswered = null;

export async function meetService() {
  // Alone first, so that a missing key is one refusal and not five.
  const info = await get("info");
  const lists = ["tools", "tools?with_files=true", "strategies", "agents"];
  const [tools, toolsWithFiles, strategies, agents] = await Promise.all(lists.map(get));
  Object.assign(service, { info, tools, toolsWithFiles, strategies, agents });
  access.isRefused = false;
}

export const hasModel = () => Object.keys(service.info.models).length > 0;
export const toolNamed = (name) => service.tools.find((tool) => tool.name === name);

export async function submitRun(request) {
  const text = JSON.stringify(request);
  if (unanswered?.text !== text) {
    unanswered = { text, key: randomName() };
  }
  const run = await call("POST", "runs", request, { "Idempotency-Key": unanswered.key });
  unanswered = null;
  return run;
}

export async function startRun(request) {
  go(runLink((await submitRun(request)).id));
}

/** The values that a tool will use for the arguments that a call leaves out. */
export function defaultsOf(tool, args) {
  const properties = Object.entries(toolNamed(tool)?.parameters.properties ?? {});
  const used = properties.filter(
    ([name, one]) => one.default != null && args?.[name] === undefined,
  );
  return Object.fromEntries(used.map(([name, one]) => [name, one.default]));
}
