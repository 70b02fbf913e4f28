"""Memories in LangGraph's store, on both databases."""

import asyncio

import pytest
from langgraph.store.memory import InMemoryStore

from planfold.store import Store
from planfold_graphs.errors import RequestError
from planfold_graphs.runtime.memory import LESSON_BYTES, MOST_BLOCKS, MOST_LESSONS, Memories


@pytest.fixture
def stores(db_url):
    """Two of them, as two processes would have."""
    opened = [Store(db_url), Store(db_url)]
    yield [store.items for store in opened]
    for store in opened:
        store.close()


def test_it_answers_as_langgraphs_own_store_does(stores):
    def session(store):
        for namespace in [
            ("a",),
            ("a", "b"),
            ("a", "b", "c"),
            ("a", "bc"),
            ("A", "b"),
            ("a-", "b"),
        ]:
            store.put(namespace, "k", {"depth": len(namespace), "text": "nul \0 é"})
        store.put(("a",), "k", {"depth": 0})
        store.put(("a",), "gone", {})
        store.delete(("a",), "gone")
        return [
            store.get(("a",), "k").value,
            store.get(("a",), "gone"),
            sorted((item.namespace, item.value["text"]) for item in store.search(("a", "b"))),
            sorted(item.namespace for item in store.search((), filter={"depth": 2})),
            len(store.search(("a",), limit=2, offset=3)),
            store.list_namespaces(prefix=("a",), limit=2, offset=1),
            store.list_namespaces(prefix=("*", "b"), max_depth=2),
            store.list_namespaces(suffix=("b",)),
        ]

    assert session(stores[0]) == session(InMemoryStore())


async def test_names_and_owners_that_look_alike_are_kept_apart(stores):
    places = [(o, n) for o in (None, "a", "a.b", "A", "*", "%") for n in ("b", "b.c", "B", "b_")]
    for owner, name in places:
        await Memories(stores[0], owner).add_lesson(name, f"{owner} {name}")

    for owner, name in places:
        memories = Memories(stores[1], owner)
        assert [lesson.text for lesson in (await memories.get(name)).lessons] == [f"{owner} {name}"]
        assert sorted((await memories.page(10)).memories) == ["B", "b", "b.c", "b_"]


async def test_writers_at_once_lose_nothing_and_keep_the_bounds(stores):
    def writer(number):
        return Memories(stores[number % 2], None)

    await asyncio.gather(*(writer(n).add_lesson("m", f"early {n}") for n in range(30)))
    assert len((await writer(0).get("m")).lessons) == 30

    await asyncio.gather(*(writer(n).add_lesson("m", f"late {n}") for n in range(40)))
    blocks = await asyncio.gather(
        *(writer(n).set_block("m", f"b{n}", "x") for n in range(14)), return_exceptions=True
    )

    memory = await writer(0).get("m")
    assert {f"late {n}" for n in range(40)} <= {lesson.text for lesson in memory.lessons}
    assert len(memory.blocks) == sum(not isinstance(b, RequestError) for b in blocks) <= MOST_BLOCKS
    assert len(await stores[0].asearch((), limit=1000)) == MOST_LESSONS + len(memory.blocks)


async def test_long_lessons_are_fewer_and_a_repeated_one_is_renewed():
    memories = Memories(InMemoryStore(), None)
    for number in range(12):
        await memories.add_lesson("m", f"{number} {'茶' * 700}")
        memory = await memories.add_lesson("m", "Tea, please." if number else " tea,\nPLEASE.")

    assert sum(len(lesson.text.encode()) for lesson in memory.lessons) <= LESSON_BYTES
    assert [one.text.split()[0] for one in memory.lessons] == ["7", "8", "9", "10", "11", "Tea,"]


async def test_a_full_memory_takes_no_new_block_but_lets_one_be_changed():
    memories = Memories(InMemoryStore(), None)
    for number in range(MOST_BLOCKS):
        await memories.set_block("m", f"b{number}", "old")

    with pytest.raises(RequestError, match="holds 10 blocks"):
        await memories.set_block("m", "another", "text")
    blocks = (await memories.set_block("m", "b3", "new")).blocks

    assert (len(blocks), blocks["b3"]) == (MOST_BLOCKS, "new")
