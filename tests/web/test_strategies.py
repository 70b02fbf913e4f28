from playwright.sync_api import expect

from planfold import Agent
from tests.strategies.scenarios import OPTIONS, SCRIPTS, library, scripted, searches
from tests.web.driving import expect_run, region

TOLD = {
    "babyagi": "Task queueB",
    "lats": "Look elsewhere.",
    "reflexion": "Round 1 fell short",
    "revisor": "To look up: a",
}
TREES = {"tree_of_thoughts", "lats"}


def test_a_run_of_each_strategy_is_shown(page, serve, tmp_path):
    db = f"sqlite:///{tmp_path}/runs.db"
    api = serve(db=db)
    for strategy in SCRIPTS:
        agent = Agent(scripted(strategy), [library()[0]], db=db)
        run = agent.run(f"Use {strategy}", strategy=strategy, options=OPTIONS.get(strategy, {}))
        page.goto(f"{api.url}/#/runs/{run.id}")
        expect(page.get_by_role("heading", level=1)).to_have_text(run.goal)
        expect_run(page, "completed")
        expect(region(page, "Answer")).to_contain_text("It is 42.")
        expect(region(page, "Activity")).to_contain_text(TOLD.get(strategy, "Ended: answered"))
        drawing = page.get_by_role("group", name="Search tree" if strategy in TREES else "Plan")
        expect(drawing.get_by_role("button").first).to_be_visible()


def test_stages_are_drawn_as_one_plan_and_not_as_replans(page, serve, tmp_path):
    db = f"sqlite:///{tmp_path}/runs.db"
    api = serve(db=db)
    stages = [{**searches(query), "more": True} for query in "ab"]
    model = scripted("plan_execute", plan=[*stages, {"steps": [], "answer": "It is 42."}])

    page.goto(f"{api.url}/#/runs/{Agent(model, [library()[0]], db=db).run('Find it').id}")

    expect(region(page, "Answer")).to_contain_text("It is 42.")
    expect(
        page.get_by_role("group", name="Plan").get_by_role("button", name="search")
    ).to_have_count(2)
    expect(region(page, "Activity")).to_contain_text("Stage 2")
    expect(region(page, "Activity")).not_to_contain_text("replan", ignore_case=True)
