"""A digest of what is under test, so that no saved score outlives a change of it."""

import ast
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import closing, redirect_stdout, suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from planfold.config.assembly import ROLES, assemble
from planfold.config.importing import imported
from planfold.config.settings import Settings, environment
from planfold.store import Store
from planfold.tools.files.folder import Folder
from planfold_graphs.basics.values import digest

# The settings that can change what a run does. Patience, and where things are kept, cannot.
_TELLING = {
    *(f"{role}_model" for role in ROLES),
    *("temperature", "max_reply_tokens", "step_kinds", "specialists", "checks", "instructions"),
    *("agents", "ceilings"),
    *("tools", "builtin_tools", "files", "mcp", "fetch", "fetch_allow", "searxng_url"),
}
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


def subject_digest(settings: Settings, results: Path) -> str:
    """Of the settings, the tools with their code, the files, and planfold's version."""
    # What users' tools print must not get into output that a program reads.
    with redirect_stdout(sys.stderr):
        code = _code(settings)
        with closing(assemble(settings, with_models=False)) as assembly:
            tools = {
                tool.name: (tool.description, tool.parameters, tool.returns, tool.effect)
                for tool in assembly.engine.tools.values()
            }
    return digest(
        version("planfold"),
        settings.model_dump(mode="json", include=_TELLING, exclude_defaults=True),
        tools,
        sorted(map(_content, {*code, *_servers(settings)})),
        _files(settings, results),
    )


async def recipes_in(settings: Settings) -> dict[str, str]:
    with closing(Store(settings.db_url, settings.lease_seconds)) as store:
        saved = await store.recipes.all(None)
    return {name: digest(recipe.model_dump(mode="json")) for name, recipe in saved.items()}


def _code(settings: Settings) -> set[Path]:
    """The files that the tools and checks are in, and the user's own that these import."""
    named = [imported(re.sub(r":\w+$", "", name)) for name in (*settings.tools, *settings.checks)]
    waiting = [Path(module.__file__) for module in named if module.__file__]
    waiting += [path for module in named for path in _sources(module.__package__ or "")]
    found: set[Path] = set()
    followed: set[str] = set()
    while waiting:
        if (path := waiting.pop().resolve()) not in found:
            found.add(path)
            names = set(_imports(path)) - followed
            followed |= names
            waiting += [source for name in names for source in _sources(name, own=True)]
    return found


def _imports(path: Path) -> Iterator[str]:
    """Read from the source, since an import inside a function has not run yet."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module


def _sources(module: str, *, own: bool = False) -> list[Path]:
    """The files of the module's top package. With `own`, none of one that is installed."""
    top, spec = module.partition(".")[0], None
    with suppress(ImportError, ValueError):
        spec = None if top in ("", "planfold", "planfold_graphs") else find_spec(top)
    if spec is None or not (spec.submodule_search_locations or spec.has_location):
        return []
    places = [
        Path(place).resolve() for place in spec.submodule_search_locations or [str(spec.origin)]
    ]
    if own:
        places = [place for place in places if not any(map(place.is_relative_to, _INSTALLED))]
    return [
        file for place in places for file in (place.rglob("*.py") if place.is_dir() else [place])
    ]


def _servers(settings: Settings) -> Iterator[Path]:
    """The file of MCP servers, and the scripts that it starts."""
    if settings.mcp:
        from planfold.tools.mcp.config import read_servers

        yield settings.mcp
        for server in read_servers(settings.mcp, environment()).values():
            paths = ((server.cwd or Path()) / word for word in (server.command, *server.args))
            yield from (path for path in paths if path.suffix in _SCRIPTS)


def _files(settings: Settings, results: Path) -> list[tuple[str, str]]:
    if not settings.files:
        return []
    # What the evaluation itself writes.
    written = [p.resolve() for p in (results, settings.output_folder, settings.data_folder) if p]
    folder = Folder(settings.files, settings.data_folder / "cache")
    written = [path for path in written if not folder.root.is_relative_to(path)]
    read = (f for f in folder.files() if not any(map(f.path.is_relative_to, written)))
    return [(file.name, _content(file.path)) for file in read if file.suffix != ".pyc"]


def _content(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
