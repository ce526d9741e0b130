"""Users' own rules, in CEL. Each object is tested as it arrives, and only the outcome is kept."""
