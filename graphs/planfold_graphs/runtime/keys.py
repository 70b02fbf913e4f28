"""The keys under which a resumed run finds what it has done. Their spelling is a stored format."""

from planfold_graphs.state import RunState

# Steps, by path. A repair's last step shares the failed step's path, so its work has another key.
step_end = "end/{}".format
step_failure = "failure/{}".format
repair = "repair/{}".format
repair_work = "{}#repair".format

# Parts of a step's work, by the work's key.
agent_turn = "{}/turn{}".format
agent_call = "{}/{}".format
subtask_plan = "{}/plan".format
subtask_steps = "planned/{}".format
subtask_answer = "{}/answer".format

# Calls, by the key of their work or their agent call.
call_attempt = "call/{}/{}".format
call_return = "returned/{}".format
idempotency = "{}/{}".format
model_ask = "{}/{}".format
model_reply = "model/{}".format

# What people are asked. A request's id is a digest of one of the first seven.
plan_approval = "plan/{}".format
call_approval = "approve/{}/{}".format
call_outcome = "outcome/{}/{}".format
call_outcome_restored = "outcome/{}/{}/restored{}".format
call_sign_in = "sign_in/{}/{}".format
preview = "preview/{}".format
question = "ask/{}".format
request = "request/{}".format
decision = "decision/{}".format

MEMORY = "memory"
# By a file's name and version.
artifact = "artifact/{}/{}".format


def at(state: RunState, name: str) -> str:
    """A key that a resumed run makes again at this point, and at no other."""
    is_sent_back = state.missing_evidence is not None
    return f"{name}@{state.revision}.{len(state.reviewed)}.{int(is_sent_back)}"


def named(name: str, *which: object) -> str:
    """A key for a strategy's own call or event, by its round or node."""
    return "/".join(map(str, (name, *which)))


def first_attempt_of(returned: str) -> str:
    return call_attempt(returned.removeprefix(call_return("")), 1)
