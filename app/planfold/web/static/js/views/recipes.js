// The list of recipes, and one recipe with the form that runs it.

import { call, get, send } from "../api.js";
import { h } from "../dom.js";
import { PlanGraph } from "../graph/plan-graph.js";
import { isSame } from "../json.js";
import { Task, button, download, iconButton, submitOnModifiedEnter } from "../parts/controls.js";
import { confirmDeletion } from "../parts/dialog.js";
import { Fields } from "../parts/fields.js";
import { go } from "../route.js";
import { Run } from "../run/fold.js";
import { startRun } from "../service.js";
import { RunFiles } from "./files.js";
import { flowView } from "./call-notes.js";
import { editYaml, recipeLink, recipePath } from "./recipe-dialogs.js";

export class RecipeList {
  title = "Recipes";
  #task = new Task();
  #recipes = null;

  constructor() {
    this.#task.run(async () => (this.#recipes = (await get("recipes")).recipes));
  }

  view() {
    const card = ({ name, description, params, required }) => {
      const tags = [...Object.keys(params), ...required].map((one) => h("span.tag", one));
      return h(
        "a.idea",
        { href: recipeLink(name) },
        h("b", name),
        description,
        h("span.actions", tags),
      );
    };
    const bring = () => editYaml({ onSaved: (name) => go(recipeLink(name)) });
    return h(
      "div.page",
      h("header.line", h("h1", "Recipes"), button("Import YAML", bring, { symbol: "upload" })),
      h("p.lead", "Plans that worked, kept by name. They run with no planner."),
      this.#task.view(),
      this.#recipes?.length === 0 &&
        h("p.panel.none", "None yet. Open a run that went well, and choose “Save as recipe”."),
      h("div.ideas", this.#recipes?.map(card)),
    );
  }
}

/** The form for a recipe's parameters, with `values` filled in. */
export function parameterFields({ params, required }, values) {
  const needed = { type: "string", description: "Required.", isRequired: true };
  const properties = Object.fromEntries([
    ...Object.entries(params).map(([name, value]) => [name, { type: typeof value, default: value }]),
    ...required.map((name) => [name, needed]),
  ]);
  return new Fields(values, properties, { isBlankLeftOut: true });
}

export class RecipePage {
  #task = new Task();
  #graph = new PlanGraph();
  #recipe = null;
  #fields;
  #preview;
  #files = new RunFiles();
  #flows = [];

  constructor(name) {
    this.title = name;
    this.#task.run(() => this.#load());
  }

  async #load() {
    const recipe = await get(recipePath(this.title));
    this.#fields = parameterFields(recipe, recipe.params);
    [this.#recipe, this.#preview] = [recipe, Run.of(recipe.plan)];
    const { plan, files } = recipe;
    this.#flows = (await call("POST", "plans/validate", { plan, files })).flows;
  }

  #start = async () => {
    const [name, params] = [this.title, this.#fields.values()];
    if (!isSame(await get(recipePath(name)), this.#recipe)) {
      await this.#load();
      throw new Error("Nothing was run: the recipe has been changed. This is how it is now.");
    }
    await startRun({ recipe: name, params, metadata: { recipe: name } });
  };

  view() {
    const name = this.title;
    if (!this.#recipe) return h("div.page", h("h1", name), this.#task.view());
    const withYaml = (use) => () =>
      this.#task.run(async () => use(await (await send("GET", `${recipePath(name)}/yaml`)).text()));
    const remove = () =>
      confirmDeletion(`Delete ${name}?`, "The runs that were started from it stay.", async () => {
        await call("DELETE", recipePath(name));
        go("#/recipes");
      });
    return h(
      "div.page.recipe",
      h(
        "header.line",
        h("h1", name),
        iconButton(
          "pen",
          "Edit as YAML",
          withYaml((text) => editYaml({ name, text, onSaved: () => this.#load() })),
        ),
        iconButton(
          "download",
          "Export as YAML",
          withYaml((text) => download(`${name}.yaml`, text)),
        ),
        iconButton("trash", "Delete the recipe", remove),
      ),
      this.#recipe.description && h("p.lead", this.#recipe.description),
      this.#files.givenView(this.#recipe.files),
      h(
        "form.panel",
        { onsubmit: () => this.#task.run(this.#start), onkeydown: submitOnModifiedEnter },
        this.#fields.view() || h("p.empty", "It has no parameters."),
        button("Run", null, { look: "primary", symbol: "play", "aria-busy": this.#task.isBusy }),
      ),
      this.#task.view(),
      this.#flows.map(flowView),
      this.#graph.view(this.#preview, this.#preview.plans[0], null),
    );
  }
}
