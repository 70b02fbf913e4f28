// Making or changing a schedule.

import { call, get } from "../api.js";
import { h, redraw } from "../dom.js";
import { isRecord, parse, pretty } from "../json.js";
import { checkedName } from "../names.js";
import { bound, field, select } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { APPROVALS } from "./composer.js";
import { parameterFields } from "./recipes.js";

const WHEN = "Minute, hour, day, month, weekday.";
const AS_TYPED = { required: true, autocapitalize: "off", spellcheck: "false" };

export const schedulePath = (name) => `schedules/${encodeURIComponent(name)}`;

/** With no `known` schedule, a new one. The request's fields that have no control are JSON. */
export function editSchedule(known, onSaved) {
  const { goal = "", recipe = "", approve = "", ...others } = known?.request ?? {};
  const { params: saved, ...withoutParams } = others;
  const rest = recipe ? withoutParams : others;
  const hasRest = Object.keys(rest).length > 0;
  const { name = "", cron = "", timezone = ownZone() } = known ?? {};
  const draft = { name, cron, timezone, goal, recipe, approve, rest: hasRest ? pretty(rest) : "" };
  let [recipes, taken, parameters] = [[], [], null];

  const savedParams = () => (draft.recipe && draft.recipe === recipe ? saved : undefined);
  function chooseRecipe() {
    const chosen = recipes.find((one) => one.name === draft.recipe);
    parameters = chosen && parameterFields(withoutDueAt(chosen), savedParams() ?? {});
  }
  // A service that is away refuses the save too, and says so there.
  Promise.all([get("recipes"), get("schedules")]).then(
    ([first, second]) => {
      [recipes, taken] = [first.recipes, second.schedules.map((one) => one.name)];
      chooseRecipe();
      redraw();
    },
    () => {},
  );

  const input = (key, props) => h("input", { ...bound(draft, key), ...AS_TYPED, ...props });
  const replaces = () =>
    taken.includes(draft.name.trim()) && h("b.warning", "This replaces the schedule of that name.");
  const works = () => [
    ["", rest.plan ? "A ready plan" : "A goal"],
    ...[...new Set([recipe, ...recipes.map((one) => one.name)])]
      .filter(Boolean)
      .map((one) => [one, `Recipe ${one}`]),
  ];
  const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")].map((one) => h("option", one));
  const body = () => [
    !known && field("Name", input("name", { autofocus: true, placeholder: "weekly" }), replaces()),
    h(
      "div.fields",
      field("When", input("cron", { autofocus: Boolean(known), placeholder: "0 9 * * MON" }), WHEN),
      field("Time zone", input("timezone", { list: "zones" })),
      field("What to run", select(bound(draft, "recipe", chooseRecipe), works())),
      field("Approval", select(bound(draft, "approve"), [["", "As usual"], ...APPROVALS])),
    ),
    h("datalist", { id: "zones" }, zones),
    isGoalShown() && field("Goal", h("textarea", { ...bound(draft, "goal"), rows: 2 })),
    parameters?.view(),
    field(
      "Other fields, as JSON",
      h("textarea.code", {
        ...bound(draft, "rest"),
        rows: 1,
        placeholder: '{"limits": {"max_seconds": 120}}',
        spellcheck: "false",
      }),
    ),
  ];
  const isGoalShown = () => !draft.recipe || Boolean(recipe && goal);

  async function submit() {
    const params = parameters?.values() ?? savedParams() ?? {};
    const request = {
      ...(isGoalShown() && draft.goal.trim() && { goal: draft.goal }),
      ...(draft.recipe && { recipe: draft.recipe }),
      ...(Object.keys(params).length && { params }),
      ...(draft.approve && { approve: draft.approve }),
      ...recordIn(draft.rest),
    };
    const path = schedulePath(checkedName(draft.name, "schedule"));
    await call("PUT", path, { cron: draft.cron, timezone: draft.timezone, request });
    await onSaved();
  }
  openDialog({ title: known ? `Edit ${name}` : "New schedule", action: "Save", body, submit });
}

const ownZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The schedule gives that parameter itself. */
function withoutDueAt({ params: { due_at: _, ...params }, required }) {
  return { params, required: required.filter((name) => name !== "due_at") };
}

function recordIn(text) {
  const wrong = new Error('The other fields must be a JSON object, such as {"agent": "desk"}.');
  let value;
  try {
    value = parse(text.trim() || "{}");
  } catch {
    throw wrong;
  }
  if (!isRecord(value)) throw wrong;
  return value;
}
