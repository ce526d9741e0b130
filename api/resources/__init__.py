"""One module a resource: its fields, and the views that declare its query."""
