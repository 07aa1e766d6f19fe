import csv
import re
import shutil
import tomllib

import pytest

from facewire_common.errors import ConfigError, FacewireError
from facewire_common.vision.registry import load_models
from facewire_lab.costs import parse_allowance
from facewire_lab.report import Column, Report, Section, Table
from facewire_lab.report.plots import Series, plot
from tests.lab.samples import lab, tables, write_people

CROPS = ("--models", "fg11-ht-l2-opt")


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("people"), people=12)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_evaluate_needs_no_flags_and_writes_nothing(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = lab("evaluate", people)
    assert re.search(r"floats +25,088 +802,816 +(9\d|100)\.\d\d%", result.stdout)
    assert "60 photos to train on, 12 to test" in result.stderr
    assert not list(tmp_path.iterdir())


def test_evaluate_measures_every_combination(people):
    flags = ["--codec", "pca", "--components", 10, "--components", 40, "--step", 0.1, "--step", 0.01, "--quality", 30]
    rows = tables("evaluate", people, *flags, "--splits", 2)["accuracy"]
    assert [(row.get("components"), row.get("step")) for row in rows[:4]] == [
        (10, 0.1),
        (10, 0.01),
        (40, 0.1),
        (40, 0.01),
    ]
    assert rows[0]["bits"] < rows[1]["bits"] < rows[3]["bits"] < rows[4]["bits"]
    assert rows[0]["estimate_bits"] == pytest.approx(rows[0]["bits"], rel=0.3)
    assert [(row["method"], row["quality"]) for row in rows[4:]] == [("jpeg", 30), ("webp", 30), ("avif", 30)]
    assert all(0 < row["accuracy_low"] < row["accuracy"] <= row["accuracy_high"] for row in rows)


def test_several_models_give_the_same_rows_as_each_alone(people):
    names, flags = ["fg11-ht-l2-opt", "fg11-ht-l2-s1"], ["--splits", 1, "--enrol", 2]
    rows = tables("evaluate", people, *flags, "--models", names[0], "--models", names[1])["accuracy"]
    assert [row["models"] for row in rows] == names
    assert rows[1:] == tables("evaluate", people, *flags, "--models", names[1])["accuracy"]


def test_the_open_set_trades_people_named_against_strangers_named(people):
    found = tables("evaluate", people, "--open-set", "--splits", 3)
    for rows in found["open-set"], found["open-set-curve"]:
        for key in "named", "strangers_named":
            assert [row[key] for row in rows] == sorted(row[key] for row in rows)
    assert found["open-set"][0]["strangers_named"] < found["open-set"][-1]["named"]
    assert found["open-set-curve"][-1]["named"] == found["accuracy"][0]["accuracy"]
    assert found["open-set-curve"][0]["strangers_named"] == 0.1, "18 strangers cannot show a lower rate"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--codec", "zip"], "no codec 'zip'"),
        (["--codec", "embedding"], "for learned models"),
        (["--codec", "floats", "--step", 1], "no --step"),
        (["--quality", 30, "--format", "gif"], "use jpeg, webp, avif"),
        (["--format", "webp"], "needs at least one --quality"),
        (["--step", "nan"], "above 0"),
        (["--step", 1000], "this codec takes"),
        (["--codec", "pca", "--components", 3200], "1 to 59 components"),
    ],
)
def test_settings_that_cannot_work_are_refused(people, flags, message):
    with pytest.raises(FacewireError, match=message):
        lab("evaluate", people, *flags)


def test_a_report_is_not_written_among_the_photos(people):
    with pytest.raises(ConfigError, match="outside"):
        lab("evaluate", people, "--out", people / "report")


@pytest.mark.soak
def test_reproduce_writes_every_table_and_figure_into_one_page(tmp_path):
    people, out = write_people(tmp_path / "people", people=3, photos=3), tmp_path / "out"
    found = tables("reproduce", people, "--splits", 2, "--out", out)
    for number in "2.2", "2.3", "2.12", "3.1", "3.2", "4.1":
        assert len(read_csv(out / f"table-{number}.csv")) == len(found[f"table-{number}"]) > 0
    assert {path.stem for path in out.glob("*.png")} == {"figure-3.1", "figure-3.2", "figure-4.1", "rate-accuracy"}
    assert [row["thesis_accuracy"] for row in found["networks"]] == [0.8713, 0.8064, 0.8673]
    for number in "2.2", "2.3", "2.12":
        assert sum(row["thesis_share"] for row in found[f"table-{number}"][:-1]) == pytest.approx(1, abs=0.02)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="([^,]*)', page) == ["data:image/png;base64"] * 4


@pytest.mark.soak
def test_compare_ends_with_the_best_setting_within_a_budget(people, tmp_path):
    power = ["--cpu-watts", 2, "--radio-watts", 3, "--radio-kbps", 50, "--overhead-bytes", 10]
    common = ["compare", people, *CROPS, "--splits", 1, "--format", "jpeg", "--format", "webp", "--out", tmp_path]
    found = tables(*common, *power, "--budget", 40)
    rows, [choice] = found["settings"], found["choice"]
    assert {row["side"] for row in rows if row["mode"] == "cta"} == {30, 45, 65, 100}
    for row in rows:
        assert row["energy_mj"] == pytest.approx(2 * row["node_ms"] + 3 * (row["bits"] + 80) / 50)
        assert (row["command"] is None) == (row["side"] not in (None, 100) or row["method"] == "webp")
    assert choice["fits"]
    assert choice["bytes"] <= 40
    assert choice["command"] == [row for row in found["budgets"] if row["bytes"] <= 40][-1]["command"]
    assert all(row["gain_low"] > 0 for row in found["budgets"][1:])
    assert choice["command"] in lab(*common, "--budget", 40).stdout.splitlines()[-1]
    assert "Nothing fits" in lab(*common, "--budget", 0).stdout


def test_compare_tries_the_shipped_projection_in_both_modes(people, tmp_path):
    flags = ["--faces", "--splits", 1, "--enrol", 2, "--format", "jpeg"]
    rows = tables("compare", people, *flags, "--out", tmp_path)["settings"]
    for method in "embedding", "jpeg, projected":
        assert max(row["accuracy"] for row in rows if row["method"] == method) > 0.7
    assert all(row["command"].startswith("facewire codec fit &&") for row in rows if row["method"] == "jpeg")


def test_compare_works_on_two_people_with_two_photos(tmp_path):
    people = write_people(tmp_path / "people", people=2, photos=2)
    found = tables("compare", people, *CROPS, "--splits", 1, "--out", tmp_path / "out")
    assert max(row["accuracy"] for row in found["settings"]) >= 0.5
    assert {"jpeg", "webp", "avif"} < {row["method"] for row in found["settings"]}
    assert all(row["named"] is None for row in found["settings"])


def test_compare_reports_a_missing_impostor_table(shared, tmp_path):
    people = write_people(tmp_path / "people", people=2, photos=2)
    for file in (shared / "models").glob("*.onnx"):
        shutil.copy(file, tmp_path)
    config = re.sub(r"(?m)^impostor_cosine.*", "", (shared / "models/models.toml").read_text())
    (tmp_path / "models.toml").write_text(config)
    flags = ["--faces", "--splits", 1, "--format", "webp", "--out", tmp_path / "out"]
    output = lab("compare", people, "--models", tmp_path, "--models", shared / "models", *flags).stdout
    assert output.count("no impostor table") == 1
    assert f"facewire lab calibrate DIR --models {tmp_path}" in output
    assert "Named correctly" not in output.partition("each budget")[2]


def test_budgets_and_power_figures_are_checked(people):
    assert parse_allowance("31MB/month", 1000, 100).payload_bytes == 900
    for flags, message in [
        (["--budget", "lots"], "such as 5MB/month"),
        (["--budget", "5MB/month"], "--faces-per-day"),
        (["--cpu-watts", 2], "all three"),
        (["--slowdown", 0], "greater than 0"),
    ]:
        with pytest.raises(ConfigError, match=message):
            lab("compare", people, *flags)


def test_a_users_text_stays_text(tmp_path):
    text = '=HYPERLINK("x")<script>$\\nope$ 李'
    rows = [{"name": text, "bits": 10, "share": 0.5, "change": -1.5}]
    figure = plot("figure", [Series(text, rows, "bits", "share", 0)], "x", "y")
    report = Report(
        "Title", {"folder": text}, [Section(text, text, Table("table", [Column("name", "Name")], rows), figure)]
    )
    assert "<script" not in report.save(tmp_path).read_text(encoding="utf-8")
    [row] = read_csv(tmp_path / "table.csv")
    assert (row["name"], row["change"]) == (f"'{text}", "-1.5")
    assert read_csv(tmp_path / "run.csv") == [{"folder": f"'{text}"}]


def test_calibrate_is_for_embedders(people):
    with pytest.raises(ConfigError, match="ONNX embedder"):
        lab("calibrate", people, "--models", "fg11-ht-l2-opt")


def test_calibrate_prints_a_line_that_models_toml_takes(shared, tmp_path):
    (tmp_path / "photos").mkdir()
    for person in sorted((shared / "data/lfw/background").iterdir())[:165]:
        shutil.copy(min(person.iterdir()), tmp_path / "photos" / f"{person.name}.jpg")
    printed = lab("calibrate", tmp_path / "photos", "--models", shared / "models").stdout
    table = tomllib.loads(printed)["impostor_cosine"]
    assert [rate for rate, _ in table] == [0.01, 0.001]
    assert [cosine for _, cosine in table] == pytest.approx([0.251, 0.333], abs=0.05)
    for file in (shared / "models").glob("*.onnx"):
        shutil.copy(file, tmp_path)
    kept = re.sub(r"(?m)^impostor_cosine.*", "", (shared / "models/models.toml").read_text())
    (tmp_path / "models.toml").write_text(kept + printed)
    assert load_models(str(tmp_path)).profile.impostor_cosine == tuple(map(tuple, table))


def test_an_embedder_is_evaluated_on_whole_photos(shared):
    flags = ["--models", shared / "models", "--codec", "embedding", "--per-person", 2, "--splits", 2]
    [row] = tables("evaluate", shared / "data/lfw/gallery", *flags)["accuracy"]
    assert row["accuracy"] > 0.85
    assert 150 < row["bits"] <= 26 * 8
