"""Language Agent Tree Search: Monte Carlo tree search over tool calls.

A round expands one node. The executor makes the new calls, and the judge scores them and
backpropagates. A rollout follows the best new child until its path ends; the next starts at the
leaf that UCB selects.
"""

import math
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from planfold_graphs.basics.values import digest, to_text
from planfold_graphs.contract.events import NodeStatistics, SearchBackpropagated
from planfold_graphs.errors import Issue, PlanError
from planfold_graphs.llm.model import ReplySchema
from planfold_graphs.llm.replies import UnusableReply, json_object
from planfold_graphs.llm.strict import TEXT, record
from planfold_graphs.plan.display import describe
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.revision import with_fresh_ids
from planfold_graphs.plan.validation import validated
from planfold_graphs.plan.wire import plan_schema, read_steps
from planfold_graphs.policies import rounds, search
from planfold_graphs.policies.answering import as_stated, from_evidence
from planfold_graphs.prompts.evidence import evidence
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Draft, Options, PolicyContext, Strategy

_ROOT = "n0"
_LESSONS_KEPT = 6


class LatsOptions(Options):
    breadth: int = Field(3, ge=1, le=20, description="Tool calls tried from one node at a time.")
    depth: int = Field(5, ge=1, le=50, description="Tool calls on one path.")
    exploration: float = Field(1.0, ge=0, le=100, description="The weight of UCB's second term.")
    threshold: float = Field(0.8, gt=0, le=1, description="The score that an answer must reach.")


Context = PolicyContext[LatsOptions]


class TreeNode(search.Node):
    # The same for two nodes that take the same action.
    action: str = ""
    visits: int = 0
    total: float = 0
    # An answer, a failed call, or a node from which nothing new can be tried.
    is_closed: bool = False
    needs_reflection: bool = False

    @property
    def value(self) -> float:
        return self.total / self.visits if self.visits else 0


class Tree(BaseModel):
    nodes: dict[str, TreeNode] = {_ROOT: TreeNode(id=_ROOT)}
    round: int = 0
    # The node with which the rollout goes on.
    ahead: str | None = None
    solution: str | None = None
    lessons: list[str] = []

    def path(self, node: TreeNode) -> list[TreeNode]:
        """From the root to `node`."""
        return [*(self.path(self.nodes[node.parent]) if node.parent else ()), node]

    def children(self, node: TreeNode) -> list[TreeNode]:
        return [child for child in self.nodes.values() if child.parent == node.id]

    def leaf(self, exploration: float) -> TreeNode:
        """Descend by UCB. A node whose children are all closed is a leaf again."""

        def bound(child: TreeNode) -> float:
            return child.value + exploration * math.sqrt(math.log(node.visits) / child.visits)

        node = self.nodes[_ROOT]
        while children := [child for child in self.children(node) if not child.is_closed]:
            node = max(children, key=bound)
        return node


async def expand(state: RunState, context: Context) -> list[Step]:
    with rounds.notes(state, Tree) as tree:
        search.announce(context.journal, search.Node(id=_ROOT, text=str(context.request.goal)))
        await _reflect(tree, state, context)
        node = tree.nodes[tree.ahead] if tree.ahead else tree.leaf(context.options.exploration)
        tree.round += 1
        search.select(context.journal, tree.round, [node.id])
        steps: list[Step] = []
        with search.unless_unusable(is_vital=not node.visits):
            steps = _grow(tree, node, *await _propose(tree, node, state, context), state, context)
        node.is_closed = all(child.is_closed for child in tree.children(node))
        node.needs_reflection = node.is_closed and node.id != _ROOT and not tree.children(node)
        return steps


async def evaluate(state: RunState, context: Context) -> Verdict:
    async def score(node: TreeNode) -> None:
        result = state.results.get(node.step_id or "")
        node.is_closed = not (result and result.status == "completed")
        if node.is_closed and not node.is_final:
            why = result and (result.error.message if result.error else result.reason)
            search.set_score(
                context.journal, node, 0, f"The call failed: {why or 'it was not made.'}"
            )
        else:
            subject = "answer" if node.is_final else "actions"
            await search.score_by_model(context, node, subject, _story(tree, node, state))
        node.needs_reflection = node.is_closed

    with rounds.notes(state, Tree) as tree:
        fresh = [node for node in tree.nodes.values() if node.parent and not node.visits]
        await rounds.side_by_side(context, score, fresh)
        _backpropagate(tree, fresh, context.journal)
        ranked = search.best_first(fresh)
        tree.ahead = ranked[0].id if ranked and not ranked[0].is_closed else None
        for node in ranked:
            if node.is_final and (node.score or 0) >= context.options.threshold:
                tree.solution = node.id
                search.select(context.journal, tree.round, [node.id], is_final=True)
                return Verdict(verdict="finish", reason=f"{node.id} answers: {node.reason}")
        if tree.nodes[_ROOT].is_closed:
            return rounds.ending_short("no_progress", "The search has nothing left to try.")
        return rounds.another_round("No answer has reached the threshold.")


async def answer(state: RunState, context: Context) -> Draft:
    tree = Tree.model_validate(state.notes)
    if tree.solution is None:
        return await from_evidence(state, context)
    return await as_stated(state, context, tree.nodes[tree.solution].text)


async def _propose(
    tree: Tree, node: TreeNode, state: RunState, context: Context
) -> tuple[list[Step], str | None]:
    """Other calls that could follow `node`, and an answer if its path holds one."""
    known = [one.step_id for one in tree.path(node) if one.step_id]
    bounds = replace(context.bounds, known=[*known, *_given(tree, state)], kinds=["tool"])
    tools = context.tools if len(known) < context.options.depth else {}
    box = await toolbox(tools, str(context.request.goal))
    plan = plan_schema(box.offered, bounds.kinds, has_unlisted_tools=box.has_unlisted)
    fields = plan["properties"] if tools else {}
    schema = record(thought=TEXT, **fields, answer={"type": ["string", "null"]})
    request = context.prompt(
        "planner",
        "actions",
        tools=box.listing,
        breadth=context.options.breadth,
        story=_story(tree, node, state),
        tried=[rounds.clipped(child.text) for child in tree.children(node)],
        lessons=tree.lessons,
    )
    wire = ReplySchema("actions", {**schema, "$defs": plan["$defs"]} if tools else schema)

    def read(text: str) -> tuple[list[Step], str | None]:
        said = json_object(text, "answer")
        listed = said.get("steps") if tools else None
        if not isinstance(listed, list | None):
            raise UnusableReply('"steps" must be a list.')
        calls: list[Step] = []
        issues: list[Issue] = []
        for item in listed or ():
            try:
                calls += validated(read_steps([_named(item)], tools, bounds.known), bounds).steps
            except PlanError as error:
                issues += error.issues
        answer = None if said["answer"] is None else to_text(said["answer"]).strip()
        if issues and not (calls or answer):
            raise PlanError(issues)
        return calls, answer

    how = CallOptions(key=keys.named("actions", tree.round))
    return await context.gateway.read(replace(request, schema=wire), how, read)


def _named(item: Any) -> Any:
    """Calls are alternatives, so none may refer to another by the id that the model gave it."""
    return {**item, "id": "call"} if isinstance(item, dict) else item


def _grow(
    tree: Tree,
    node: TreeNode,
    calls: list[Step],
    answer: str | None,
    state: RunState,
    context: Context,
) -> list[Step]:
    """Give `node` a child for each action that is new there, and the steps that take them."""
    seen = {one.action for one in (*tree.path(node), *tree.children(node))}

    def add(child: TreeNode) -> None:
        seen.add(child.action)
        tree.nodes[child.id] = child
        search.announce(context.journal, child)

    steps: list[Step] = []
    taken = rounds.taken_ids(state, context)
    for call in calls:
        assert isinstance(call, ToolStep)
        action, name = digest(call.tool, call.args), f"n{len(tree.nodes)}"
        if action not in seen and len(steps) < context.options.breadth:
            steps += with_fresh_ids([call.model_copy(update={"id": name})], taken)
            step_id = steps[-1].id
            add(
                TreeNode(
                    id=name, parent=node.id, text=describe(call), step_id=step_id, action=action
                )
            )
    if answer and (action := digest(answer)) not in seen:
        name = f"n{len(tree.nodes)}"
        add(TreeNode(id=name, parent=node.id, text=answer, is_final=True, action=action))
    return steps


def _backpropagate(tree: Tree, scored: list[TreeNode], journal: Journal) -> None:
    changed: dict[str, TreeNode] = {}
    for node in scored:
        for above in tree.path(node):
            above.visits += 1
            above.total += node.score or 0
            changed[above.id] = above
    statistics = [
        NodeStatistics(node_id=node.id, visits=node.visits, value=node.value)
        for node in changed.values()
    ]
    if statistics:
        event = SearchBackpropagated(round=tree.round, nodes=statistics)
        journal.add(event, keys.named("backpropagated", tree.round))


async def _reflect(tree: Tree, state: RunState, context: Context) -> None:
    """Learn from the paths that failed, once the rollout is over."""

    async def on(node: TreeNode) -> str:
        why = node.reason if node.is_final or not node.score else "Nothing could follow it."
        attempt = _story(tree, node, state)
        return await rounds.reflect(context, tree.round, attempt, why, tree.lessons, node.id)

    if tree.ahead is None:
        failed = [node for node in tree.nodes.values() if node.needs_reflection]
        tree.lessons = [*tree.lessons, *await rounds.side_by_side(context, on, failed)][
            -_LESSONS_KEPT:
        ]
        for node in failed:
            node.needs_reflection = False


def _given(tree: Tree, state: RunState) -> list[str]:
    """The finished steps that are in no branch: those of a ready plan, or of a person's edit."""
    own = {node.step_id for node in tree.nodes.values()}
    return [path for path in state.outputs() if path not in own]


def _story(tree: Tree, node: TreeNode, state: RunState) -> str:
    """What happened on the way to `node`, and nothing of any other branch."""
    paths = [*_given(tree, state), *(one.step_id for one in tree.path(node))]
    results = {path: state.results[path] for path in paths if path and path in state.results}
    lines = [evidence(state.plan.steps, results, focus=results).text]
    return "\n".join([*lines, f"Answer: {node.text}"] if node.is_final else lines).strip()


STRATEGY = Strategy(
    name="lats",
    description="Monte Carlo tree search over read-only tool calls, learning from failed paths.",
    options=LatsOptions,
    plan=expand,
    judge=evaluate,
    revise=expand,
    answer=answer,
    limits={"max_rounds": 12, "max_model_calls": 120},
    read_only=True,
)
