"""Columns, intervals, table schemas, units, errors and the native scanner."""
