"""The rules. Each module holds one, and `catalogue` lists them."""
