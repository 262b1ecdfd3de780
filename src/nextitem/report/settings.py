"""The `report` block, and an entry of `studies`."""

from nextitem.base.settings import Names, Settings


class ReportSettings(Settings):
    metric: str | None = None  # orders the runs; by default recall at the largest k, or AUC for impressions
    against: Names = ()  # the run that the marks compare with, one for each dataset; by default its leader


class StudySettings(Settings):
    title: str
    departures: tuple[str, ...] = ()
    tables: dict[str, dict[str, str]] = {}  # title -> a row's label -> run; the others are tested against the first
    sweeps: dict[str, dict[str, str]] = {}  # title -> a setting's value -> run

    @property
    def runs(self) -> list[str]:
        return [run for rows in (*self.tables.values(), *self.sweeps.values()) for run in rows.values()]
