from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


@pytest.fixture
def on_random_runs():
    """Calls a check with sources of choices: hypothesis's own, which shrink, and many more from plain seeds."""

    def repeat(check, *, shrinking=150, seeded=1500):
        options = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
        settings(max_examples=shrinking, **options)(given(st.randoms())(check))()
        for seed in range(seeded):
            try:
                check(Random(seed))
            except Exception as error:
                error.add_note(f"Random({seed}) gives this.")
                raise

    return repeat
