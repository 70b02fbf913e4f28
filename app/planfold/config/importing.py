"""Loading the user's own Python: `FILE.py`, `module` or either with `:attribute`."""

import importlib
import importlib.util
import inspect
import re
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping, ValuesView
from pathlib import Path
from types import ModuleType
from typing import Any

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import digest
from planfold_graphs.errors import ConfigError
from planfold_graphs.tools.tool import Tool, as_tool, is_tool

# While one thread runs a file of tools, another would find it half loaded.
_importing = threading.RLock()


def tools_in(source: Any) -> list[Tool]:
    """The tools of a name to import, a module, an object, a list, or a mapping from names."""
    if isinstance(source, str | Path):
        return tools_in(imported(str(source)))
    if isinstance(source, ModuleType):
        found = {id(value): value for value in vars(source).values() if is_tool(value)}
        if not found:
            raise ConfigError(
                f"{source.__file__ or source.__name__} has no tools. "
                "Put @tool (from planfold import tool) above each function that is one."
            )
        return tools_in(list(found.values()))
    if isinstance(source, Mapping):
        return [_ready(value, str(name)) for name, value in source.items()]
    if isinstance(source, list | tuple | set | ValuesView | Iterator):
        return [tool for item in source for tool in tools_in(item)]
    if not (is_tool(source) or callable(source)):
        names = [n for n in dir(source) if is_tool(inspect.getattr_static(source, n, None))]
        if names:
            return [_ready(getattr(source, name)) for name in names]
    return [_ready(source)]


def _ready(source: Any, name: str | None = None) -> Tool:
    if (tool := as_tool(source, name)).is_unbound:
        raise ConfigError(f"{tool.name} is a method. Take it from an object, not from its class.")
    return tool


def imported(name: str) -> Any:
    """The module, or its attribute. Raises `ConfigError` with the line at which it broke."""
    parts = re.fullmatch(r"(.*?)(?::([A-Za-z_]\w*))?", name.strip(), re.DOTALL)
    assert parts is not None
    place, attribute = parts.groups()
    _search_first(Path.cwd())
    importlib.invalidate_caches()
    try:
        module = _from_file(Path(place)) if re.search(r"\.py$|[/\\]", place) else _by_name(place)
    except (Exception, SystemExit) as error:
        if isinstance(error, ConfigError) and not _user_frames(error):
            raise
        raise ConfigError(f"{place} could not be loaded. {_where(error)}") from error
    if attribute and not hasattr(module, attribute):
        raise ConfigError(f"{place} has no `{attribute}`.{suggest(attribute, vars(module))}")
    return getattr(module, attribute) if attribute else module


def _by_name(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ConfigError(f"{name!r} is neither a .py file nor a module's name.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        message = f"There is no module {name}, in {Path.cwd()} or installed."
        raise ConfigError(f"{message} Give a module's name, or a path that ends in .py.") from None


def _from_file(given: Path) -> ModuleType:
    path = given.expanduser().resolve()
    if not path.is_file() or path.suffix != ".py":
        cause = "is not a Python file" if path.exists() else "does not exist"
        raise ConfigError(f"{given} {cause}. Give the path of a .py file, from {Path.cwd()}.")
    # A file inside a package is loaded as a part of it, so that its relative imports work.
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    parts = path.relative_to(root).with_suffix("").parts
    name = ".".join(part for part in parts if part != "__init__")
    if root != path.parent:
        _search_first(root)
        return importlib.import_module(name)
    if str(root) not in sys.path:
        sys.path.append(str(root))
    # Under its own name the file is the same module that its neighbours import.
    rival = sys.modules.get(name) or (name.isidentifier() and importlib.util.find_spec(name))
    origin = getattr(rival, "__file__", None) or getattr(rival, "origin", None)
    if not origin or Path(origin).resolve() != path:
        name = f"planfold_user_{digest(str(path))[:8]}"
    with _importing:
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if frame.name == "<module>"]


def _where(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}."
    said = f"{type(error).__name__}: {error}".rstrip(".: ")
    frames = _user_frames(error)
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    return f"{own[-1].filename}, line {own[-1].lineno}: {said}." if own else f"{said}."
