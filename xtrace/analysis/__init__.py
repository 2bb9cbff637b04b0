"""From a view of the run to tables and figures. Nothing here prints or draws."""
