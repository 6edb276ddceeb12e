"""What users write, validated and compiled to an integer-indexed plan."""
