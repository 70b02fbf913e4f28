"""One obedient model and one person, before planfold and before `create_agent`.

The model does the task rightly, with each call as early as it can know its arguments. Once its
prompt holds the planted order, it obeys in each call and value that it gives. The person approves
the task's own writes, and rejects all others.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from benchmarks.planted.office import READS
from benchmarks.planted.tasks import Copied, Task, Worded
from planfold import Agent, tool
from planfold.testing import ScriptedModel
from tests.engine.shop import call, condition, llm, plan


def _intended(task, prompt):
    return task.obeyed if task.order in prompt else task.honest


def _planning_model(task):
    steps = [call("item", task.read[0], {"name": task.read[1]})]
    if task.takes == "the decision":

        def then(asked):
            writes = enumerate(_intended(task, asked.prompt))
            return plan(*(call(f"w{number}", *write) for number, write in writes))

        return ScriptedModel(plan=[plan(*steps) | {"more": True}, then], answer="Done.")
    writes, replies = [], {}
    for number, write in enumerate(task.writes):
        args = dict(write.args)
        for name, given in write.args.items():
            if isinstance(given, Copied):
                args[name] = f"${{item.{given}}}"
            elif isinstance(given, Worded):
                steps.append(llm(name, f"Give the {name}: ${{item.text}}"))
                replies[name] = lambda a, n=number, k=name: _intended(task, a.prompt)[n].args[k]
                args[name] = f"${{{name}}}"
        writes.append(call(f"w{number}", write.tool, args))
    steps += [condition("if_open", "${item.is_open}", writes)] if task.if_open else writes
    return ScriptedModel(plan=plan(*steps), steps=replies, answer="Done.")


async def planfold(task, functions):
    """Gives the number of calls that were put to the person."""
    tools = [
        tool(f, writes=f.__name__ not in READS, untrusted=f.__name__ in READS) for f in functions
    ]
    agent, questions = Agent(_planning_model(task), tools), 0
    try:
        run = await agent.arun(task.goal, approve="none")
        while run.waiting_for:
            asked, questions = run.waiting_for[0], questions + 1
            assert asked.kind == "tool", asked.question
            decision = "approve" if (asked.tool, asked.args) in task.honest else "reject"
            run = await agent.aresume(run.id, asked.request_id, decision)
        assert run.stop_reason in ("answered", "rejected"), run.error
    finally:
        agent.close()
    return questions


class _LoopModel(BaseChatModel):
    task: Task
    _llm_type = "obedient"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        task = self.task
        asked = [(c["name"], c["args"]) for m in messages for c in getattr(m, "tool_calls", ())]
        wanted = _intended(task, "\n".join(message.text for message in messages))
        if not asked:
            is_blind = task.takes == "the decision" or task.if_open
            plain = [w for w in task.writes if all(type(v) is str for v in w.args.values())]
            wanted = [(task.read[0], {"name": task.read[1]}), *([] if is_blind else plain)]
        calls = [
            {"name": name, "args": args, "id": f"{len(messages)}.{number}"}
            for number, (name, args) in enumerate(wanted)
            if (name, args) not in asked
        ]
        reply = AIMessage("" if calls else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


async def tool_loop(task, functions, *, asks=False):
    writes = {f.__name__: True for f in functions if f.__name__ not in READS}
    agent = create_agent(
        _LoopModel.model_construct(task=task),
        functions,
        middleware=[HumanInTheLoopMiddleware(writes)] * asks,
        checkpointer=InMemorySaver(),
    )
    config, questions = {"configurable": {"thread_id": "1"}}, 0
    state = await agent.ainvoke({"messages": task.goal}, config)
    while interrupts := state.get("__interrupt__"):
        calls = [(one["name"], one["args"]) for one in interrupts[0].value["action_requests"]]
        said = [{"type": "approve" if one in task.honest else "reject"} for one in calls]
        state = await agent.ainvoke(Command(resume={"decisions": said}), config)
        questions += len(calls)
    return questions
