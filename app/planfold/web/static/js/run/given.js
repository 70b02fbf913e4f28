// A run's request, as the service keeps it.

import { get, runPath } from "../api.js";
import { isSame } from "../json.js";

const UNSAID = { instructions: "", judge: "auto", cite: true };

/** Its fields, without those that say nothing. An empty list of tools says a lot. */
export async function requestOf(runId) {
  const isSaid = ([name, value]) => value != null && !isSame(value, {}) && value !== UNSAID[name];
  return Object.fromEntries(Object.entries(await get(`${runPath(runId)}/request`)).filter(isSaid));
}
