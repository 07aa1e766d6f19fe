"""`facewire lab evaluate`: rate and accuracy of any settings, with or without strangers."""

from collections.abc import Sequence
from itertools import product
from typing import cast, get_args

from facewire_common.codec import Method
from facewire_common.errors import ConfigError
from facewire_lab import columns
from facewire_lab.experiments.evaluator import CURVE_FALSE_POSITIVE_RATES, STRANGER_RATES
from facewire_lab.experiments.experiment import Result
from facewire_lab.experiments.settings import CodedImage, Features, Setting
from facewire_lab.experiments.summary import summarise
from facewire_lab.report import Column, Report, Row, Section, Table
from facewire_lab.report.plots import Series, plot
from facewire_lab.study import Study, merge_facts

_PARAMETER_COLUMNS = (columns.COMPONENTS, columns.STEP, columns.QUALITY)
_FLOATS = "floats"


def choose_settings(
    methods: Sequence[str],
    components: Sequence[int],
    steps: Sequence[float],
    images: Sequence[CodedImage],
    has_embedding: bool,
) -> list[Setting]:
    """Every combination. With no method named, components or steps mean the codec that a site would use.

    `has_embedding` is whether the models have a codec that needs no fit.
    """
    if not methods and (components or steps):
        methods = ["embedding" if has_embedding and not components else "discriminant"]
    if any(not 0 < step < float("inf") for step in steps):
        raise ConfigError("--step must be a number above 0")
    settings: list[Setting] = []
    for method in methods or ([] if images else [_FLOATS]):
        if method == _FLOATS:
            settings.append(Features())
            continue
        if method not in get_args(Method):
            raise ConfigError(f"there is no codec {method!r}; use {_FLOATS}, {', '.join(get_args(Method))}")
        if method == "embedding" and not has_embedding:
            raise ConfigError("the embedding codec is for learned models and builtin; here, use discriminant or pca")
        sizes: Sequence[int | None] = components if components and method != "embedding" else [None]
        settings += [Features(cast(Method, method), size, step) for size, step in product(sizes, steps or (None,))]
    if steps and set(methods) == {_FLOATS}:
        raise ConfigError("floats have no --step; choose another --codec")
    if components and not {"pca", "discriminant"} & set(methods):
        raise ConfigError("--components is for --codec pca or discriminant")
    return [*settings, *images]


def evaluate_settings(plans: Sequence[tuple[Study, Sequence[Setting]]]) -> Report:
    """`plans` has a study and its settings for each value of `--models`."""
    studies = [study for study, _ in plans]
    open_set = studies[0].protocol.open_set
    identity_columns = [*([columns.MODELS] if len(plans) > 1 else []), columns.METHOD, *_PARAMETER_COLUMNS]
    sections, rows, operating_points, roc_series = [], [], [], []
    curves: dict[str, list[Row]] = {}
    for study, settings in plans:
        results = study.create_experiment(study.models, naming=open_set).measure(settings).values()
        has_thresholds = open_set and any(any(score["named"]) for result in results for score in result.scores)
        if open_set and not has_thresholds:
            sections.append(Section(f"No naming rate for {study.models_argument}", study.explain_missing_thresholds()))
        prefix = f"{study.models_argument}: " if len(plans) > 1 else ""
        for result in results:
            identity = {"models": study.models_argument, **result.identity}
            row = identity | result.row()
            if open_set and not has_thresholds:
                row.update(dict.fromkeys(columns.NAMED_KEYS))
            rows.append(row)
            label = f"pca, K = {row['components']:,}" if row["method"] == "pca" else row["method"]
            curves.setdefault(prefix + label, []).append(row)
            if has_thresholds:
                operating_points += _list_operating_points(identity, result)
            if open_set:
                roc_series.append(_build_roc_series(identity, result, prefix, colour=len(rows) - 1))
    series = [Series(label, points, "bits", "accuracy", index) for index, (label, points) in enumerate(curves.items())]
    measured_columns = [
        columns.BITS,
        columns.ESTIMATE,
        columns.ACCURACY,
        columns.make_interval_column(columns.ACCURACY),
    ]
    sections.append(
        Section(
            "Best match",
            "Accuracy is the fraction of test photos whose best match is the right person. Bits are those of real "
            "payloads; the estimate is the thesis's, from histograms of the training photos. "
            f"{columns.SPREAD_NOTE} {columns.INTERVAL_NOTE}",
            Table("accuracy", [*identity_columns, *measured_columns], rows),
            plot("rate-accuracy", series, columns.BITS_AXIS, columns.ACCURACY_AXIS) if len(rows) > 1 else None,
        )
    )
    if operating_points:
        rate_columns = [
            Column("stranger_rate", "Stranger rate set", ".1%"),
            columns.NAMED,
            Column("strangers_named", "Strangers named", ".2%"),
        ]
        text = "What a site would do at each stranger rate. Its thresholds come from the training photos alone."
        table = Table("open-set", [*identity_columns, *rate_columns], operating_points)
        sections.append(Section("The stranger test", text, table))
    if open_set:
        sections.append(_build_roc_section(roc_series, identity_columns))
    return Report("Evaluation", merge_facts(studies), sections)


def _list_operating_points(identity: Row, result: Result) -> list[Row]:
    return [
        {
            **identity,
            "stranger_rate": rate,
            **summarise("named", [score["named"][index] for score in result.scores]),
            **summarise("strangers_named", [score["strangers_named"][index] for score in result.scores]),
        }
        for index, rate in enumerate(STRANGER_RATES)
    ]


def _build_roc_series(identity: Row, result: Result, label_prefix: str, colour: int) -> Series:
    rows = [
        {**identity, "strangers_named": rate, **summarise("named", values)}
        for rate, *values in zip(CURVE_FALSE_POSITIVE_RATES, *(score["curve"] for score in result.scores), strict=True)
        if None not in values
    ]
    details = [f"{column.heading} {column.show(identity)}" for column in _PARAMETER_COLUMNS if identity.get(column.key)]
    return Series(label_prefix + ", ".join([identity["method"], *details]), rows, "strangers_named", "named", colour)


def _build_roc_section(series: Sequence[Series], identity_columns: Sequence[Column]) -> Section:
    return Section(
        "Every threshold",
        "One threshold swept over the test scores. It shows how well they separate, and is not a setting to copy.",
        Table(
            "open-set-curve",
            [*identity_columns, Column("strangers_named", "Strangers named, at most", ".1%"), columns.NAMED],
            [row for curve in series for row in curve.rows],
        ),
        plot("open-set", series, "Share of strangers named", "Named correctly (%)"),
        printed=False,
    )
