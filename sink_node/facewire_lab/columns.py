"""Columns that several reports share."""

from facewire_lab.report import Column, IntervalColumn

MODELS = Column("models", "Models")
METHOD = Column("method", "Method")
COMPONENTS = Column("components", "K", ",")
STEP = Column("step", "Step", "g")
QUALITY = Column("quality", "Quality", "d")
SIDE = Column("side", "Side", "d")
BITS = Column("bits", "Bits", ",.0f")
ESTIMATE = Column("estimate_bits", "Estimated bits", ",.0f")
ACCURACY = Column("accuracy", "Accuracy", ".2%")
NAMED = Column("named", "Named correctly", ".2%")
NAMED_KEYS = ("named", "named_sd", "named_low", "named_high")

BITS_AXIS = "Bits per face"
ACCURACY_AXIS = "Accuracy (%)"
SPREAD_NOTE = "Figures are means over the splits, with their standard deviation."
INTERVAL_NOTE = "The 95% interval treats each person as one sample, since the splits reuse photos."


def make_interval_column(metric: Column) -> Column:
    return IntervalColumn(metric.key, "95% interval", ".1%")
