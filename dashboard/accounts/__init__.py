"""Signing in, and managing users and tokens."""
