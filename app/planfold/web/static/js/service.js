// What the service offers, and starting a run on it.

import { access, call, get } from "./api.js";
import { go, runLink } from "./route.js";

export const service = { info: null, tools: [], strategies: [] };

// A start whose response was lost is sent again under the same key, and so runs once.
let unanswered = null;

export async function meetService() {
  // Alone first, so that a missing key is one refusal and not three.
  const info = await get("info");
  const [tools, strategies] = await Promise.all([get("tools"), get("strategies")]);
  Object.assign(service, { info, tools, strategies });
  access.isRefused = false;
}

export const hasModel = () => Object.keys(service.info.models).length > 0;
export const toolNamed = (name) => service.tools.find((tool) => tool.name === name);

export async function startRun(request) {
  const text = JSON.stringify(request);
  if (unanswered?.text !== text) {
    unanswered = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  const run = await call("POST", "runs", request, { "Idempotency-Key": unanswered.key });
  unanswered = null;
  go(runLink(run.id));
}
