"""When a schedule fires."""

from datetime import UTC, datetime

from fanin.definition.durations import Duration, duration_problem, seconds

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Cron:
    """Fires by a cron line, on the wall clock of the time zone `tz`."""

    __slots__ = ("line", "tz")

    def __init__(self, line: str, tz: object = "UTC") -> None:
        self.line = line
        self.tz = str(tz)

    def __repr__(self) -> str:
        return f"Cron({self.line!r}, tz={self.tz!r})"

    def next_after(self, moment: float, previous: float | None = None) -> float:
        """The first tick after `moment`."""
        from zoneinfo import ZoneInfo

        from cronsim import CronSim

        start = datetime.fromtimestamp(moment, UTC).astimezone(ZoneInfo(self.tz))
        ticks = CronSim(_ALIASES.get(self.line.strip(), self.line), start)
        # From inside a repeated hour cronsim can answer with a time that has passed.
        return next(tick.timestamp() for tick in ticks if tick.timestamp() > moment)

    def problem(self) -> str | None:
        from zoneinfo import ZoneInfo, available_timezones

        from cronsim import CronSimError

        from fanin.definition.names import nearest

        try:
            ZoneInfo(self.tz)
        except LookupError, ValueError, OSError:
            hint = nearest(self.tz, available_timezones()) or ' Use a name such as "Europe/Paris".'
            return f'the time zone "{self.tz}" does not exist.{hint}'
        try:
            self.next_after(0)
        except (CronSimError, AttributeError) as error:
            return f'{self.line!r} is not a cron line ({error}). Write "minute hour day month weekday", or "@daily"'
        except StopIteration:
            return f"the cron line {self.line!r} never fires"
        return None


class Every:
    """Fires once per `interval`, starting one interval after the schedule is first stored."""

    __slots__ = ("interval",)

    def __init__(self, interval: Duration) -> None:
        self.interval = interval

    def __repr__(self) -> str:
        return f"Every({self.interval!r})"

    def next_after(self, moment: float, previous: float | None = None) -> float:
        """The first tick after `moment`, in step with the `previous` one so that lateness does not add up."""
        interval = seconds(self.interval)
        anchor = moment if previous is None else previous
        return anchor + (max(moment - anchor, 0) // interval + 1) * interval

    def problem(self) -> str | None:
        return duration_problem("the interval of Every", self.interval)


def timetable_problem(timetable: object) -> str | None:
    if isinstance(timetable, Cron | Every):
        return timetable.problem()
    return f'a schedule must be Cron("30 2 * * *") or Every(seconds), not {timetable!r}'
