"""The five nodes as one conditional graph."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph

from planfold_graphs.nodes.executor import executor
from planfold_graphs.nodes.planner import planner
from planfold_graphs.nodes.progress_judge import progress_judge
from planfold_graphs.nodes.replan import replan
from planfold_graphs.nodes.synthesize import synthesize
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState, Update
from planfold_graphs.strategy import Strategy

GraphNode = Callable[[RunState, RunContext, Strategy], Awaitable[Update]]


# LangGraph would give each plain function a trip to a thread.
async def after_planning(state: RunState) -> Literal["executor", "synthesize"]:
    return "synthesize" if state.stop else "executor"


async def after_judging(state: RunState) -> Literal["executor", "replan", "synthesize"]:
    match state.verdict and state.verdict.verdict:
        case "continue":
            return "executor"
        case "replan":
            return "replan"
    return "synthesize"


async def after_drafting(state: RunState) -> Literal["progress_judge", "__end__"]:
    return "progress_judge" if state.status == "running" else "__end__"


def build_graph(
    bind: Callable[[GraphNode], Any], state: type[RunState] = RunState, **schemas: Any
) -> StateGraph[Any, Any, Any, Any]:
    """`bind` gives each node its run's context, in the way that the graph's host keeps it."""
    graph = StateGraph(state, **schemas)
    for node in (planner, executor, progress_judge, replan, synthesize):
        graph.add_node(node.__name__, bind(node))
    graph.add_edge(START, "planner")
    graph.add_conditional_edges("planner", after_planning)
    graph.add_edge("executor", "progress_judge")
    graph.add_conditional_edges("progress_judge", after_judging)
    graph.add_conditional_edges("replan", after_planning)
    graph.add_conditional_edges("synthesize", after_drafting, ["progress_judge", END])
    return graph
