from planfold.testing import ScriptedModel
from tests.strategies.harness import prompts, purposes, ride, tasks
from tests.strategies.scenarios import library, scripted

ECHO = {f"task{n}": f"result {n}" for n in range(1, 9)}


def thinking(*texts, is_met=None):
    return tasks(*texts, is_met=is_met, needs_tools=False)


def queues(done):
    return ["".join(task.text for task in event.tasks) for event in done.events("queue.updated")]


async def test_a_result_creates_a_task_that_is_put_first_and_sees_that_result():
    model = scripted("babyagi")
    search, calls = library()
    done = await ride("babyagi", model, [search])

    assert (queues(done), calls) == (["AB", "CB"], ["a", "c"])
    assert list(done.run.steps) == ["task1", "task3"]  # the goal was met with B still waiting
    assert "Half." in next(call.prompt for call in model.calls if call.step_id == "task3")
    assert "1. B\n2. C" in prompts(model, "priorities")[0]


async def test_no_task_runs_twice():
    again = thinking("Count  sheep", "add 2+3!", "Add 2*3", " ", is_met=False)
    model = ScriptedModel(
        tasks=[thinking("count sheep.", "Add 2+3", "Count sheep"), again],
        priorities={"order": [1, 2]},
        steps=ECHO,
        answer="Some.",
    )
    done = await ride("babyagi", model)
    assert [step.description for step in done.run.plan.steps] == [
        "count sheep.",
        "Add 2+3",
        "Add 2*3",
    ]
    assert done.ending == ("partial", "no_progress")


async def test_a_careless_order_loses_no_task_and_the_queue_is_bounded():
    model = ScriptedModel(
        tasks=[thinking(*"ABCDEF"), thinking(is_met=False)],
        priorities=[{"order": [3, 3, 99, 0]}, "no idea"],
        steps=ECHO,
        answer="Some.",
    )
    done = await ride("babyagi", model, options={"max_queue": 4})
    assert queues(done) == ["ABCD", "DBC", "BC", "C"]


async def test_rounds_run_out_on_a_model_that_always_has_another_task():
    model = ScriptedModel(
        tasks=[thinking("A"), *(thinking(text, is_met=False) for text in "BCD")],
        steps=ECHO,
        answer="Some.",
    )
    done = await ride("babyagi", model, limits={"max_rounds": 3})
    assert (done.ending, len(done.run.steps)) == (("partial", "budget"), 3)
    assert "priorities" not in purposes(model)


async def test_the_model_cannot_declare_a_failed_task_a_success():
    model = ScriptedModel(
        tasks=[tasks("Save it"), tasks(is_met=True)], steps={"task1": "Saved."}, answer="No."
    )
    done = await ride("babyagi", model, [library()[0]])
    assert done.ending == ("failed", "step_failed")


async def test_an_answer_that_lacks_something_reopens_the_queue():
    model = ScriptedModel(
        tasks=[thinking("A"), thinking(is_met=True), thinking("B", is_met=True)],
        steps=ECHO,
        answer=["MISSING: the date", "Both."],
    )
    done = await ride("babyagi", model)
    assert (queues(done), done.run.answer) == (["A", "B"], "Both.")
    assert "the date" in prompts(model, "tasks")[2]
