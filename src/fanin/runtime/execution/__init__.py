"""Calling handlers: attempts, the executors that they run on, and the slots and limits that they wait for."""
