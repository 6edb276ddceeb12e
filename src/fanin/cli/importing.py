"""Importing a user's file or module."""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from traceback import StackSummary, TracebackException
from types import ModuleType

import fanin
from fanin import DefinitionError

_MACHINERY = (f"{Path(fanin.__file__).parent}{os.sep}", "<frozen importlib", import_module.__code__.co_filename)


def names_a_file(argument: str) -> bool:
    return argument.endswith(".py") or ".py:" in argument


def module_at(place: str) -> ModuleType:
    """`place` is a path or a module's name. A failure is told with only the user's own part of the traceback."""
    path = Path(place)
    is_file = os.path.isfile(path)  # noqa: PTH113  Unlike the method on some versions, it never raises.
    if not is_file and (names_a_file(place) or not all(part.isidentifier() for part in place.split("."))):
        problem = "is a folder. Name a Python file in it" if path.is_dir() else "does not exist"
        raise DefinitionError(f'The file "{place}" {problem}.')
    try:
        return _load_file(path.resolve()) if is_file else _load_module(place)
    except (Exception, SystemExit) as error:
        if not is_file and isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise DefinitionError(f'There is no file or module "{place}".') from None
        raise DefinitionError(f"{place} could not be loaded.\n{_users_traceback(error)}") from None


def _load_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return import_module(name)


def _load_file(path: Path) -> ModuleType:
    """Under the name that `import` would give it, which is how pickle and dataclasses find it again."""
    root, packages = path.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, packages = root.parent, [root.name, *packages]
    stem = [] if packages and path.stem == "__init__" else [path.stem.replace(".", "_")]
    name = ".".join([*packages, *stem])
    folders = list(map(str, dict.fromkeys([root, path.parent])))
    if name in sys.stdlib_module_names or (name in sys.modules and not _is_loaded(name, path)):
        # It must not hide the module whose name it has.
        name = f"{name}_{len(sys.modules)}"
        sys.path += folders
    else:
        sys.path[:] = [folders[0], *sys.path, *folders[1:]]
    if packages:
        return import_module(name)
    if name not in sys.modules:
        loader = SourceFileLoader(name, str(path))
        spec = ModuleSpec(name, loader, origin=str(path))
        spec.has_location = True
        module = sys.modules[name] = module_from_spec(spec)
        # As for a script, no bytecode is cached: the cache can miss a fix made within the same second.
        exec(loader.source_to_code(path.read_bytes(), path), vars(module))
    return sys.modules[name]


def _is_loaded(name: str, path: Path) -> bool:
    return Path(getattr(sys.modules[name], "__file__", None) or "").resolve() == path


def _users_traceback(error: BaseException) -> str:
    trace = TracebackException.from_exception(error)
    parts = [trace]
    for part in parts:
        part.stack = StackSummary.from_list([f for f in part.stack if not f.filename.startswith(_MACHINERY)])
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    return "".join(trace.format()).removeprefix("Traceback (most recent call last):\n")
