"""Decides which of the files that a tool or a child has attached go on toward the user."""

from collections.abc import Sequence
from dataclasses import replace

from everloop.domain.call import Result
from everloop.domain.file import Upload
from everloop.domain.lineage import ChildReport
from everloop.domain.reply_files import ReplyFile
from everloop.loop.run import Run
from everloop.store import files
from everloop.store.database import Transaction, retry_on_outage
from everloop.tools.plugin_types import File


async def with_files(run: Run, result: Result, attached: Sequence[File]) -> tuple[Result, list[Upload]]:
    """Return a tool's result with the files that it attached, and the uploads that hold their bytes."""
    if not attached or result.is_error:
        return result, []
    uploads = [Upload(file.filename, file.media_type, file.data) for file in attached]
    runtime, tenant_id = run.runtime, run.state.session.tenant_id

    async def storage_fault() -> str | None:
        limits = (await runtime.tenants.spec(tenant_id)).limits
        return await files.storage_fault(runtime.committer.db, tenant_id, limits, sum(each.size for each in uploads))

    described = [ReplyFile(each.id, each.filename, each.media_type, each.size) for each in uploads]
    return replace(result, files=described, files_refused=await retry_on_outage(storage_fault)), uploads


async def copy_from_child(tx: Transaction, report: ChildReport, parent_id: int) -> list[ReplyFile]:
    """Copy the files of a child that has completed to its parent, where they stay hidden until a send gets them.

    The work of a child that failed, or that a person or a hook stopped, may be wrong or unwanted.
    """
    news = report.news
    if not (news and news.files and news.status == "completed" and news.stop_reason != "hook"):
        return []
    copied = await files.copy_hidden(tx, report.child_key, parent_id, [file.id for file in news.files])
    return [file for file in news.files if file.id in copied]
