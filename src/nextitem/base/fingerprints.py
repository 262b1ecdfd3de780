"""Fingerprints of code. They change with what a module does, and with what it imports, but not with its comments."""

import ast
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def fingerprint(module: Path, function: str | None = None) -> str:
    """Of a module, the package's modules that it imports anywhere, and theirs in turn.

    With `function`, the module's other public functions are left out, along with what only they import.
    """
    files = imported_files(module, function)
    digests = [_summary(file, function if file == module else None)[0] for file in files]
    return sha256("".join(sorted(digests)).encode()).hexdigest()[:16]


def imported_files(module: Path, function: str | None = None) -> set[Path]:
    found = {module}
    pending = set(_summary(module, function)[1])
    while pending := pending - found:
        found.add(file := pending.pop())
        pending |= _summary(file, None)[1]
    return found


def _summary(module: Path, function: str | None) -> tuple[str, set[Path]]:
    """The digest of one module, and the files that it imports."""
    return _parsed(module, module.read_bytes(), function)


@cache
def _parsed(module: Path, source: bytes, function: str | None) -> tuple[str, set[Path]]:
    tree = ast.parse(source, module)
    if function:
        tree.body = [node for node in tree.body if not _is_another_function(node, function)]
    imported: set[Path] = set()
    for node in _running_statements(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported.update(_files(node, module))
    # A template or a table with the module's own name, such as page.html beside page.py, is a part of it.
    beside = sorted(path for path in module.parent.glob(f"{module.stem}.*") if path != module)
    texts = [
        ast.unparse(tree),
        *(path.read_text(encoding="utf-8") for path in beside if path.suffix in (".html", ".css")),
    ]
    return sha256("\0".join(texts).encode()).hexdigest(), imported


def _is_another_function(node: ast.stmt, function: str) -> bool:
    return isinstance(node, ast.FunctionDef) and node.name != function and not node.name.startswith("_")


def _running_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Walk the statements, and remove those that never run: docstrings and imports for the type checker."""
    for name in "body", "orelse", "finalbody", "handlers", "cases":
        if block := getattr(node, name, None):
            block[:] = [statement for statement in block if not _never_runs(statement)]
            for statement in block:
                yield statement
                yield from _running_statements(statement)


def _never_runs(statement: ast.AST) -> bool:
    if isinstance(statement, ast.If):
        return isinstance(statement.test, ast.Name) and statement.test.id == "TYPE_CHECKING"
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _files(statement: ast.Import | ast.ImportFrom, importer: Path) -> Iterator[Path]:
    """The package's own modules that an import runs, and a plugin's neighbours."""
    if isinstance(statement, ast.Import):
        names, level = [alias.name for alias in statement.names], 0
    else:
        names, level = [f"{statement.module or ''}.{alias.name}" for alias in statement.names], statement.level
    for name in names:
        parts = name.strip(".").split(".")
        if level:
            path = importer.parents[level - 1]
        elif parts.pop(0) == PACKAGE.name:
            path = PACKAGE  # whose own __init__ only hands out the public names
        else:
            continue
        for part in parts:
            path /= part
            yield from (file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file())
