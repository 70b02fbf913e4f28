"""The user's own tools, from files, modules and objects."""

import sys
from pathlib import Path

import pytest
from langchain_core.tools import tool as langchain_tool

from planfold import Agent, PlanfoldError, tool
from planfold.config.importing import tools_in

SHOP = '''
from planfold import tool

def helper(): ...

@tool
def price(item: str) -> int:
    """What an item costs."""
    return 12

@tool(writes=True)
def buy(item: str): ...

cost = price
READS = [price]
'''


def save(name, text=SHOP):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def names(source):
    return [found.name for found in tools_in(source)]


def output_of(agent, name, **args):
    return agent.run(plan={"steps": [{"id": "s", "tool": name, "args": args}]}).answer


@pytest.mark.parametrize(
    ("file", "source", "expected"),
    [
        ("shop.py", "shop.py", ["price", "buy"]),
        ("shop.py", "shop", ["price", "buy"]),
        ("shop.py", Path("shop.py"), ["price", "buy"]),
        ("my tools/shop-2.py", "my tools/shop-2.py", ["price", "buy"]),
        ("shop.py", "shop.py:buy", ["buy"]),
        ("shop.py", "shop:READS", ["price"]),
        ("shop.py", "shop:helper", ["helper"]),
    ],
)
def test_top_level_tools_are_found(file, source, expected):
    save(file)
    assert names(source) == expected


@pytest.mark.parametrize("source", ["app.tools", "app/tools.py"])
def test_a_file_in_a_package_keeps_its_relative_imports(source):
    save("app/__init__.py", "")
    save("app/shop.py")
    save("app/tools.py", "from .shop import price")
    assert names(source) == ["price"]


def test_a_file_imports_its_neighbours_and_hides_no_installed_module():
    save("lib/shop.py")
    save("lib/json.py", "from shop import buy")
    assert names("lib/json.py") == ["buy"]
    assert hasattr(sys.modules["json"], "loads")


def test_a_file_named_twice_is_loaded_once(monkeypatch):
    save("shop.py")
    monkeypatch.setenv("PLANFOLD_TOOLS", "shop.py, shop")
    assert output_of(Agent(), "price", item="lamp") == 12


@pytest.mark.parametrize(
    ("text", "source", "said"),
    [
        (SHOP, "shp.py", r"shp\.py does not exist"),
        (SHOP, "shp", "There is no module shp"),
        (SHOP, "./", "is not a Python file"),
        (SHOP, "my shop", "neither a .py file nor a module"),
        (SHOP, "shop.py:prize", "Did you mean price"),
        ("RATE = 3", "shop.py:RATE", "3 is not a tool"),
        ("def price(): ...", "shop.py", "has no tools. Put @tool"),
        ("\ndef price(:", "shop.py", r"shop\.py, line 2: SyntaxError"),
        ("\nimport absent_library", "shop", "line 2: ModuleNotFoundError.*absent_library"),
        ("raise SystemExit('no key')", "shop.py", "line 1: SystemExit: no key"),
        (
            "import io, planfold\n@planfold.tool\ndef read(file: io.StringIO): ...",
            "shop.py",
            "line 2.*parameters of read cannot be given as JSON",
        ),
    ],
)
def test_what_cannot_be_loaded_is_explained(text, source, said):
    save("shop.py", text)
    with pytest.raises(PlanfoldError, match=said):
        tools_in(source)


def test_a_file_that_broke_loads_once_it_is_mended():
    save("shop.py", "1 / 0")
    with pytest.raises(PlanfoldError, match="ZeroDivisionError"):
        tools_in("shop.py")
    save("shop.py")
    assert names("shop.py") == ["price", "buy"]


def test_callables_and_langchain_tools_are_undeclared_until_wrapped():
    @langchain_tool
    def shout(text: str) -> str:
        """Say it loudly."""
        return text.upper()

    given = [shout, {"twice": lambda n: 2 * n}, tool(shout, name="yell", writes=True)]
    assert [found.effect for found in tools_in(given)] == ["undeclared", "undeclared", "write"]
    agent = Agent(tools=given)
    assert [output_of(agent, "shout", text="hi"), output_of(agent, "twice", n=4)] == ["HI", 8]


def test_an_own_tool_replaces_a_built_in_one_but_not_another_own():
    assert output_of(Agent(tools={"now": lambda: "noon"}), "now") == "noon"
    with pytest.raises(PlanfoldError, match="Two tools are named now"):
        Agent(tools=[{"now": lambda: "noon"}, {"now": lambda: "night"}])
