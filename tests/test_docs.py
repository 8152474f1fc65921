"""The documented examples run."""

import re
from pathlib import Path

import pytest

from dualiq.bench.planning import checked_methods
from dualiq.bench.spec import read_spec
from dualiq.methods.overview import overview
from dualiq.methods.registry import BUILT_IN, methods
from problems import dualiq_cli, python

DOCS = Path(__file__).parents[1] / "docs"
TUTORIALS = [DOCS / "tutorial.md", DOCS / "improving.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [p for p in sorted(DOCS.rglob("*.md")) if blocks(p, "python") and p not in TUTORIALS],
    ids=lambda p: p.name,
)
def test_python_examples_pass_their_own_assertions(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    python(code, cwd=tmp_path)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_runs_from_top_to_bottom(page, tmp_path):
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            python(code, cwd=tmp_path)
        for line in code.splitlines() if language == "sh" else []:
            done = dualiq_cli(*line.split()[1:], cwd=tmp_path)
            assert done.returncode == 0, done.stderr
    if page.name == "tutorial.md":
        assert "Suspect episodes" in (tmp_path / "runs/cart/report.html").read_text()


def test_the_bench_definition_is_valid(tmp_path):
    (tmp_path / "bench.toml").write_text(blocks(DOCS / "bench.md", "toml")[0])
    assert len(checked_methods(read_spec(tmp_path / "bench.toml"))) == 2


def test_every_setting_of_every_method_is_documented():
    pages = [DOCS / "methods.md", DOCS / "actor.md", *DOCS.glob("methods/*.md")]
    named = set(re.findall(r"`([\w-]+)", "".join(page.read_text() for page in pages)))
    for name, method in methods().items():
        assert not {name, *method.settings.model_fields} - named


def test_the_table_of_methods_is_the_generated_one():
    rows = ["| " + " | ".join([f"`{name}`", *rest]) + " |" for name, *rest in overview(BUILT_IN)]
    assert "\n".join(rows) in (DOCS / "methods.md").read_text()


def test_the_documented_head_is_one_file(tmp_path):
    (tmp_path / "median.py").write_text(blocks(DOCS / "architecture.md", "python")[1])
    code = """
import dualiq, numpy as np, onnxruntime
from dualiq.policy import heads
heads.__path__.append(".")
data = dualiq.Dataset.from_arrays(np.zeros((5, 1)), [0.0, 1.0, 2.0, 3.0, 10.0])
dualiq.train(data, "run", steps=500, settings={"head": "median", "actor_hidden": [8]})
dualiq.export("run", "a.onnx")
(exported,) = onnxruntime.InferenceSession("a.onnx").run(None, {"observation": [[0.0]]})
assert abs(dualiq.load_policy("run")([0.0])[0] - 2) < 0.5 and abs(exported[0, 0] - 2) < 0.5
"""
    python(code, cwd=tmp_path)
