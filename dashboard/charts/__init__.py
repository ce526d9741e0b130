"""Plotly figures, as plain dicts: they cost a twentieth of `graph_objects`, and need no import."""
