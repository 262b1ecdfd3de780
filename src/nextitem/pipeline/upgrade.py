"""`nextitem upgrade`: bring a project's files up to the installed version."""

import ast
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.fingerprints import PACKAGE
from nextitem.base.storage import write_text
from nextitem.pipeline.params import PLUGINS
from nextitem.pipeline.project_files import CHECKSUMS, checksum, pipeline_files, write_project_files

_COPY = Path("src", "nextitem")  # where a project of version 0.1.0 keeps its copy of the package
_FIRST_RELEASE = Path(__file__).with_name("checksums-0.1.0.json")
_PUBLIC = {"nextitem.plugin": "plugin/__init__.py", "nextitem.plugin.neural": "plugin/neural.py"}


def has_copied_code(root: Path) -> bool:
    return (root / _COPY / "core").is_dir() or (root / "stages" / "cli.py").is_file()


def upgrade(root: Path, set_edits_aside: bool = False) -> None:
    """Nothing changes unless all of it can. params.yaml, the data, the trained models and the plugins are kept."""
    is_first_release = has_copied_code(root)
    record = _FIRST_RELEASE if is_first_release else root / CHECKSUMS
    written: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}
    copied = _files(root, _COPY) if is_first_release else []
    own_models = [name for name in copied if name not in written and Path(name).match("nextitem/models/*.py")]
    plugins = {PLUGINS / Path(name).name: _with_public_imports(root / name) for name in own_models}
    for path, text in plugins.items():
        if (root / path).exists() and (root / path).read_text(encoding="utf-8") != text:
            raise InputError(f"{path} exists already, and your model of that name would move there. Rename one.")

    new = pipeline_files()
    replaced = {*written, *copied, *new} - {*own_models, "requirements.txt"}
    edited = sorted(name for name in replaced if _is_edited(root / name, written.get(name), new.get(name)))
    if edited and not set_edits_aside:
        raise InputError(
            "These files were edited or added, and the upgrade would replace or remove them:\n"
            + "".join(f"  {name}\n" for name in edited)
            + "Nothing was changed. Undo the edits, move models of your own to plugins/, or run "
            "`nextitem upgrade --set-edits-aside`, which keeps a copy of each."
        )
    if edited:
        _set_aside(root, edited)
    for path, text in plugins.items():
        write_text(root / path, text)
        notes.info("Moved your model to %s.", path)
    _write(root, written)
    for name in replaced - new.keys():
        (root / name).unlink(missing_ok=True)
    if is_first_release:
        shutil.rmtree(root / _COPY, ignore_errors=True)
        if (root / "src").is_dir() and not any((root / "src").iterdir()):
            (root / "src").rmdir()
    notes.info("The project is up to date. `dvc repro` reruns the stages whose code has changed.")


def _files(root: Path, folder: Path) -> list[str]:
    paths = (path.relative_to(root) for path in (root / folder).rglob("*") if path.is_file())
    return [path.as_posix() for path in paths if "__pycache__" not in path.parts and not path.name.startswith(".")]


def _is_edited(file: Path, as_written: str | None, new_text: str | None) -> bool:
    """A file that has its new contents already is left from an upgrade that was interrupted."""
    return file.exists() and checksum(file) != as_written and file.read_text("utf-8", "replace") != new_text


def _set_aside(root: Path, names: list[str]) -> None:
    folder = Path(mkdtemp(prefix="edits-", dir=root))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / name, folder / name)
    notes.warning("Your edits no longer take effect. They are kept in %s.", folder.name)


def _write(root: Path, written: Mapping[str, str]) -> None:
    requirements = root / "requirements.txt"
    is_own = requirements.exists() and checksum(requirements) != written.get(requirements.name)
    if is_own:
        notes.warning("requirements.txt has lines of your own, so it stays as it is. Pin this nextitem in it.")
    is_checkout = PACKAGE.resolve() == (root / _COPY).resolve()  # which pins its dependencies in constraints.txt
    write_project_files(root, with_requirements=not (is_own or is_checkout))
    (root / PLUGINS).mkdir(exist_ok=True)


def _with_public_imports(file: Path) -> str:
    """The file's text, with each import from the copied package pointed at the installed one."""
    text = file.read_text(encoding="utf-8-sig")
    lines = text.splitlines(keepends=True)
    try:
        imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in sorted(imports, key=lambda node: -node.lineno):
        if (node.module or "").startswith("nextitem."):
            by_module: dict[str, list[str]] = {}
            for alias in node.names:
                by_module.setdefault(_home(alias.name, str(node.module), file), []).append(ast.unparse(alias))
            indent = " " * node.col_offset
            lines[node.lineno - 1 : node.end_lineno] = [
                f"{indent}from {module} import {', '.join(names)}\n" for module, names in by_module.items()
            ]
    return "".join(lines)


def _home(name: str, old_module: str, file: Path) -> str:
    """The module that has a name now: a public one if possible, or else the one that defines it."""
    last = old_module.rpartition(".")[2]
    if file.with_name(f"{last}.py").exists() and old_module == f"nextitem.models.{last}" and not _modules(last):
        return f".{last}"  # another file of the user's own
    for module, path in _PUBLIC.items():
        if f'"{name}"' in (PACKAGE / path).read_text(encoding="utf-8"):
            return module
    homes = [path for path in _modules(last) if _defines(path, name)]
    homes = homes or [path for path in _modules("*") if _defines(path, name)]
    if len(homes) != 1:
        raise InputError(f"{file} imports {name} from {old_module}, which no longer has it. Nothing was changed.")
    notes.warning("%s imports %s, which is not public and may move again.", file.name, name)
    return ".".join(homes[0].relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def _modules(stem: str) -> list[Path]:
    return list(PACKAGE.rglob(f"{stem.replace('-', '_')}.py"))


def _defines(module: Path, name: str) -> bool:
    for node in ast.parse(module.read_bytes()).body:
        targets = [each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
        if getattr(node, "name", None) == name or (isinstance(node, ast.Assign | ast.AnnAssign) and name in targets):
            return True
    return False
