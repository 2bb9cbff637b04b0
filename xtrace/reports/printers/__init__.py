"""Prints any document as text, Markdown or HTML, and any table as CSV."""
