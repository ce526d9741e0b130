"""What happened: one incident's story, timeline and report, and a period's review."""
