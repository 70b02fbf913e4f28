"""The CPU seconds that a long preview takes in a real service, with and without rules.

    python -m benchmarks.previews

Exits with 1 if the time for one write grows by more than half from 500 writes to 5,000.
"""

import json
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from planfold import Client, tool
from tests.engine.shop import call, each
from tests.support.service import process

SIZES, GROWTH_TARGET = (500, 5000), 1.5
RULES = {
    "no rule": None,
    "a cap on the run": "${sum(writes[?tool == 'refund'].args.amount)} + ${args.amount} > 1e9",
    "one refund an order": "${length(writes[?args.order_id == ${args.order_id}])} > 0",
}


@tool
async def overdue(count: int) -> list[dict]:
    return [{"id": f"order-{n}", "due": 5 + n % 90} for n in range(count)]


@tool(writes=True, key=["order_id"], describe=lambda order_id, amount: f"{amount} to {order_id}")
async def refund(order_id: str, amount: float) -> str:
    return "Refunded."


def spent(server):
    return sum(server.cpu_times()[:2])


def seconds(client, server, count):
    """Until the preview, and from its approval to the end."""
    paying = call("pay", "refund", {"order_id": "${item.id}", "amount": "${item.due}"})
    steps = [call("due", "overdue", {"count": count}), each("all", "${due}", paying)]
    started, limits = spent(server), {"max_steps": 10_000}
    run = client.run(plan={"steps": steps}, approve="preview", limits=limits)
    shown, [asked] = spent(server), run.waiting_for
    run = client.resume(run.id, asked.request_id, "approve")
    assert (run.status, len(asked.writes), len(run.writes)) == ("completed", count, count)
    return shown - started, spent(server) - shown


def main():
    tools, growths = str(Path(__file__).resolve()), []
    root = {"PYTHONPATH": ":".join(filter(None, sys.path))}
    print("| Rule | Writes | To the preview, s | From its approval to the end, s |")
    for name, when in RULES.items():
        rules = json.dumps([{"tool": "refund", "when": when, "then": "deny"}] if when else [])
        serve = ("serve", "--port", "0", "--tools", tools, "--db", "sqlite:///runs.db")
        with (
            TemporaryDirectory() as folder,
            chdir(folder),
            process(*serve, PLANFOLD_RULES=rules, **root) as child,
            Client(child.url) as client,
        ):
            server = psutil.Process(child.pid)
            seconds(client, server, 20)  # the first run pays for imports
            taken = {count: seconds(client, server, count) for count in SIZES}
        for count, (before, after) in taken.items():
            print(f"| {name} | {count:,} | {before:.1f} | {after:.1f} |", flush=True)
        few, many = (sum(taken[count]) / count for count in SIZES)
        growths.append(many / few)
    return int(max(growths) > GROWTH_TARGET)


if __name__ == "__main__":
    sys.exit(main())
