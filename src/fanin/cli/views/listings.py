"""What a store holds, as tables."""

from collections.abc import Iterable

from fanin import RunSummary, ScheduleInfo, WorkerInfo
from fanin.cli.lines import Line, Part, status_part, table
from fanin.cli.text import listed, local_time, shortened, since, span


def runs(summaries: Iterable[RunSummary]) -> list[Line]:
    return table(map(_run, summaries), ("ID", "WORKFLOW", "STATUS", "CREATED", "TIME", "NOTE"))


def workers(infos: Iterable[WorkerInfo]) -> list[Line]:
    return table(map(_worker, infos), ("ID", "STATE", "HOST", "PID", "UP", "IDLE", "QUEUES", "WORKFLOWS"))


def schedules(infos: Iterable[ScheduleInfo]) -> list[Line]:
    return table(map(_schedule, infos), ("NAME", "WORKFLOW", "WHEN", "NEXT", "LAST RUN"))


def _run(run: RunSummary) -> list[Part]:
    time = span(since(run.created_at) if run.duration is None else run.duration)
    due = run.wake_at and not run.worker and since(run.wake_at) < 0 and f"wakes at {local_time(run.wake_at)}"
    note = shortened(run.reason or due or "", 120)
    return [run.id, run.workflow, status_part(run.status), local_time(run.created_at), time, (note, "dim")]


def _worker(worker: WorkerInfo) -> list[Part]:
    state = ("alive", "green") if worker.alive else (f"silent for {span(worker.silent_for)}", "red")
    up = span(since(worker.started_at)) if worker.started_at else ""
    where: list[Part] = [worker.id, state, worker.host, str(worker.pid), up]
    if not worker.workflows:
        return [*where, "", "", ("only its own runs", "dim")]
    return [*where, f"{worker.idle:,} of {worker.slots:,}", ",".join(worker.queues), listed(worker.workflows)]


def _schedule(schedule: ScheduleInfo) -> list[Part]:
    when = f"{schedule.cron} ({schedule.tz})" if schedule.cron else f"every {span(schedule.every)}"
    due = local_time(schedule.next_at)
    if schedule.next_at:
        late = since(schedule.next_at)
        due += f" ({span(late)} overdue)" if late > 0 else f" (in {span(-late)})"
    return [schedule.name, schedule.workflow, when, due, schedule.last_run or ""]
