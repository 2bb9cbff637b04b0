"""Runs `docs/example.ipynb` in a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parents[2] / "docs"
FETCH = """
import http.client
connection = http.client.HTTPConnection("127.0.0.1", dashboard.port)
connection.request("GET", "/api/table/cores.csv?" + dashboard.url.partition("?")[2])
assert len(connection.getresponse().readlines()) == 9
dashboard.close()
"""


def test_the_example_runs_and_shows_the_dashboard(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PLOTLY_RENDERER", "plotly_mimetype")
    notebook = nbformat.read(DOCS / "example.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(FETCH))
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(DOCS)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.output_type == "stream"] == []
    figures = [output.data.get("application/vnd.plotly.v1+json") for output in outputs]
    assert [figure["data"][0]["type"] for figure in figures if figure] == [
        *("icicle", "bar", "heatmap", "bar", "bar")
    ]
    assert outputs[-1].data["text/html"].startswith('<iframe src="http://127.0.0.1:')
