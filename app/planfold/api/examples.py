"""The example bodies that /docs offers."""

from fastapi.openapi.models import Example

_PLAN = {
    "steps": [
        {"id": "net", "tool": "calculate", "args": {"expression": "3 * 19.90"}},
        {"id": "gross", "tool": "calculate", "args": {"expression": "${net} * 1.2"}},
    ]
}

GOALS: dict[str, Example] = {
    "goal": {"summary": "A goal", "value": {"goal": "What is 17% of 2,340, plus 12?"}},
    "strict": {
        "summary": "A goal with criteria, a budget and a typed answer",
        "value": {
            "goal": "How many days are left in this year?",
            "success_criteria": "Uses today's real date.",
            "limits": {"max_model_calls": 6, "max_seconds": 60},
            "output_schema": {
                "type": "object",
                "properties": {"days": {"type": "integer"}},
                "required": ["days"],
            },
        },
    },
}
PLANS: dict[str, Example] = {
    "plan": {"summary": "A ready plan, which needs no model", "value": {"plan": _PLAN}},
}
EDITS: dict[str, Example] = {
    "edit": {
        "summary": "Replace the last step",
        "value": {
            "plan": _PLAN,
            "remove": ["gross"],
            "add": [{"id": "half", "tool": "calculate", "args": {"expression": "${net} / 2"}}],
        },
    },
}
DECISIONS: dict[str, Example] = {
    "approve": {"summary": "Approve", "value": {"request_id": "req_1", "decision": "approve"}},
    "edit": {
        "summary": "Change a write's arguments",
        "value": {
            "request_id": "req_1",
            "decision": "edit",
            "value": {"order_id": "4471", "amount": 10},
        },
    },
}
RECIPES: dict[str, Example] = {
    "plan": {"summary": "From a plan", "value": {"plan": _PLAN, "params": {"price": 19.9}}},
    "run": {
        "summary": "From a run that went well",
        "value": {"run_id": "run_1", "params": {"courier": "Kestrel"}},
    },
}
SCHEDULES: dict[str, Example] = {
    "weekly": {
        "summary": "Mondays at 9:00",
        "value": {"cron": "0 9 * * MON", "timezone": "Europe/Paris", "request": {"plan": _PLAN}},
    },
}
_MESSAGE = {"role": "user", "content": "What is 17% of 2,340?"}
CHATS: dict[str, Example] = {"chat": {"value": {"model": "planfold", "messages": [_MESSAGE]}}}
UI_INPUTS: dict[str, Example] = {
    "message": {"value": {"threadId": "t1", "runId": "r1", "messages": [{"id": "m1", **_MESSAGE}]}}
}
