"""Results as a terminal table, as JSON lines, and as one self-contained HTML page with CSV files beside it."""

from facewire_lab.report.page import Column, Figure, IntervalColumn, Report, Row, Section, Table

__all__ = ["Column", "Figure", "IntervalColumn", "Report", "Row", "Section", "Table"]
