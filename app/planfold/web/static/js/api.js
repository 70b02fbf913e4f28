// Calls to the public API. Paths are relative, so that a proxy may serve it under a prefix.

import { access } from "./access.js";
import { redraw } from "./dom.js";
import { parse } from "./json.js";

// The Date header has whole seconds, so a smaller difference says nothing.
const LEAST_SKEW_MS = 2000;
const LONGEST_PAGE = 200;
let skew = 0;

export class Problem extends Error {
  /** `status` is 0 where no response came. */
  constructor(status, { detail, issues }) {
    super(detail);
    Object.assign(this, { status, issues: issues ?? [] });
  }
}

/** The time by the service's clock, which is the one that events carry. */
export const now = () => Date.now() + skew;

/** The response to a call, if it is a success. Throws `Problem`. */
export async function send(method, path, { body, headers, signal } = {}) {
  const given = { ...headers, ...(access.key && { Authorization: `Bearer ${access.key}` }) };
  let response;
  try {
    response = await fetch(`v1/${path}`, {
      method,
      body,
      signal,
      headers: given,
      cache: "no-store",
    });
  } catch {
    throw new Problem(0, { detail: "The service cannot be reached." });
  }
  const difference = Date.parse(response.headers.get("Date")) - Date.now();
  skew = Math.abs(difference) > LEAST_SKEW_MS ? difference : 0;
  if (response.ok) return response;
  if (response.status === 401) {
    access.isRefused = true;
    redraw();
  }
  const fallback = { detail: `The service answered with HTTP ${response.status}.` };
  throw new Problem(response.status, { ...fallback, ...(await response.json().catch(() => {})) });
}

export async function call(method, path, data, headers) {
  const json = data && { "Content-Type": "application/json" };
  const body = JSON.stringify(data);
  const response = await send(method, path, { body, headers: { ...json, ...headers } });
  return response.status === 204 ? null : parse(await response.text());
}

export const get = (path) => call("GET", path);
export const threadPath = (id) => `threads/${encodeURIComponent(id)}`;
export const filePath = (id) => `files/${encodeURIComponent(id)}`;
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

/** The newest `most` runs that pass the filters, as one page. */
export async function listRuns(filters, most = Infinity) {
  const all = { runs: [], next: null };
  do {
    const limit = Math.min(LONGEST_PAGE, most - all.runs.length);
    const asked = Object.entries({ ...filters, cursor: all.next, limit }).filter(([, one]) => one);
    const { runs, next } = await get(`runs?${new URLSearchParams(asked)}`);
    all.runs.push(...runs);
    all.next = next;
  } while (all.next && all.runs.length < most);
  return all;
}
