"""Runs, steps and graphs as lines for people to read."""
