"""Runs the rules, ties their findings into incidents, and says how they end."""
