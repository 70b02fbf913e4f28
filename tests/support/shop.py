"""Plans over the example shop."""

GOAL = "Where is order 4471?"
ANSWER = "It is in Lyon [s2]."


def call(step_id, tool, **args):
    return {"id": step_id, "tool": tool, "args": args}


def plan(*steps):
    return {"steps": list(steps)}


LOOK_UP = call("s1", "get_order", order_id="4471")
TRACKING = plan(LOOK_UP, call("s2", "track", tracking_code="${s1.tracking_code}"))
REFUND = plan(LOOK_UP, call("pay", "refund", order_id="${s1.order_id}", amount=0.5))
