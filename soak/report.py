"""What one soak counted, and what it found wrong."""

from collections import Counter

CRASH_BUDGET = 5
_MOST_SHOWN = 20


class Report:
    def __init__(self, title, *, faulty):
        self.title = title
        self.faulty = faulty
        self.figures = Counter()
        self.problems = []

    def check(self, holds, problem):
        if not holds:
            self.problems.append(problem)
        return holds

    def spent_budget(self, state):
        """Whether the run rightly failed because faults hit one of its steps five times."""
        steps = [state.steps[name] for name in state.failed_steps]
        spent = self.faulty and any(s.error.type == "WorkerLost" and s.crashes == CRASH_BUDGET for s in steps)
        if spent:
            self.figures["crash budgets spent"] += 1
        return spent

    def __str__(self):
        verdict = f"FAILED, {len(self.problems):,} problems" if self.problems else "passed"
        figures = ", ".join(f"{name} {count:,}" for name, count in self.figures.items())
        return "\n  ".join([f"{self.title}: {verdict}", figures, *self.problems[:_MOST_SHOWN]])
