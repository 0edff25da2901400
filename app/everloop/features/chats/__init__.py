"""Turning the requests of chat clients into sends. Its routes are those of `everloop.protocols`."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.chats.logs import ChatLogs
from everloop.features.chats.options import ChatOptionService
from everloop.features.chats.recognition import ChatRecognition
from everloop.features.chats.service import ChatService
from everloop.features.chats.temporary import KEEP_SECONDS, TemporarySessions
from everloop.features.histories.service import HistoryService
from everloop.worker.jobs import Job


class ChatsFeature(Feature):
    error_codes: ClassVar = {
        409: ("agent_mismatch", "user_mismatch"),
        424: ("aborted", "session_waiting", "stopped_early"),
    }

    def __init__(self, core: Core) -> None:
        logs, histories = ChatLogs(core.writer), HistoryService(core.writer, core.agents, core.workspaces)
        options = ChatOptionService(core.writer, core.agents)
        chats = ChatService(core.writer, logs, core.sessions, core.sends, core.resumes, histories, options)
        self.services = [logs, chats, ChatRecognition(core.db)]
        temporary = TemporarySessions(core.db, core.sessions, core.set_aside, core.settings.file_link_seconds)
        self.jobs = [Job(temporary.delete_finished, every_seconds=KEEP_SECONDS / 2, is_chore=True)]
