"""Our words with their typed parts, and the masking of credentials in what others wrote."""
