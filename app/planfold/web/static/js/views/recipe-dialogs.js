// Making a recipe: from a run that went well, or from YAML.

import { call, get, send } from "../api.js";
import { h, redraw } from "../dom.js";
import { gist } from "../format.js";
import { asText, isSame } from "../json.js";
import { checkedName } from "../names.js";
import { bound, button, field, iconButton } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { go } from "../route.js";
import { walk } from "../run/plans.js";

const MOST_SUGGESTED = 12;

export const recipePath = (name) => `recipes/${encodeURIComponent(name)}`;
export const recipeLink = (name) => `#/${recipePath(name)}`;

/** The field for a new recipe's name. It says when saving would replace another. */
function nameField(draft) {
  let taken = [];
  // Without the list there is no warning, and a service that is away refuses the save too.
  get("recipes")
    .then(
      ({ recipes }) => (taken = recipes.map(({ name }) => name)),
      () => {},
    )
    .then(redraw);
  return () => {
    const props = {
      ...bound(draft, "name"),
      required: true,
      autofocus: true,
      placeholder: "late-orders",
      autocapitalize: "off",
    };
    const warning = h("b.warning", "This replaces the recipe of that name.");
    return field("Name", h("input", props), taken.includes(draft.name.trim()) && warning);
  };
}

export function saveAsRecipe(run, writes) {
  const draft = { name: "" };
  const name = nameField(draft);
  const suggestions = literalsOf(run, writes);
  const chosen = [];
  const suggest = (one) =>
    !chosen.includes(one) &&
    button(`${one.name}: ${gist(one.text, 30)}`, () => chosen.push(one), {
      symbol: "plus",
      key: suggestions.indexOf(one),
    });
  const row = (one) =>
    h(
      "div.parameter",
      field("Parameter", h("input", { ...bound(one, "name"), required: true })),
      field("Its value here", h("input", { ...bound(one, "text"), required: true })),
      field("Only at", h("input", { ...bound(one, "at"), placeholder: "everywhere" })),
      iconButton("close", `Remove ${one.name}`, () => chosen.splice(chosen.indexOf(one), 1)),
    );
  const body = () => [
    h(
      "p",
      "A recipe runs the steps that worked again, with no planner. Pick the values that should be able to change.",
    ),
    name(),
    chosen.map(row),
    h(
      "div.actions",
      suggestions.map(suggest),
      button("Another value", () => chosen.push({ name: "", text: "" }), { symbol: "plus" }),
    ),
  ];
  async function submit() {
    const byName = (rows, read) =>
      Object.fromEntries(rows.map((one) => [one.name.trim(), read(one)]));
    const params = byName(chosen, ({ text, value }) =>
      text === asText(value) ? value : text.trim(),
    );
    if (Object.keys(params).length < chosen.length)
      throw new Error("Two parameters have the same name.");
    const at = byName(
      chosen.filter((one) => one.at?.trim()),
      (one) => one.at.trim().split(/\s*,\s*/),
    );
    const saved = await call("PUT", recipePath(checkedName(draft.name, "recipe")), {
      run_id: run.id,
      params,
      at,
    });
    go(recipeLink(saved.name));
  }
  openDialog({ title: "Save as a recipe", action: "Save", body, submit });
}

/** A step's arguments as a recipe will have them: as planned, but for those that a person edited. */
function argumentsOf(step, writes) {
  const write = writes.findLast((one) => one.step_id === step.id && one.outcome === "made");
  if (!write?.proposed_args) return Object.entries(step.args ?? {});
  return Object.entries(write.args).map(([name, value]) => [
    name,
    isSame(value, write.proposed_args[name]) ? step.args?.[name] : value,
  ]);
}

/** The arguments that the last plan spells out. Where two share a value, each names its places. */
function literalsOf(run, writes) {
  const found = new Map();
  for (const step of walk(run.plans.at(-1).steps, { intoLoops: true })) {
    for (const [name, value] of argumentsOf(step, writes)) {
      const text = asText(value);
      if (!["string", "number"].includes(typeof value) || !text || /\$\{|\n/.test(text)) continue;
      const key = `${name}=${text}`;
      if (!found.has(key)) found.set(key, { name, value, text, places: [] });
      found.get(key).places.push(`${step.id}.${name}`);
    }
  }
  const all = [...found.values()];
  const isShared = (one) => all.some((other) => other !== one && other.text === one.text);
  return all
    .slice(0, MOST_SUGGESTED)
    .map((one) => ({ ...one, at: isShared(one) ? one.places.join(", ") : "" }));
}

/** Import a recipe or, given its `name` and `text`, edit one. */
export function editYaml({ name: known, text = "", onSaved }) {
  const draft = { name: known ?? "", text };
  const name = known ? () => null : nameField(draft);
  async function onchange({
    target: {
      files: [file],
    },
  }) {
    if (!file) return;
    draft.name ||= file.name.replace(/\.ya?ml$/i, "");
    draft.text = await file.text();
  }
  const body = () => [
    !known && field("File", h("input", { type: "file", accept: ".yaml,.yml", onchange })),
    name(),
    field(
      "YAML",
      h("textarea.code.yaml", { ...bound(draft, "text"), required: true, spellcheck: "false" }),
    ),
  ];
  async function submit() {
    const headers = { "Content-Type": "application/yaml" };
    const saved = checkedName(draft.name, "recipe");
    await send("PUT", `${recipePath(saved)}/yaml`, { body: draft.text, headers });
    await onSaved(saved);
  }
  openDialog({ title: known ? `Edit ${known}` : "Import a recipe", action: "Save", body, submit });
}
