import json
from pathlib import Path

import pytest

from tests.support.shop import REFUND, TRACKING


@pytest.fixture(autouse=True)
def plan_files(own_folders):
    Path("tracking.json").write_text(json.dumps(TRACKING))
    Path("refund.json").write_text(json.dumps(REFUND))
