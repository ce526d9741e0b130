"""A period in figures, each against the period before. The page, the API and the weekly mail all show this."""
