"""Finds the text of a Python function, and the outside names that it uses."""

import ast
import collections
import dataclasses
import inspect
import io
import linecache
import tokenize
import unicodedata
from collections.abc import Iterable
from types import CodeType, FunctionType

from normc._core._errors import CompileError


@dataclasses.dataclass(frozen=True)
class Source:
    text: str
    file: str
    first_line: int
    body_names: tuple[str, ...]
    """The names in the body that are not local, with their attributes: "config.EPS"."""
    signature_names: tuple[str, ...]
    """The same, for annotations and defaults."""
    default_names: dict[str, str]
    """For each parameter whose default is just a name, that name."""
    computed_defaults: tuple[str, ...]
    """The parameters whose defaults follow neither from the text nor from one name's value."""


_recent_files: collections.deque[str] = collections.deque()
"""Those that normc has put in `linecache`, which by itself would keep every file for good."""
_MAX_RECENT_FILES = 8


def read_file(function: FunctionType) -> list[str]:
    """Returns the lines of the function's file as they are now, which an edit will not change."""
    name = function.__code__.co_filename
    linecache.checkcache(name)
    if name not in linecache.cache and name not in _recent_files.copy():
        _recent_files.append(name)
        if len(_recent_files) > _MAX_RECENT_FILES:
            linecache.cache.pop(_recent_files.popleft(), None)
    return linecache.getlines(name, function.__globals__)


def read_source(code: CodeType, file: list[str]) -> Source:
    first_line = code.co_firstlineno
    place = f"{code.co_filename}:{first_line}"
    if not file:
        raise CompileError(
            f"{place}: Python has kept no source for '{code.co_name}'; define it in a file or a "
            "notebook, or pass its text to normc.parse"
        )
    try:
        lines = inspect.getblock(file[first_line - 1 :])
    except (SyntaxError, tokenize.TokenError):
        lines = []
    text = "".join(lines)
    function = _parse_function(text)
    if function is None or function.name != code.co_name:
        raise CompileError(
            f"{place}: '{code.co_name}' is no longer at this line; reload its module"
        )

    local = {*code.co_varnames, *code.co_cellvars}
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    body_names = [n for n in _names_in(function.body) if n.partition(".")[0] not in local]
    return Source(
        text=_normalise_names(text),
        file=code.co_filename,
        first_line=first_line,
        body_names=tuple(body_names),
        signature_names=tuple(_names_in([arguments])),
        default_names={arg.arg: name for arg, node in defaults if (name := _dotted_name(node))},
        computed_defaults=tuple(
            arg.arg
            for arg, node in defaults
            if node and _names_in([node]) and _dotted_name(node) in (None, *body_names)
        ),
    )


def _normalise_names(text: str) -> str:
    """Python takes the micro sign for the Greek mu, and so on, in names but not in strings."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    lines = io.StringIO(text).readlines()
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(text).readline))):
        if token.type == tokenize.NAME:
            (row, start), (_, end) = token.start, token.end
            line = lines[row - 1]
            lines[row - 1] = line[:start] + unicodedata.normalize("NFKC", token.string) + line[end:]
    return "".join(lines)


def _parse_function(text: str) -> ast.FunctionDef | None:
    # Dedenting would fail on a comment or a string that starts further left than the def.
    try:
        tree = ast.parse("if True:\n" + text if text[:1].isspace() else text)
    except SyntaxError:
        return None
    return next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)


def _dotted_name(node: ast.AST | None) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = _dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _names_in(nodes: Iterable[ast.AST]) -> list[str]:
    """Returns the longest dotted names, in an order that is the same in every process."""
    names = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if name := _dotted_name(node):
            names.add(name)
        else:
            pending.extend(ast.iter_child_nodes(node))
    return sorted(names)
