import re
import shlex
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    def code(language):
        return "\n".join(re.findall(rf"```{language}\n(.*?)```", TUTORIAL.read_text(encoding="utf-8"), re.S))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    subprocess.run([sys.executable, *shlex.split(code("sh"))[1:]], check=True)
    checks = """
assert results.model.tolist() == ["svm", "thresholds", "graph-forest"]
assert (results.test_size == fitted.metrics["on_unseen_topologies"]["test_size"]).all()
assert results.accuracy.iloc[-1] > 0.7 and fitted.metrics["accuracy"] > 0.5
"""
    subprocess.run([sys.executable, "-c", code("python") + checks], check=True)
    assert Path("heavy_motor_load.png").is_file()
