"""`facewire lab reproduce`: the tables and figures of Bondi's thesis, beside the published values."""

from collections.abc import Mapping
from functools import partial

from facewire_common.cli.output import print_stderr
from facewire_common.vision.network import Network, get_network_description
from facewire_lab import columns, thesis
from facewire_lab.experiments.settings import CodedImage, Features, Setting
from facewire_lab.experiments.timing import cpu_ms
from facewire_lab.experiments.trial import FLOAT_BITS
from facewire_lab.frontier import compute_pareto_frontier
from facewire_lab.report import Column, Figure, Report, Row, Section, Table
from facewire_lab.report.plots import INK, Series, plot
from facewire_lab.study import Study

RowsBySetting = Mapping[Setting, Row]

_DISCRIMINANT = [Features("discriminant", step_factor=factor) for factor in (2, 1.4, 1, 0.7, 0.5, 0.25)]
_PROFILE_REPEATS = 50
_NETWORK = Column("network", "Network")
_THESIS_ACCURACY = Column("thesis_accuracy", "Thesis", ".2%")
_THESIS_BITS = Column("thesis_bits", "Thesis bits", ",")
_POINTS = Column("difference_points", "Difference (points)", "+.2f")
_EXCESS = Column("bits_difference", "Difference", "+.1%")


def reproduce(study: Study) -> Report:
    sizes, coded_sizes = _choose_component_counts(study)
    measured = {
        thesis.FIRST: _measure_network(study, thesis.FIRST, []),
        thesis.THREE_LAYERS: _measure_network(
            study, thesis.THREE_LAYERS, [_make_thesis_jpeg(quality, 100) for quality in thesis.FIGURE_QUALITIES]
        ),
        thesis.OPTIMAL: _measure_network(
            study,
            thesis.OPTIMAL,
            [
                *_DISCRIMINANT,
                *(Features("pca", size, coded=False) for size in sizes),
                *(Features("pca", size, step) for size in coded_sizes for step in thesis.CODED_STEPS),
                *map(_make_thesis_jpeg, thesis.JPEG_BITS),
                *map(CodedImage, thesis.FIGURE_QUALITIES),
            ],
        ),
    }
    optimal = measured[thesis.OPTIMAL]
    floats = [
        _add_published(optimal[Features("pca", size, coded=False)], thesis.PCA_ACCURACY.get(size)) for size in sizes
    ]
    coded = {size: [_build_coded_row(optimal, size, step) for step in thesis.CODED_STEPS] for size in coded_sizes}
    jpegs = [
        _add_published(optimal[_make_thesis_jpeg(quality)], thesis.JPEG_ACCURACY.get(quality), bits)
        for quality, bits in thesis.JPEG_BITS.items()
    ]
    deep_jpegs = [row for row in measured[thesis.THREE_LAYERS].values() if row["method"] == "jpeg"]
    site_jpegs = [optimal[CodedImage(quality)] for quality in thesis.FIGURE_QUALITIES]
    sections = [
        _build_networks_section(measured),
        *(_build_profile_section(study, name) for name in thesis.PROFILE_TABLES),
        _build_pca_section(floats, optimal[Features()]),
        _build_coding_section(coded),
        _build_jpeg_section(jpegs),
        _build_paradigms_section(coded, jpegs, deep_jpegs, site_jpegs),
        _build_discriminant_section([optimal[setting] for setting in _DISCRIMINANT], coded, jpegs, site_jpegs),
    ]
    return Report("Bondi's thesis, reproduced", study.get_facts(), sections)


def _choose_component_counts(study: Study) -> tuple[list[int], list[int]]:
    """The values of K for tables 3.1 and 3.2. A small directory gets as large a one as its photos safely give."""
    labels = study.load_dataset(study.with_network(get_network_description(thesis.OPTIMAL))).labels
    max_components = len(study.protocol.split(labels, 0).train) - 1
    sizes = [size for size in thesis.PCA_ACCURACY if size <= max_components]
    if len(sizes) < len(thesis.PCA_ACCURACY):
        sizes = sorted({*sizes, max(1, max_components * 6 // 7)})
        print_stderr(f"There are too few photos for the thesis's largest K, so it ends at {sizes[-1]:,}.")
    return sizes, [size for size in sizes if size >= min(thesis.CODED_COMPONENTS)] or sizes[-1:]


def _measure_network(study: Study, network: str, settings: list[Setting]) -> RowsBySetting:
    """The plain features, and these settings."""
    print_stderr(f"Measuring {network}")
    results = study.create_experiment(study.with_network(get_network_description(network))).measure(
        [Features(), *settings]
    )
    return {setting: {"network": network, **result.row()} for setting, result in results.items()}


def _make_thesis_jpeg(quality: int, side: int | None = None) -> CodedImage:
    return CodedImage(quality, side, "standard", gallery="jpeg")


def _add_published(row: Row, accuracy: float | None, bits: int | None = None) -> Row:
    return {
        **row,
        "thesis_accuracy": accuracy,
        "difference_points": accuracy and 100 * (row["accuracy"] - accuracy),
        "thesis_bits": bits,
        "bits_difference": bits and row["bits"] / bits - 1,
    }


def _build_coded_row(rows: RowsBySetting, size: int, step: float) -> Row:
    bits, accuracy = thesis.CODED.get((size, step), (None, None))
    return _add_published(rows[Features("pca", size, step)], accuracy, bits)


def _build_networks_section(measured: Mapping[str, RowsBySetting]) -> Section:
    rows = [_add_published(measured[name][Features()], accuracy) for name, accuracy in thesis.ACCURACY.items()]
    return Section(
        "The three networks",
        "Published figures are for the aligned PubFig83 photos, and mean little beside any others. "
        f"{columns.SPREAD_NOTE} Bits are those of real payloads.",
        Table("networks", [_NETWORK, columns.ACCURACY, _THESIS_ACCURACY, _POINTS], rows),
    )


def _build_profile_section(study: Study, name: str) -> Section:
    description = get_network_description(name)
    network, crop = Network(description), study.load_dataset(study.with_network(description)).crops[0]
    steps = network.profile(crop, _PROFILE_REPEATS)
    total_s = sum(seconds for _, _, seconds in steps)
    rows: list[Row] = []
    for layer, operation, seconds in steps:
        published_s = thesis.PROFILE_SECONDS[name][layer][thesis.OPERATIONS.index(operation)] or 0
        rows.append(
            {
                "stage": f"layer {layer} {operation}",
                "ms": 1000 * seconds,
                "share": seconds / total_s,
                "thesis_ms": round(1000 * published_s),
                "thesis_share": published_s / thesis.SECONDS[name],
            }
        )
    total_ms = cpu_ms(partial(network.extract, crop), _PROFILE_REPEATS)
    rows.append({"stage": "whole face", "ms": total_ms, "thesis_ms": round(1000 * thesis.SECONDS[name])})
    table_columns = [
        Column("stage", "Stage"),
        Column("ms", "CPU ms", ".3f"),
        Column("share", "Share", ".1%"),
        Column("thesis_ms", "Thesis ms", ","),
        Column("thesis_share", "Thesis share", ".1%"),
    ]
    number = thesis.PROFILE_TABLES[name]
    text = f"The minimum of {_PROFILE_REPEATS} runs on one thread here, beside NumPy on a 700 MHz Raspberry Pi."
    return Section(f"Table {number}: time of {name}", text, Table(f"table-{number}", table_columns, rows))


def _build_pca_section(rows: list[Row], raw: Row) -> Section:
    rows = [
        {**row, "reduction": 1 - row["bits"] / raw["bits"], "loss_points": 100 * (raw["accuracy"] - row["accuracy"])}
        for row in rows
    ]
    table_columns = [
        columns.COMPONENTS,
        Column("bits", "Bits", ",.0f"),
        Column("reduction", "Rate reduction", ".2%"),
        columns.ACCURACY,
        Column("loss_points", "Loss (points)", ".2f"),
        _THESIS_ACCURACY,
        _POINTS,
    ]
    series = [
        Series("PCA", rows, "bits", "accuracy", 0),
        Series("thesis", rows, "bits", "thesis_accuracy", INK, "published"),
        Series("all features", [raw], "bits", "accuracy", INK, "level"),
    ]
    return Section(
        "Table 3.1 and figure 3.1: PCA",
        f"K principal components of {FLOAT_BITS} bits each.",
        Table("table-3.1", table_columns, rows),
        _plot_rate_accuracy("figure-3.1", series),
    )


def _build_coding_section(coded: Mapping[int, list[Row]]) -> Section:
    rows = [row for group in coded.values() for row in group]
    table_columns = [columns.COMPONENTS, columns.STEP, columns.BITS, columns.ESTIMATE, _THESIS_BITS, _EXCESS]
    series = [
        Series(f"K = {size:,}", group, "bits", "accuracy", colour) for colour, (size, group) in enumerate(coded.items())
    ]
    return Section(
        "Table 3.2 and figure 3.2: quantisation and entropy coding",
        "The thesis only estimates its rates; the same estimate is given for these photos. Its table has five rows.",
        Table("table-3.2", [*table_columns, columns.ACCURACY, _THESIS_ACCURACY, _POINTS], rows),
        _plot_rate_accuracy("figure-3.2", [*series, _build_published_series(rows)]),
    )


def _build_jpeg_section(rows: list[Row]) -> Section:
    table_columns = [columns.QUALITY, columns.BITS, _THESIS_BITS, _EXCESS, columns.ACCURACY, _THESIS_ACCURACY]
    text = f"Grey 100 x 100 crops with standard Huffman tables. Accuracy is that of {thesis.OPTIMAL}."
    return Section("Table 4.1: JPEG", text, Table("table-4.1", table_columns, rows))


def _build_paradigms_section(
    coded: Mapping[int, list[Row]], jpegs: list[Row], deep: list[Row], site: list[Row]
) -> Section:
    atc = list(coded.items())[-3:]
    series = [
        *(Series(f"ATC, K = {size:,}", group, "bits", "accuracy", colour) for colour, (size, group) in enumerate(atc)),
        Series(f"CTA, {thesis.OPTIMAL}", jpegs, "bits", "accuracy", 3),
        Series(f"CTA, {thesis.THREE_LAYERS}", deep, "bits", "accuracy", 4),
        Series("CTA, enrolled from photos", site, "bits", "accuracy", 6),
        _build_published_series([*(row for _, group in atc for row in group), *jpegs]),
    ]
    table_columns = [_NETWORK, Column("gallery", "Enrolled from"), Column("tables", "Huffman tables"), columns.QUALITY]
    return Section(
        "Figure 4.1: Analyze-Then-Compress against Compress-Then-Analyze",
        "The thesis compresses the training photos too. A site enrols people from their photos, and its nodes "
        "optimise their Huffman tables. The table gives the curves that no table above does.",
        Table("figure-4.1", [*table_columns, columns.BITS, columns.ACCURACY], [*deep, *site]),
        _plot_rate_accuracy("figure-4.1", series),
    )


def _build_discriminant_section(
    rows: list[Row], coded: Mapping[int, list[Row]], jpegs: list[Row], site: list[Row]
) -> Section:
    pca = [row for group in coded.values() for row in group]
    series = [
        Series("features, discriminant codec", rows, "bits", "accuracy", 0),
        Series("features, PCA at its best K and step", compute_pareto_frontier(pca, "bits"), "bits", "accuracy", 2),
        Series("JPEG", site, "bits", "accuracy", 1),
        _build_published_series([*pca, *jpegs]),
    ]
    table_columns = [columns.COMPONENTS, columns.STEP, columns.BITS, columns.ESTIMATE, columns.ACCURACY]
    return Section(
        "Beyond the thesis: the discriminant codec",
        f"The same {thesis.OPTIMAL} features, projected onto one direction a person. The third row is the default "
        "of facewire codec fit; the others scale its step. JPEG is a site's: optimised, and enrolled from photos.",
        Table("discriminant", [*table_columns, Column("codec_bytes", "Bundle bytes", ",")], rows),
        _plot_rate_accuracy("rate-accuracy", series),
    )


def _build_published_series(rows: list[Row]) -> Series:
    return Series("published in the thesis", rows, "thesis_bits", "thesis_accuracy", INK, "published")


def _plot_rate_accuracy(name: str, series: list[Series]) -> Figure:
    return plot(name, series, columns.BITS_AXIS, columns.ACCURACY_AXIS)
