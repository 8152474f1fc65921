import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from scipy.stats import spearmanr

import dualiq
from dualiq import Dataset, DualiqError
from dualiq.data.dataset import concatenate
from dualiq.data.levels import Levels
from dualiq.data.splitting import hold_out
from dualiq.judging.episodes import episode_scores
from dualiq.judging.judges import Judges
from dualiq.judging.sorting import sort_into_levels
from dualiq.methods.imitation.bc import BC
from dualiq.methods.ranked.ranked_dvl import RANKED_DVL
from problems import corridor, dualiq_cli, homing, homing_expert, small

HOSTILE = "=<img src=x onerror=document.title='run'> $a_b$"
SWAPPED = 8


def noisy(sigma, episodes, seed):
    return homing(lambda x, rng: homing_expert(x) + rng.normal(0, sigma, x.shape), episodes, seed)


@pytest.fixture(scope="module")
def levels():
    """The first episodes of the two lower levels belong in the other."""
    okay = concatenate([noisy(1.0, SWAPPED, 1), noisy(0.25, 72, 2)], HOSTILE)
    return [
        noisy(0.02, 30, 0),
        okay,
        concatenate([noisy(0.25, SWAPPED, 3), noisy(1.0, 72, 4)], "poor"),
    ]


@pytest.fixture(scope="module")
def run(levels, tmp_path_factory):
    out, options = tmp_path_factory.mktemp("run"), {"seeds": 3, "holdout": 0.2, "assess": True}
    return dualiq.train(levels, out, method="bc", steps=500, settings=small(BC), **options)


def test_fresh_episodes_score_in_order_of_skill(run):
    sigmas = np.repeat([0.02, 0.25, 1.0], 20)
    fresh = concatenate([noisy(sigma, 20, 10 + n) for n, sigma in enumerate(sigmas[::20])], "fresh")
    scores = dualiq.score(run, fresh)
    assert spearmanr(scores.episodes["score"], -sigmas).statistic > 0.75
    assert not scores.episodes["level"].any()
    means = scores.steps["score"].reshape(60, -1).mean(1)
    np.testing.assert_allclose(means, scores.episodes["mean_step_score"], rtol=1e-5)


def test_swapped_episodes_are_found_in_any_order(run, levels):
    mixed = concatenate(levels[1:], "one file")
    order = np.random.default_rng(0).permutation(160)
    found = dualiq.score(run, mixed.select(order)).episodes
    wrong = order % 80 < SWAPPED
    assert (found["level"] == 2 + order // 80).all()
    assert found["suspect"][wrong].mean() >= 0.8
    assert found["suspect"][~wrong].mean() <= 0.1


def test_a_training_episode_is_judged_by_a_model_that_never_saw_it(tmp_path):
    """Levels that differ in nothing can be told apart only by memory."""
    rng = np.random.default_rng(0)
    alike = [
        Dataset.from_arrays(
            rng.normal(size=(120, 30)), rng.normal(size=120), timeouts=np.arange(120) % 3 == 2
        )
        for _ in range(2)
    ]
    run = dualiq.train(alike, tmp_path, method="bc", steps=10, settings=small(BC), assess=True)
    honest, remembering = Judges.load(run.path), Judges(Judges.load(run.path).models)
    gaps = [
        np.subtract(*(j.step_scores(level).mean() for level in alike))
        for j in (honest, remembering)
    ]
    assert abs(gaps[0]) < 0.15 < 0.5 < gaps[1]


@pytest.mark.parametrize(("termination", "order"), [("failure", [0, 1, 2]), ("success", [2, 1, 0])])
def test_ending_early_counts_as_the_run_reads_it(termination, order):
    ends = [(5, True), (20, True), (3, False)]
    data = Dataset.from_episodes(
        {"observations": np.zeros((n, 1)), "terminated": t} for n, t in ends
    )
    assert episode_scores(data, np.full(3, 0.5), termination, 50).argsort().tolist() == order


def test_discrete_choices_are_judged_too(tmp_path):
    levels = [corridor(1.0, 40, 0), corridor(0.0, 40, 1)]
    run = dualiq.train(levels, tmp_path, method="bc", steps=10, settings=small(BC), assess=True)
    good, bad = (
        dualiq.score(run, corridor(skill, 30, 2)).episodes["score"].mean() for skill in (1, 0)
    )
    assert good > bad + 0.2
    with pytest.raises(DualiqError, match="the run observes 1 values"):
        dualiq.score(run, noisy(0.1, 3, 0))


def test_a_pile_is_sorted_into_levels_by_default(tmp_path):
    expert, likes, okay, poor = noisy(0, 30, 0), noisy(0, 20, 1), noisy(0.5, 60, 2), noisy(3, 60, 3)
    pile = concatenate([poor, expert, likes, okay], "pile")
    best, better, worse = found = sort_into_levels(Levels([expert, pile]))
    run = dualiq.train(expert, tmp_path, unranked=pile, steps=10, settings=small(RANKED_DVL))
    assert run.method == "ranked-dvl"
    assert [level["transitions"] for level in run.description["levels"]] == list(map(len, found))
    errors = [
        np.abs(d.actions[:, 1] * 100 - homing_expert(d.observations)[:, 1]).mean()
        for d in (best, better, worse)
    ]
    assert errors == sorted(errors)
    assert 40 <= best.episodes <= 55


@given(st.integers(1, 30), st.integers(2, 40), st.floats(0.01, 0.5))
def test_a_holdout_parts_the_rows_and_keeps_their_successors(episodes, length, share):
    steps = np.arange(episodes * length)
    data = Dataset.from_arrays(
        steps[:, None], next_observations=steps[:, None] + 1, timeouts=steps % length == length - 1
    )
    parts = hold_out(data, share)
    assert sorted(np.concatenate([part.observations[:, 0] for part in parts])) == steps.tolist()
    for part in parts:
        assert part.has_next.all()
        assert (part.next_observations == part.observations + 1).all()


def test_the_chosen_seed_is_the_one_that_loads(run):
    errors, state = run.choice["errors"], [0.3, -0.2]
    assert str(run.choice["seed"]) == min(errors, key=errors.get)
    assert "held-out" in run.choice["reason"]
    same = [(dualiq.load_policy(run)(state) == run.policy(seed)(state)).all() for seed in range(3)]
    assert same == [seed == run.choice["seed"] for seed in range(3)]


def test_select_ranks_snapshots_and_runs(run, levels, tmp_path):
    options = {"method": "bc", "steps": 10, "settings": small(BC)}
    untrained = dualiq.train(levels, tmp_path / "a", holdout=0.2, **options)
    ranking = json.loads(dualiq_cli("select", untrained.path, run.path, "--json").stdout)
    assert len(ranking) == 1 + 3 * 5
    assert Path(ranking[-1]["path"]).is_relative_to(untrained.path)
    other = dualiq.train(levels, tmp_path / "b", **options)
    with pytest.raises(DualiqError, match="same holdout"):
        dualiq.select([run, other])
    assert dualiq.select([other, run], noisy(0, 20, 9))[0].path.is_relative_to(run.path)


def test_scores_are_written_as_a_table(run, levels, tmp_path):
    levels[2].save(tmp_path / "poor")
    done = dualiq_cli("score", run.path, tmp_path / "poor", "--out", tmp_path / "scores.csv")
    assert "in level 3, but like level 2" in done.stdout, done.stderr
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["episode"]) for row in rows] == list(range(80))
    assert all(0 <= float(row["score"]) <= 1 for row in rows)


def test_scores_keep_a_tables_ids_as_text_and_overwrite_nothing_else(run, tmp_path):
    rows = [f"{name},0.1,{n / 10},50,0.001" for name in ("b", "=a()") for n in range(3)]
    (logs := tmp_path / "logs.csv").write_text(
        "\n".join(["Episode,Obs_0,obs_1,act_0,act_1", *rows])
    )
    scores = dualiq.score(run, logs)
    scores.save(tmp_path / "scores.csv")
    assert [line.split(",")[0] for line in (tmp_path / "scores.csv").read_text().split()] == [
        "episode",
        "b",
        "'=a()",
    ]
    with pytest.raises(DualiqError, match="holds no scores"):
        scores.save(logs)


@pytest.mark.parametrize(
    "name", ["assessment.json", "choice.json", "judges/folds.safetensors", "held-out.safetensors"]
)
def test_a_damaged_file_is_named(run, levels, name, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "run")
    (copy / name).write_text('{"format": 1}')
    with pytest.raises(DualiqError, match=f"{name} is damaged"):
        (dualiq.load_policy(copy), dualiq.score(copy, levels[0]), dualiq.select(copy))


def test_a_run_with_nothing_to_rank_says_so(tmp_path):
    data = replace(noisy(0.1, 5, 0), rewards=None)
    run = dualiq.train(data, tmp_path, steps=10, settings=small(BC), assess=True)
    with pytest.raises(DualiqError, match="cannot score"):
        dualiq.score(run, data)
    assert "only 50 steps" in dualiq.write_report(run).read_text()


def test_a_run_of_format_1_is_reported_and_scored(tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "stored/run-1", tmp_path / "run")
    assert "was not assessed" in dualiq.write_report(old).read_text()
    assert list(dualiq.export(old, tmp_path / "old.onnx")["outputs"]) == ["action"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(run):
    requests = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 400, "height": 800}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(dualiq.write_report(run).as_uri())
        assert HOSTILE in page.inner_text("#data")
        assert HOSTILE in page.inner_text("#suspect-episodes")
        assert f"Seed {run.choice['seed']} is chosen" in page.inner_text("#chosen-policy")
        assert "No policy was tried" in page.inner_text("#warnings")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert [url for url in requests if not url.startswith(("data:", "file:"))] == []
