"""`facewire lab compare`: Analyze-Then-Compress against Compress-Then-Analyze, ending in a setting to use."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from facewire_common.codec import Method
from facewire_lab import columns
from facewire_lab.costs import Allowance, Hardware
from facewire_lab.experiments.experiment import Result
from facewire_lab.experiments.settings import CodedImage, Features, ImageFormat, Setting
from facewire_lab.experiments.timing import cpu_ms
from facewire_lab.frontier import select_significant_gains
from facewire_lab.report import Column, IntervalColumn, Report, Row, Section, Table
from facewire_lab.report.plots import Series, plot
from facewire_lab.study import Study, merge_facts

_STEP_FACTORS = (3, 2, 1.4, 1, 0.7, 0.5, 0.25)
_JPEG_QUALITIES = (5, 10, 20, 30, 50, 75, 90)
_DOWNSCALED_JPEG_QUALITIES = (10, 20, 40, 70)
_JPEG_SCALES = (0.3, 0.45, 0.65)
_BASELINE_QUALITIES = (20, 40, 55, 70)
_BASELINE_SCALES = (0.65, 1)
_COST_COLUMNS = (
    Column("node_ms", "Node CPU ms", ".2f"),
    Column("bundle_bytes", "Bundle bytes", ","),
    Column("energy_mj", "Energy mJ", ",.2f"),
)


def compare_modes(
    studies: Sequence[Study], formats: Sequence[ImageFormat], hardware: Hardware, allowance: Allowance | None
) -> Report:
    measurements: list[tuple[Row, Result]] = []
    sections = []
    for study in studies:
        results = list(
            study.create_experiment(study.models, naming=True).measure(_list_settings(study, formats)).values()
        )
        rows = _build_rows(study, results, hardware)
        if not any(row["named"] for row in rows):
            sections.append(Section(f"No naming rate for {study.models_argument}", study.explain_missing_thresholds()))
            for row in rows:
                row.update(dict.fromkeys(columns.NAMED_KEYS))
        measurements += zip(rows, results, strict=True)
    sections += _build_sections(measurements, allowance, has_several_models=len(studies) > 1)
    facts = merge_facts(studies) | hardware.model_dump()
    return Report("Analyze-Then-Compress against Compress-Then-Analyze", facts, sections)


def _has_projection(study: Study) -> bool:
    return study.has_embedding and not study.models.profile.unit_length


def _list_settings(study: Study, formats: Sequence[ImageFormat]) -> list[Setting]:
    models, projected = study.models, _has_projection(study)
    methods: list[Method] = ["embedding"] if study.has_embedding else []
    if not models.profile.unit_length:
        methods.append("discriminant")
    settings: list[Setting] = [Features(method, step_factor=factor) for method in methods for factor in _STEP_FACTORS]
    if not models.profile.unit_length:
        settings += [Features("pca", step_factor=factor) for factor in (3, 1)]
    for image_format in formats:
        if image_format == "jpeg":
            settings += map(CodedImage, _JPEG_QUALITIES)
            if projected:
                settings += [CodedImage(quality, projected=True) for quality in _JPEG_QUALITIES]
            grid = product(_JPEG_SCALES, _DOWNSCALED_JPEG_QUALITIES)
        else:
            grid = product(_BASELINE_SCALES, _BASELINE_QUALITIES)
        # Bondi's raw features rank an upscaled crop better against an equally blurred gallery. An embedder does not.
        settings += [
            CodedImage(
                quality,
                None if scale == 1 else round(scale * models.crop_size),
                gallery="photos" if study.has_embedding or scale == 1 else "jpeg",
                projected=projected,
                format=image_format,
            )
            for scale, quality in grid
        ]
    return settings


def _build_rows(study: Study, results: Sequence[Result], hardware: Hardware) -> list[Row]:
    models = study.models
    extract_ms = cpu_ms(partial(models.extract, study.load_dataset(models).crops[0]))
    model_bytes = sum(map(len, study.blobs.values()))
    rows = []
    for result in results:
        row, is_atc = result.row(), isinstance(result.setting, Features)
        node_ms = hardware.slowdown * (row["coding_ms"] + (extract_ms if is_atc else 0))
        rows.append(
            {
                "models": study.models_argument,
                "mode": "atc" if is_atc else "cta",
                **row,
                "side": None if is_atc else row["side"] or models.crop_size,
                "bytes": row["bits"] / 8,
                "node_ms": node_ms,
                "bundle_bytes": model_bytes + (row["codec_bytes"] or 0),
                "energy_mj": hardware.compute_energy_mj(node_ms, row["bits"]),
                "command": _format_command(result.setting, row, _has_projection(study)),
            }
        )
    return rows


def _format_command(setting: Setting, row: Row, has_projection: bool) -> str | None:
    """Return None for WebP, AVIF and downscaled crops, which no node sends."""
    if isinstance(setting, CodedImage):
        if setting.side or setting.format != "jpeg":
            return None
        prefix = "facewire codec fit && " if has_projection and not setting.projected else ""
        return f"{prefix}facewire node set NAME --mode cta --quality {setting.quality}"
    if setting.method == "embedding":
        return f"facewire node set NAME --mode atc --step {row['step']:g}"
    return f"facewire codec fit --method {setting.method} --step {row['step']:g}"


def _build_sections(
    measurements: Sequence[tuple[Row, Result]], allowance: Allowance | None, *, has_several_models: bool
) -> list[Section]:
    rows = [row for row, _ in measurements]
    # Settings are ranked by a metric that all the models have.
    metric = columns.NAMED if all(row["named"] is not None for row in rows) else columns.ACCURACY
    model_columns = [columns.MODELS] if has_several_models else []
    interval = columns.make_interval_column(metric)
    identity = [*model_columns, Column("mode", "Mode"), columns.METHOD, columns.STEP, columns.SIDE, columns.QUALITY]
    rates = [columns.ACCURACY, *([columns.NAMED, interval] if metric is columns.NAMED else [interval, columns.NAMED])]

    def build_series(x_key: str, y_key: str) -> list[Series]:
        curves: dict[str, list[Row]] = {}
        for row in rows:
            prefix = f"{row['models']}: " if has_several_models else ""
            suffix = f", {row['side']} px" if row["side"] else ""
            curves.setdefault(f"{prefix}{row['mode'].upper()}, {row['method']}{suffix}", []).append(row)
        return [Series(label, points, x_key, y_key, index) for index, (label, points) in enumerate(curves.items())]

    sections = [
        Section(
            "Best match",
            "Accuracy is the fraction of test photos whose best match is the right person. JPEG has optimised Huffman "
            "tables. WebP, AVIF and downscaled crops are baselines that no node sends. CPU time and energy exclude "
            f"detection and alignment, which both modes need. {columns.SPREAD_NOTE} {columns.INTERVAL_NOTE}",
            Table("settings", [*identity, columns.BITS, *rates, *_COST_COLUMNS], rows),
            plot("rate-accuracy", build_series("bits", "accuracy"), columns.BITS_AXIS, columns.ACCURACY_AXIS),
        )
    ]
    metric_axis = f"{metric.heading} (%)"
    if metric is columns.NAMED:
        text = "The best match is right, and passes the stranger test at its default rate of 1 in 1,000."
        figure = plot("rate-named", build_series("bits", "named"), columns.BITS_AXIS, metric_axis)
        sections.append(Section("Named correctly", text, figure=figure))
    if rows[0]["energy_mj"] is not None:
        figure = plot("energy", build_series("energy_mj", metric.key), "Energy per face (mJ)", metric_axis)
        sections.append(Section("Energy", "From the wattage and radio figures given.", figure=figure))
    recommendations = select_significant_gains(
        (row, result.get_tally(metric.key)) for row, result in measurements if row["command"]
    )
    budget_columns = [
        *model_columns,
        Column("bytes", "Bytes a face", ",.1f"),
        metric,
        interval,
        IntervalColumn("gain", "Gain, 95% interval", "+.1%"),
        *_COST_COLUMNS[1:],
        Column("command", "Setting"),
    ]
    text = (
        "Use the last row that your budget allows. A setting is listed only if nodes can send it and the 95% interval "
        "of its gain over the previous row is above zero."
    )
    sections.append(
        Section("The best setting for each budget", text, Table("budgets", budget_columns, recommendations))
    )
    if allowance is not None:
        affordable = [row for row in recommendations if row["bytes"] <= allowance.payload_bytes]
        budget = allowance.description
        heading = f"Use this for {budget}" if affordable else f"Nothing fits {budget}; this is nearest"
        choice = {**(affordable[-1] if affordable else recommendations[0]), "fits": bool(affordable)}
        sections.append(Section(heading, table=Table("choice", budget_columns, [choice])))
    return sections
