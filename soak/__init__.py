"""Real workers under real faults, checked against a ledger that is kept outside the store."""
