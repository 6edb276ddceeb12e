"""Runs in a store: the client, the worker, and the writer that commits for both."""
