"""One function for each command. It returns the exit status, and its docstring is its help."""
