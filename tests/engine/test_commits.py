"""Which entries of a journal are stored together."""

from planfold import tool
from planfold_graphs.admission import admit, parse_request
from planfold_graphs.runner import drive
from planfold_graphs.runtime.config import EngineConfig
from tests.engine.contexts import context_after
from tests.engine.shop import call


async def test_a_chain_takes_one_commit_a_step_and_stores_each_start_before_its_call():
    commits, stored_before_call = [], []

    def note(batch):
        commits.append([(e.event.type, getattr(e.event, "step_id", None)) for e in batch])

    @tool
    async def increment(number: int) -> int:
        stored_before_call.append(commits[-1])
        return number + 1

    steps = [call(f"s{n}", "increment", {"number": f"${{s{n - 1}}}" if n else 0}) for n in range(4)]
    engine = EngineConfig(tools={"increment": increment})
    request = admit(parse_request({"plan": steps}), engine)

    await drive(context := context_after([], request, engine, note))

    assert context.journal.run.answer == 4
    assert stored_before_call[1:] == [
        [("step.completed", f"s{n - 1}"), ("step.started", f"s{n}")] for n in range(1, 4)
    ]
