"""Pages for mail, silences and acknowledgements."""
