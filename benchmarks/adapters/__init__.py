"""One program for each engine, which runs a trial and reports what happened. harness.py has the protocol."""
