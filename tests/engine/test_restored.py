"""A run from a backup may have made any write that it had not made by then."""

import pytest

from planfold import tool
from planfold_graphs.contract.request import Decision
from planfold_graphs.runner import abort, mark_restored
from planfold_graphs.state import Stop
from tests.engine.shop import ask, call
from tests.strategies.harness import resumed, ride


@tool(writes=True)
def pay() -> None:
    raise OSError("The line dropped.")


async def restored(*steps, **request):
    done = await ride("plan_execute", None, [pay], goal=None, plan=list(steps), **request)
    mark_restored(done.context.journal)
    await done.context.journal.stored()
    return resumed(done.context.config, done.context.request, done.rows)


@pytest.mark.parametrize("way", ["reject", "cancel"])
async def test_a_write_that_waited_at_the_backup_stays_unknown_unless_a_person_says(way):
    back = await restored(call("p", "pay"))

    if way == "reject":
        back = await back.decide("reject")
    else:
        abort(back.context, Stop.because("cancelled", "Cancelled."))

    assert [write.outcome for write in back.run.writes] == ["unknown"]


async def test_a_question_that_was_open_at_the_backup_gives_way_to_one_that_tells_of_it():
    back = await restored(ask("q", "Go on?"), call("p", "pay"), approve="none")

    answer = Decision(request_id=back.run.waiting_for[0].request_id, decision="answer", value="yes")
    [asked] = (await back.go([answer])).run.waiting_for

    assert "The line dropped" in asked.question and "restored from a backup" in asked.question
