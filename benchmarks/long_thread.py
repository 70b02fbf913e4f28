"""Whether a turn costs more in a long thread: its CPU and its prompts, at 20 turns and at 200.

    python -m benchmarks.long_thread

Each turn looks an order up, refunds it and answers, on a SQLite file. Exits with 1 past 1.5 times.
"""

import re
import sys
import time
from statistics import mean
from tempfile import TemporaryDirectory

from planfold import Agent, tool
from planfold.testing import ScriptedModel

LENGTHS, MOST_GROWTH = (20, 200), 1.5
# Prompts are shortened every four turns, so each figure is a mean over whole cycles.
THREADS, MEASURED = 3, 8


@tool
async def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, "total": 25, "notes": "Left with the neighbour. " * 20}


@tool(writes=True)
async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount:g} on {order_id}."


def plan(asked):
    order_id = re.findall(r"Goal: Refund order (\d+)", asked.prompt)[-1]
    paid = {"order_id": order_id, "amount": "${s1.total}"}
    look_up = {"id": "s1", "tool": "get_order", "args": {"order_id": order_id}}
    return {"steps": [look_up, {"id": "s2", "tool": "refund", "args": paid}]}


def turn(agent, model, thread, number):
    """Its CPU in milliseconds, and the bytes of its prompts."""
    model.calls.clear()
    began = time.process_time()
    run = agent.run(f"Refund order {1000 + number}", thread_id=thread, approve="none")
    assert run.status == "completed", run
    return 1000 * (time.process_time() - began), sum(len(c.prompt.encode()) for c in model.calls)


def main():
    model, laps = ScriptedModel(plan=plan, answer="It is refunded."), {n: [] for n in LENGTHS}
    with TemporaryDirectory() as folder:
        agent = Agent(model, [get_order, refund], db=f"sqlite:///{folder}/runs.db")
        for copy in range(THREADS):
            for length in LENGTHS:
                for number in range(1, length):
                    turn(agent, model, f"{length}/{copy}", number)
            # In turn, so that a busy machine slows both alike.
            for more in range(MEASURED):
                for length in LENGTHS:
                    laps[length].append(turn(agent, model, f"{length}/{copy}", length + more))
        agent.close()
    growth = []
    for place, name in enumerate(("CPU, ms", "prompts, bytes")):
        short, long = (mean(lap[place] for lap in laps[length]) for length in LENGTHS)
        growth.append(long / short)
        print(f"{name}: {short:,.0f} at 20 turns, {long:,.0f} at 200 ({long / short:.2f} times)")
    sys.exit(max(growth) > MOST_GROWTH)


if __name__ == "__main__":
    main()
