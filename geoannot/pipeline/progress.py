"""The progress interface of a run."""


class Progress:
    """A progress listener that ignores every call. The command line subclasses it with a progress bar."""

    def begin_stage(self, stage: str, step_count: int | None = None) -> None:
        """Begin `stage`, whose `step_count` may be unknown."""

    def complete_step(self) -> None:
        """Count one completed step of the current stage."""


NO_PROGRESS = Progress()
