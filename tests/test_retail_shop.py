"""The retail race's tools, against the outcomes that the data records."""

import json
from contextlib import nullcontext

import pytest

from benchmarks.retail.shop import Refused, Shop, in_cents
from tests.support.data import data_path, data_rows


def test_the_gold_actions_of_every_task_give_its_changes():
    shop = Shop(json.loads(data_path("retail/db.json").read_text(encoding="utf-8")))
    tasks = data_rows("retail/tasks.jsonl")
    assert any(task["changes"] for task in tasks)
    for task in tasks:
        shop.reset()
        for action in task["actions"]:
            with pytest.raises(Refused) if "error" in action else nullcontext():
                shop.call(action["tool"], action["args"])
        assert in_cents(shop.changes()) == in_cents(task["changes"]), task["id"]
