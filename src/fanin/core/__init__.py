"""The rules of a run: events in, records and decisions out. No I/O, clock or event loop."""
