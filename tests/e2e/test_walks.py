"""People who walk past the camera, through real sensor and sink processes with every default."""

from collections import Counter

import pytest

from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.walks.run import score_processes
from facewire_lab.walks.scoring import load_walk

DAY_WALKS = ["portal", "crowd", "corridor"]


@pytest.fixture
def score_walk(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(shared / "hub"))

    def score(name, subset="all", models="opencv", mode="atc"):
        with ProcessHarness(tmp_path / name) as harness:
            result = score_processes(harness, load_walk(shared / "data/walks" / name, subset), str(models), mode)
        print(name, subset, result)
        assert result["wrong"] == 0
        assert result["messages_per_visit"] <= 1.3
        assert mode == "cta" or result["payload_bytes"] <= 26
        return result

    return score


def test_people_are_named_by_day(score_walk):
    totals = Counter()
    for name in DAY_WALKS:
        totals.update(score_walk(name))
    assert (totals["enrolled"], totals["people"], totals["logged"]) == (53, 56, 56)
    assert totals["named"] >= 49
    assert totals["duplicates"] <= 4


def test_lab_command_scores_the_night_walk_within_its_budgets(harness, shared):
    harness.environment["HF_HUB_CACHE"] = str(shared / "hub")
    (facewire,) = harness.json("lab", "walks", shared / "data/walks/corridor_night", "--no-baseline")
    print(facewire)
    assert (facewire["logged"], facewire["wrong"]) == (7, 0)
    assert facewire["named"] >= 3
    assert facewire["duplicates"] <= 1
    assert facewire["max_delay_s"] <= 1
    assert facewire["embeddings_per_visit"] <= 10
    assert facewire["payload_bytes"] <= 26


@pytest.mark.soak
def test_lab_command_compares_with_the_baseline(harness, shared):
    harness.environment["HF_HUB_CACHE"] = str(shared / "hub")
    facewire, baseline = harness.json("lab", "walks", shared / "data/walks/corridor_night")
    assert (baseline["method"], baseline["logged"], list(baseline)) == ("opencv loop", 7, list(facewire))
    assert facewire["embeddings_per_visit"] < baseline["embeddings_per_visit"]


@pytest.mark.soak
@pytest.mark.parametrize("name", [*DAY_WALKS, "corridor_night"])
@pytest.mark.parametrize("variant", ["odd", "even", "mobilefacenet", "cta"])
def test_no_name_is_wrong(score_walk, shared, name, variant):
    options = {"mobilefacenet": {"models": shared / "models"}, "cta": {"mode": "cta"}}.get(variant, {"subset": variant})
    result = score_walk(name, **options)
    assert result["logged"] >= result["people"] - (variant == "mobilefacenet")
