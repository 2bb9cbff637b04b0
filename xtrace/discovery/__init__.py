"""Decides which files are captures, and which captures make one run.

`load`, `runs` and the dashboard all go through the same stages:

1. `candidates`: the files of each process, and what is passed over.
2. `layout`: groups of captures, by their folders and manifests. It reads no event.
3. `copies` and `same_run`: the runs within a group, by what the captures hold.

`survey` joins the first two over all sources, and `runs` chooses or lists the outcome.
Where there is no capture at all, `dumps` groups the compiled programs instead.
"""
