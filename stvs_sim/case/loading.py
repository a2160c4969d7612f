"""Reads a case file, with the cases that it extends and the keys that a command changes."""

import tomllib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from stvs_sim.case.contingency_lists import from_csv, from_tables
from stvs_sim.case.grid import BUNDLED_FOLDER, BUNDLED_NETWORKS
from stvs_sim.case.schema import Case
from stvs_sim.case.values import merge
from stvs_sim.common.errors import StvsError, suggest
from stvs_sim.common.validation import read_toml, validate


def load_case(source: str | PathLike[str], overrides: Iterable[str] = ()) -> Case:
    """Read a TOML case file or a bundled case's name. Each override is `dotted.key=TOML value`."""
    path = _find(source)
    given = _read(path)
    changes = [_parse_override(override) for override in overrides]
    for change in sorted(changes, key=lambda change: "sweep" in change):  # a new list resets sweep.scenarios
        given = _lay_over(given, change, path.parent, "--set")
    case = validate(Case, given, str(path))
    for file in case.grid.files:
        if not file.is_file():
            raise StvsError(
                f"{path}: grid: there is no file {file}. Paths count from the case file's folder; "
                f"the bundled networks are {' and '.join(BUNDLED_NETWORKS)}."
            )
    return case


def _read(path: Path, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A case file's keys, laid over those of the case that it extends."""
    if path.resolve() in extending:
        raise StvsError(f"{path}: extends: the case extends itself.")
    given = read_toml(path, "case file")
    if not given:
        raise StvsError(f'{path} sets no key. For the paper\'s study, write: extends = "ne39"')
    base = (
        _read(_find(str(given.pop("extends")), path.parent), (*extending, path.resolve()))
        if "extends" in given
        else {}
    )
    text = path.read_text(encoding="utf-8-sig")
    return _lay_over(base, {"name": path.stem} | given, path.parent, str(path), text)


def _lay_over(
    base: dict[str, Any], changes: dict[str, Any], folder: Path, source: str, text: str = ""
) -> dict[str, Any]:
    """`base` with the keys that `source` sets. Its paths count from `folder`, and `text` is its TOML."""
    if changes.keys() & {"contingency", "contingencies"}:
        listed = from_tables(changes.get("contingency", []), source, text)
        if "contingencies" in changes:
            listed += from_csv(_anchored(str(changes.pop("contingencies")), folder))
        changes["contingency"] = listed
        if listed and isinstance(base.get("sweep"), dict):
            base["sweep"].pop("scenarios", None)  # that was the number for the other case's faults
    return merge(base, _anchor_paths(changes, folder))


def _anchored(name: str, folder: Path) -> Path:
    return (folder / Path(name.replace("\\", "/")).expanduser()).resolve()


def _find(source: str | PathLike[str], folder: Path = Path()) -> Path:
    bundled = {file.stem: file for file in sorted(BUNDLED_FOLDER.glob("*.toml"))}
    if (folder / source).is_file():
        return folder / source
    if str(source) in bundled:
        return bundled[str(source)]
    raise StvsError(f"{source} is neither a file nor a bundled case. {suggest(Path(source).stem, bundled)}")


def _parse_override(override: str) -> dict[str, Any]:
    try:
        return tomllib.loads(override)
    except tomllib.TOMLDecodeError as error:
        raise StvsError(
            f"--set {override}: expected KEY=VALUE with a TOML value ({error}). Text needs quotes: "
            "--set 'grid.network=\"ieee9\"'."
        ) from error


def _anchor_paths(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    grid = given.get("grid")
    for key in ("network", "dynamics") if isinstance(grid, dict) else ():
        name = given["grid"].get(key)
        if isinstance(name, str) and name not in BUNDLED_NETWORKS:
            given["grid"][key] = str(_anchored(name, folder))
    return given
