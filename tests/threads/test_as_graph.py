"""`Agent.as_graph()`, alone and in a graph of the user's own."""

import asyncio
import re
from contextlib import contextmanager

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, Send

from planfold import Agent, PlanfoldError, tool
from planfold.testing import ScriptedModel
from tests.support.shop import call, plan
from tests.threads.test_secrets import SECRETS, whoami

THREAD = {"configurable": {"thread_id": 7}}
YES = Command(resume={"decision": "approve"})
PAY = {"messages": [("user", "Pay")]}


def pays(*amounts):
    return plan(*(call(f"p{n}", "pay", amount=n) for n in amounts))


def reply(text):
    return {"steps": [], "more": False, "answer": text}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def desk(paid):
    @tool(writes=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    @contextmanager
    def opened(db=None, **script):
        model = ScriptedModel(**{"answer": "Done [p1].", **script})
        with Agent(model, [pay, whoami], db=db) as agent:
            agent.model = model
            yield agent

    return opened


def around(node, checkpointer, **options):
    graph = StateGraph(MessagesState).add_node("desk", node, **options)
    return graph.add_edge(START, "desk").compile(checkpointer)


def asked(state):
    [interrupt] = state["__interrupt__"]
    return interrupt.value


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("form", ["invoke", "ainvoke"])
@pytest.mark.parametrize("is_nested", [False, True])
async def test_each_request_is_an_interrupt_that_needs_its_own_answer(
    desk, paid, is_nested, form, durability
):
    async def give(value):
        if form == "invoke":
            return await asyncio.to_thread(graph.invoke, value, THREAD, durability=durability)
        return await graph.ainvoke(value, THREAD, durability=durability)

    with desk(plan=pays(1, 2), replan=pays(3)) as agent:
        saver = InMemorySaver()
        graph = around(agent.as_graph(), saver) if is_nested else agent.as_graph(saver)
        assert asked(await give(PAY))["args"] == {"amount": 1}
        assert "`decision`" in asked(await give(Command(resume={"decision": "sure"})))["error"]
        second = asked(await give(YES))
        assert (asked(await give(None)), second["args"], paid) == (second, {"amount": 2}, [1])
        await give(Command(resume={"decision": "revise", "value": "Make it 3"}))
        state = await give(YES)
        [run] = (await agent.athread("7")).runs

    assert (paid, [*state], len(state["messages"])) == ([1, 3], ["messages"], 2)
    answer = state["messages"][-1]
    assert (type(answer), answer.content, answer.id) == (AIMessage, "Done.", run.id)
    assert answer.response_metadata["status"] == "completed"


def test_it_goes_on_from_the_files_alone_and_a_replay_repeats_no_write(desk, paid):
    def in_a_new_process(value, config=THREAD):
        with (
            desk("sqlite:///runs.db", plan=pays(1, 2)) as agent,
            SqliteSaver.from_conn_string("graph.db") as saver,
        ):
            graph = around(agent.as_graph(), saver)
            state = graph.invoke(value, config)
            return state, graph.get_state(THREAD).config, agent.thread("7").runs

    _, at_first, _ = in_a_new_process(PAY)
    in_a_new_process(YES)
    assert asked(in_a_new_process(None)[0])["args"] == {"amount": 2}
    state, _, runs = in_a_new_process(YES)
    assert (state["messages"][-1].content, len(runs), paid) == ("Done.", 1, [1, 2])
    in_a_new_process(None, at_first)
    assert paid == [1, 2]


@pytest.mark.parametrize("config", [THREAD, {}])
def test_a_node_that_is_retried_gets_its_run_again(desk, paid, config):
    replies = []

    def node(state):
        replies.append(graph.invoke(PAY)["messages"][-1].id)
        if len(replies) == 1:
            raise ConnectionError

    with desk(plan=pays(1)) as agent:
        graph, retry = agent.as_graph(approve="none"), RetryPolicy(0, jitter=False)
        around(node, InMemorySaver() if config else None, retry_policy=retry).invoke(PAY, config)

    assert (paid, len(replies), len(set(replies))) == ([1], 2, 1)


def test_earlier_messages_are_each_shown_once_and_a_system_message_is_instructions(desk):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    first = [("system", "Speak French."), ("user", "I am Ada"), ("ai", "Hello Ada"), ("user", "Q1")]
    later = [("ai", "Passed on by triage"), HumanMessage([{"type": "text", "text": "Q2"}, picture])]
    with desk(plan=[reply("A1"), reply("A2")]) as agent:
        graph = agent.as_graph(InMemorySaver(), instructions="Be brief.")
        graph.invoke({"messages": first}, THREAD)
        graph.invoke({"messages": later}, THREAD)

    opening, prompt = (one.prompt for one in agent.model.calls)
    assert "I am Ada" in opening and "Hello Ada" in opening
    assert prompt.startswith("Be brief.\n\nSpeak French.") and "cannot open: image" in prompt
    assert [prompt.count(said) for said in ("Q1", "A1", "Q2", "triage", "French")] == [1] * 5


def test_a_new_message_in_the_place_of_a_decision_cancels_the_run(desk, paid):
    with desk(plan=[pays(1), reply("All right.")]) as agent:
        graph = around(agent.as_graph(), InMemorySaver())
        graph.invoke(PAY, THREAD)
        state = graph.invoke({"messages": [("user", "Forget it")]}, THREAD)
        assert [run.status for run in agent.thread("7").runs] == ["cancelled", "completed"]
        assert [(one.id, one.run_count) for one in agent.threads().threads] == [("7", 2)]
        agent.delete_thread("7")
        assert agent.threads().threads == []

    assert (state["messages"][-1].content, paid) == ("All right.", [])


def test_parallel_branches_each_have_a_run(desk, paid):
    with desk(plan=lambda call: pays(int(re.search(r"Pay (\d)", call.prompt)[1]))) as agent:
        graph = StateGraph(MessagesState).add_node("desk", agent.as_graph())
        branches = [Send("desk", {"messages": [("user", f"Pay {n}")]}) for n in (1, 2, 3)]
        graph = graph.add_conditional_edges(START, lambda _: branches).compile(InMemorySaver())
        waiting = graph.invoke(PAY, THREAD)["__interrupt__"]
        graph.invoke(Command(resume={one.id: YES.resume for one in waiting}), THREAD)

    assert sorted(paid) == [1, 2, 3]


def test_a_config_gives_secrets_that_no_checkpoint_keeps_and_widens_nothing(desk):
    def config(**fields):
        return {"configurable": {"thread_id": "t", "planfold": fields}}

    with desk(plan=plan(call("me", "whoami"), *pays(1)["steps"])) as agent:
        graph = around(agent.as_graph(), saver := InMemorySaver())
        graph.invoke(PAY, config(secrets=SECRETS))
        assert agent.thread("t").runs[0].steps["me"].output["is_right"]
        with pytest.raises(PlanfoldError, match="may have only"):
            graph.invoke(PAY, config(approve="none"))
        with pytest.raises(PlanfoldError, match="none from the user"):
            agent.as_graph().invoke({"messages": [("system", "Hi")]})
        with pytest.raises(PlanfoldError, match="Did you mean approve"):
            agent.as_graph(aprove="none")

    assert "velvet" not in str([*saver.list(None)])


def test_a_preview_is_one_interrupt(desk, paid):
    with desk(plan=pays(1, 2, 3)) as agent:
        graph = agent.as_graph(InMemorySaver(), approve="preview")
        shown = asked(graph.invoke(PAY, THREAD))
        edits = {"p1": None, "p2": {"amount": 5}}
        state = graph.invoke(Command(resume={"decision": "edit", "value": edits}), THREAD)

    assert (shown["kind"], [w["args"]["amount"] for w in shown["writes"]]) == ("preview", [1, 2, 3])
    assert (paid, [*state]) == ([5, 3], ["messages"])
