"""Which alarms belong together, and who is to hear of them now. No database, network or clock."""
