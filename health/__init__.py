"""Diagnosis as pure functions: no Django, no network and no clock."""
