"""A study's folder: what it was run on, and one file for each finished result."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from stvs_learn.data import paper
from stvs_learn.labelling.rule import CLASS_NAMES, LabelRule
from stvs_learn.metrics import Metrics, with_intervals
from stvs_learn.models.folder import METRICS
from stvs_learn.models.registry import MODEL_NAME, MODELS
from stvs_learn.studies import CASES
from stvs_sim.common.errors import StvsError
from stvs_sim.common.files import replacing

FORMAT_VERSION = 1
_LOCK = ".lock"


class Key(NamedTuple):
    case: str
    model: str
    setting: str = ""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.table_path = folder / "results.csv"
        self._manifest_path = folder / "study.json"

    def model_folder(self, name: str) -> Path:
        return self.folder / "models" / name

    @contextmanager
    def claimed(self, settings: Mapping[str, Any], about: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder for one study, refusing to mix results that come from different `settings`."""
        others = self.folder.exists() and any(not file.name.startswith(".") for file in self.folder.iterdir())
        if others and not self._manifest_path.is_file():
            raise StvsError(
                f"{self.folder} holds files and is not a study. Give --out a new or empty folder."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / _LOCK, timeout=0):
                earlier = self.manifest() if self._manifest_path.is_file() else {"settings": {}, "about": {}}
                for name, value in settings.items():
                    if (was := earlier["settings"].get(name, value)) != value:
                        raise StvsError(
                            f"{self.folder} holds a study with another {name} ({was}, not {value}). "
                            "Choose another --out, or delete that folder."
                        )
                merged = {"settings": earlier["settings"] | settings, "about": earlier["about"] | about}
                _write_json(self._manifest_path, {"format_version": FORMAT_VERSION} | earlier | merged)
                yield
        except Timeout:
            raise StvsError(f"another study is writing to {self.folder}. Wait, or change --out.") from None

    def manifest(self) -> dict[str, Any]:
        manifest = read_json(self._manifest_path, "format_version", "settings", "about")
        if manifest["format_version"] != FORMAT_VERSION:
            raise StvsError(
                f"{self.folder} has format_version {manifest['format_version']}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade the package, or choose another --out."
            )
        manifest["settings"].setdefault("split", "at random")
        manifest["settings"]["rule"] = LabelRule.stored(manifest["settings"]["rule"]).model_dump()
        return manifest

    def rule(self) -> LabelRule | None:
        """The rule of the study in this folder, which it keeps. A new study has none yet."""
        started = self._manifest_path.is_file()
        return LabelRule(**self.manifest()["settings"]["rule"]) if started else None

    def keep_only(self, model: str, version: str) -> None:
        """Forget the results that another `version` of an own model gave."""
        manifest = self.manifest()
        if manifest.setdefault("own_models", {}).get(model) != version:
            (self.model_folder(model) / METRICS).unlink(missing_ok=True)
            for key in self.results():
                if key.model == model:
                    self._path(key).unlink()
            manifest["own_models"][model] = version
            _write_json(self._manifest_path, manifest)

    def has(self, key: Key) -> bool:
        return self._path(key).is_file()

    def put(self, key: Key, metrics: Metrics) -> None:
        _write_json(self._path(key), key._asdict() | metrics)
        self.write_table()

    def write_split(self, name: str, ids: pd.DataFrame) -> None:
        with replacing(self.folder / name) as scratch:
            ids.to_csv(scratch, index=False)

    def write_table(self) -> None:
        with replacing(self.table_path) as scratch:
            self.table().to_csv(scratch, index=False)

    def results(self) -> dict[Key, Metrics]:
        """The finished results, in the order of the cases, their settings and the models."""
        stored = (read_json(file, *Key._fields, "accuracy") for file in self.folder.glob("results/*.json"))
        results = {Key(*(result[name] for name in Key._fields)): result for result in stored}
        places = {name: place for place, name in enumerate(MODELS)}
        known = (key for key in results if key.case in CASES and re.fullmatch(MODEL_NAME, key.model))
        order = sorted(
            known,
            key=lambda key: (CASES[key.case], key.setting, places.get(key.model, len(places)), key.model),
        )
        return {key: results[key] for key in order}

    def table(self) -> pd.DataFrame:
        """A row for each result. It has no text from the user's files, which could hide a formula."""
        network = self.manifest()["about"]["network"]
        return pd.DataFrame([_row(key, metrics, network) for key, metrics in self.results().items()])

    def _path(self, key: Key) -> Path:
        return self.folder / "results" / f"{'_'.join(filter(None, key))}.json"


def _row(key: Key, metrics: Metrics, network: str) -> dict[str, Any]:
    plain = "precision", "recall", "f1", "decided_after", "test_size"
    times = "train_seconds", "train_cpu_seconds", "test_seconds"
    return (
        key._asdict()
        | with_intervals(metrics)
        | {name: metrics.get(name) for name in plain + times}
        | {f"recall_{name}": metrics["per_class"][name]["recall"] for name in CLASS_NAMES}
        | {"paper_accuracy": paper.accuracy(network, key.case, key.setting, key.model)}
        | {"unseen_topology_accuracy": metrics.get("on_unseen_topologies", {}).get("accuracy")}
    )


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content) + "\n", encoding="utf-8")


def read_json(path: Path, *required: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        return content | {name: content[name] for name in required}
    except (ValueError, KeyError, TypeError) as error:
        raise StvsError(f"{path} is damaged ({error!r}). Delete it, and run the study again.") from error
