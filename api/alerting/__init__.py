"""REST resources for mail, silences and acknowledgements."""
