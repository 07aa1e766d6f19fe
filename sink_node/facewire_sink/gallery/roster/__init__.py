"""Reads a roster: a spreadsheet with a row for each person."""
