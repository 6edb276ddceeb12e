"""How inputs, results and payloads are checked, stored and restored."""
