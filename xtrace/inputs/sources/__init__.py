"""Lists and opens the files behind paths, URLs, archives and bytes. `discovery` finds the runs."""
