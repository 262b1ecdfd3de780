"""`nextitem upgrade`: bring a project's files up to the installed version."""

import ast
import shutil
from collections.abc import Collection
from importlib.util import resolve_name
from itertools import count
from pathlib import Path

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.fingerprints import PACKAGE
from nextitem.base.storage import read_json, scratch_for
from nextitem.pipeline.params import PLUGINS
from nextitem.pipeline.project_files import CHECKSUMS, checksum, write_project_files

_COPY = Path("src", "nextitem")  # where a project of version 0.1.0 keeps its copy of the package
_OLD_COMMAND = "stages/cli.py"  # which only such a project has
_FIRST_RELEASE = Path(__file__).with_name("checksums-0.1.0.json")
_REQUIREMENTS = "requirements.txt"
_PUBLIC = {"nextitem.plugin": "plugin/__init__.py", "nextitem.plugin.neural": "plugin/neural.py"}


def has_copied_code(root: Path) -> bool:
    return (root / _COPY / "core" / "stage.py").is_file() or (root / _OLD_COMMAND).is_file()


def upgrade(root: Path, set_edits_aside: bool = False) -> None:
    """params.yaml, the data, the trained models and the plugins are kept.

    Every refusal comes before the first change. Each change is one rename or removal, and the files that tell the
    project's version go last, so the same call completes an upgrade that was killed.
    """
    has_copy = has_copied_code(root)
    written: dict[str, str] = read_json(root / CHECKSUMS) if (root / CHECKSUMS).exists() else {}
    if has_copy:
        written |= read_json(_FIRST_RELEASE)
    copied = _files(root, _COPY) if has_copy else []
    own_models = [name for name in copied if name not in written and Path(name).match("src/nextitem/models/*.py")]

    with scratch_for(root / "upgrade") as scratch:
        draft = scratch / "new"
        is_checkout = PACKAGE.resolve() == (root / _COPY).resolve()  # which pins its dependencies in constraints.txt
        write_project_files(draft, with_requirements=not is_checkout)
        new: dict[str, str] = read_json(draft / CHECKSUMS)
        plugins = _draft_plugins(root, own_models, draft)

        def is_edited(name: str) -> bool:
            # A file that has its new contents already is left from an upgrade that was killed.
            return (root / name).is_file() and checksum(root / name) not in (written.get(name), new.get(name))

        replaced = {*written, *copied, *new} - {*own_models, _REQUIREMENTS}
        if edited := sorted(filter(is_edited, replaced)):
            if not set_edits_aside:
                raise InputError(
                    "These files were edited or added, and the upgrade would replace or remove them:\n"
                    + "".join(f"  {name}\n" for name in edited)
                    + "Nothing was changed. Undo the edits, or run `nextitem upgrade --set-edits-aside`, "
                    "which keeps a copy of each."
                )
            _set_aside(root, edited, scratch / "edits")
        if _REQUIREMENTS in new and is_edited(_REQUIREMENTS):
            notes.warning("%s has lines of your own, so it stays as it is. Pin this nextitem in it.", _REQUIREMENTS)
            del new[_REQUIREMENTS]

        (root / PLUGINS).mkdir(exist_ok=True)
        for path in plugins:
            _put(draft / path, root / path)
            notes.info("Moved your model to %s.", path)
        for name in new:
            _put(draft / name, root / name)
        if has_copy:
            _remove_copy(root, scratch / "old")
        for name in sorted(replaced - {*new, _OLD_COMMAND}):
            (root / name).unlink(missing_ok=True)
        _put(draft / CHECKSUMS, root / CHECKSUMS)
        (root / _OLD_COMMAND).unlink(missing_ok=True)
    notes.info("The project is up to date. `dvc repro` reruns the stages whose code has changed.")


def _files(root: Path, folder: Path) -> list[str]:
    paths = (path.relative_to(root) for path in sorted((root / folder).rglob("*")) if path.is_file())
    return [path.as_posix() for path in paths if "__pycache__" not in path.parts and path.name != ".DS_Store"]


def _put(draft: Path, file: Path) -> None:
    """A file that is up to date stays untouched, with the line endings that git gave it."""
    if not (file.exists() and checksum(file) == checksum(draft)):
        file.parent.mkdir(exist_ok=True)
        draft.replace(file)


def _set_aside(root: Path, names: list[str], draft: Path) -> None:
    for name in names:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / name, draft / name)
    folder = next(root / f"edits-{number}" for number in count(1) if not (root / f"edits-{number}").exists())
    draft.replace(folder)
    notes.warning("Your edits no longer take effect. They are kept in %s.", folder.name)


def _remove_copy(root: Path, trash: Path) -> None:
    copy = root / _COPY
    if copy.exists():
        copy.replace(trash)
    if copy.parent.is_dir() and not any(copy.parent.iterdir()):
        copy.parent.rmdir()


def _draft_plugins(root: Path, own_models: list[str], draft: Path) -> list[Path]:
    """Write the user's models as plugins, and give their paths in the project."""
    (draft / PLUGINS).mkdir()
    stems = {Path(name).stem for name in own_models}
    paths = [PLUGINS / Path(name).name for name in own_models]
    for name, path in zip(own_models, paths, strict=True):
        (draft / path).write_bytes(_with_new_imports(root / name, stems))
        if (root / path).exists() and checksum(root / path) != checksum(draft / path):
            raise InputError(f"{path} exists already, and {name} would move there. Rename one. Nothing was changed.")
    return paths


def _with_new_imports(file: Path, own: Collection[str]) -> bytes:
    """The file, with each import from the copied package pointed at the installed one. `own` names the user's files."""
    source = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}. Nothing was changed.") from None
    lines = source.splitlines(keepends=True)
    # From the end, so that the places of the others stay valid.
    for node in sorted(imports, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        where = f"{file}, line {node.lineno}"
        if isinstance(node, ast.Import):
            if any(alias.name.startswith("nextitem.") for alias in node.names):
                raise InputError(f"{where}: write this as `from nextitem... import name`. Nothing was changed.")
            continue
        old_module = resolve_name("." * node.level + (node.module or ""), "nextitem.models")
        if not old_module.startswith("nextitem."):
            continue
        by_module: dict[str, list[str]] = {}
        for alias in node.names:
            by_module.setdefault(_home(alias.name, old_module, own, where), []).append(ast.unparse(alias))
        statements = [f"from {module} import {', '.join(names)}".encode() for module, names in by_module.items()]
        before = lines[node.lineno - 1][: node.col_offset]
        after = lines[(node.end_lineno or node.lineno) - 1][node.end_col_offset :]
        separator = b"; " if before.strip() else b"\n" + before
        lines[node.lineno - 1 : node.end_lineno] = [before + separator.join(statements) + after]
    return b"".join(lines)


def _home(name: str, old_module: str, own: Collection[str], where: str) -> str:
    """The module that has a name now: the user's own, a public one, or else the one that defines it."""
    package, _, stem = old_module.rpartition(".")
    if package == "nextitem.models" and stem in own:
        return f".{stem}"
    if old_module == "nextitem.models" and name in own:
        return "."
    for module, path in _PUBLIC.items():
        if f'"{name}"' in (PACKAGE / path).read_text(encoding="utf-8"):
            return module
    homes = _definers(name, stem) or _definers(name, "*")
    if len(homes) != 1:
        raise InputError(
            f"{where}: the installed nextitem has no match for {name} of {old_module}. Nothing was changed. "
            f"Copy what you need into the file, or move the file to {PLUGINS}/ and mend its imports there."
        )
    notes.warning("%s: %s is not public, and may move again.", where, name)
    return ".".join(homes[0].relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def _definers(name: str, stem: str) -> list[Path]:
    return [path for path in PACKAGE.rglob(f"{stem}.py") if _defines(path, name)]


def _defines(module: Path, name: str) -> bool:
    source = module.read_bytes()
    if name.encode() not in source:  # parsing the whole package for each name would take seconds
        return False
    for node in ast.parse(source).body:
        targets = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
        if getattr(node, "name", None) == name or (isinstance(node, ast.Assign | ast.AnnAssign) and name in targets):
            return True
    return False
