"""Titles that a model writes in the background, for the sessions of agents that have `titles`."""

from everloop.features.base import Core, Feature
from everloop.features.titles import queries
from everloop.features.titles.writer import TIMEOUT_SECONDS, TitleWriter
from everloop.worker.jobs import Job


class TitlesFeature(Feature):
    def __init__(self, core: Core) -> None:
        worklist = core.set_aside.worklist(queries.JOB, 2 * TIMEOUT_SECONDS)
        writer = TitleWriter(core.runtime, worklist)
        self.jobs = [Job(writer.write_titles, every_seconds=1, wake=worklist.wake, is_chore=True)]
