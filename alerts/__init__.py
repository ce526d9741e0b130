"""Incidents, routes, silences, the outbox and the watchdog."""
