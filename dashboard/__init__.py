"""HTML views and Plotly figures."""
