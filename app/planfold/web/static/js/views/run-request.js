// All that a run was given.

import { h } from "../dom.js";
import { exactly } from "../parts/value.js";

export const requestView = (request) =>
  h(
    "section.request",
    { "aria-label": "Request" },
    h(
      "dl.panel",
      Object.entries(request).map(([name, value]) => [
        h("dt", h("code", name)),
        h("dd", exactly(value, 70)),
      ]),
    ),
  );
