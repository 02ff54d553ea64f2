"""Takes an upload through its steps: questions, a preview, and one load of just what that showed."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any

import sqlalchemy as sa

from inlade.errors import InladeError, UsageError
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import Mend
from inlade.model.guards import unaccepted
from inlade.model.plans import Request
from inlade.model.results import RunResult, Status
from inlade.model.serialization import from_plain
from inlade.project.definitions import ProjectImport
from inlade.project.run_requests import plan_for
from inlade.runs.recorder import Caller
from inlade.state.schema import imports
from inlade.web.accounts.roles import Actor
from inlade.web.services.accepted_guards import Acceptance, acceptances_among, with_acceptances
from inlade.web.services.actions import require_import
from inlade.web.services.context import ConsoleContext
from inlade.web.services.dismissals import dismiss, rejects_matter
from inlade.web.services.uploads import folders, memory
from inlade.web.services.uploads.folders import GONE, REVIEW, Draft
from inlade.web.services.uploads.questions import Answer, Question, Topic, answer_to, with_answers
from inlade.workers.helper_pool import WorkerConfig

_DOWNLOADED_REJECTS = re.compile(r"run-(\d{1,9})-.+\.rejects\b")
_LATER_RUNS_SEARCHED = 200


@dataclass(frozen=True)
class Upload:
    file: str
    can_confirm: bool
    can_preview_again: bool
    is_outdated: bool = False  # the project has been edited since the preview
    followed_by: int | None = None  # the latest run of the same upload, if that is a later one
    answers: list[Answer] = field(default_factory=list)  # these two, as long as it can be previewed again
    mends: list[Mend] = field(default_factory=list)


@dataclass(frozen=True)
class OpenQuestion:
    upload: str
    name: str  # of the import
    file: str
    answers: list[Answer]  # so far
    question: Question


Step = int | OpenQuestion  # the number of a preview, unless there is something to ask first


def import_for_upload(console: ConsoleContext, name: str) -> ProjectImport:
    require_import(console.project, name)
    if name not in console.project.imports:
        raise UsageError(f"{name} is an export, so it takes no file.")
    if console.project.imports[name].impex:
        raise UsageError(f"{name} is ImpEx, which takes no upload. Use a hot folder, or `inlade run --from`.")
    return console.project.imports[name]


def receive(
    console: ConsoleContext, actor: Actor, request: Request, file_name: str, content: IO[bytes], asks: bool
) -> Step:
    """Unless it `asks`, only remembered answers settle what is unclear, and the preview reports the rest."""
    import_for_upload(console, request.names[0])
    plan_for(console.project, replace(request, files=(file_name,)))
    draft = folders.new_draft(console.work, request, file_name, content)
    if match := _DOWNLOADED_REJECTS.match(draft.file.name):
        draft = replace(draft, mends_run=int(match[1]))
    try:
        return _advance(console, actor, draft, asks)
    except BaseException:
        folders.remove(draft)
        raise


def open_question(console: ConsoleContext, upload_id: str) -> OpenQuestion:
    return _asking(folders.waiting_draft(console.work, upload_id))


def answer(
    console: ConsoleContext,
    actor: Actor,
    upload_id: str,
    topic: Topic,
    value: str | None,
    columns: dict[str, str] | None,
) -> Step:
    draft = folders.waiting_draft(console.work, upload_id)
    if draft.question is None or draft.question.topic is not topic:
        raise UsageError("That question has been answered. Look at the next one.")
    given = answer_to(draft.question, value, columns)
    chosen = set(given.columns.values())
    lacking = [
        column.header for column in draft.question.columns if column.is_key and column.header not in chosen
    ]
    if lacking and not import_for_upload(console, draft.request.names[0]).definition.hooks.change_rows:
        raise UsageError(
            f"Rows are found by {' and '.join(lacking)}. Say which of the file's columns holds that."
        )
    return _advance(console, actor, replace(draft, answers=[*draft.answers, given]), asks=True)


def ask_again(console: ConsoleContext, actor: Actor, number: int) -> Step:
    """Forget the answers, and the mends, which were made to cells as those answers read them."""
    draft = replace(open_draft(console, number), answers=[], mends=[], recalls=False)
    return _advance(console, actor, draft, asks=True)


def _advance(console: ConsoleContext, actor: Actor, draft: Draft, asks: bool) -> Step:
    from inlade.web.services.uploads.examination import examine

    entry, headers = import_for_upload(console, draft.request.names[0]), None
    known = memory.remembered(console.history, entry.name) if draft.recalls else {}
    if asks or known:
        with suppress(InladeError):  # the preview will meet it too, and report it
            finding = console.compute(partial(examine, entry.name, draft.file, draft.answers, known), entry)
            draft, headers = replace(draft, answers=finding.answers), finding.headers
            if finding.question and asks:
                folders.save(draft := folders.claimed(replace(draft, question=finding.question)))
                return _asking(draft)
    number = preview(console, actor, replace(draft, question=None))
    if headers and any(not given.is_remembered for given in draft.answers):
        memory.remember(console.history, entry.name, headers, draft.answers)
    if draft.answers:
        console.record(actor, "read upload", "; ".join(given.label for given in draft.answers), number)
    return number


def _asking(draft: Draft) -> OpenQuestion:
    assert draft.question is not None
    return OpenQuestion(draft.id, draft.request.names[0], draft.file.name, draft.answers, draft.question)


def preview(console: ConsoleContext, actor: Actor, draft: Draft) -> int:
    import_for_upload(console, draft.request.names[0])
    draft = replace(draft, request=replace(draft.request, accept=()))
    return _start(console, console.config, actor, draft, is_preview=True)


def confirm(console: ConsoleContext, actor: Actor, number: int, accept: Sequence[str] = ()) -> int:
    (upload, draft), config = _upload_in(console, number), console.config
    if upload.is_outdated:
        raise UsageError("The project has been edited since the preview. Preview the file again.")
    if not upload.can_confirm:
        raise UsageError(f"Run {number} is no preview that has succeeded. Preview the file again.")
    results = console.history.run(number).imports
    request = with_acceptances(draft.request, acceptances := acceptances_among(results, accept))
    for trip in (trip for result in results for trip in result.trips if trip.id not in request.accept):
        raise UsageError(
            f"The guard `{trip.guard}` has stopped this upload. Accept it, or send another file."
        )
    return _start(console, config, actor, replace(draft, request=request), False, acceptances)


def upload_of(console: ConsoleContext, run: RunResult, details: Mapping[str, Any]) -> Upload | None:
    if "undoes" in details or not details.get("request", {}).get("upload"):
        return None
    draft = folders.draft_of(from_plain(Request, details["request"]))
    has_loaded = run.status in (Status.SUCCEEDED, Status.PARTIAL)
    has_written = any(result.written for result in run.imports)
    previewed_in = None
    with suppress(OSError):
        previewed_in = draft.token.read_text()
    if previewed_in is None or not run.status.has_ended or (not run.dry_run and (has_loaded or has_written)):
        return Upload(draft.file.name, False, False, followed_by=_latest_run(console, run, draft))
    # A preview continues past its guards. So if it wrote its review, only the guards made it fail.
    is_stopped = run.dry_run and any(result.guard and unaccepted(result.trips) for result in run.imports)
    is_sound = (has_loaded or is_stopped) and (draft.folder / REVIEW).exists()
    is_outdated = is_sound and previewed_in != console.config.fingerprint
    return Upload(
        draft.file.name, is_sound and not is_outdated, True, is_outdated, None, draft.answers, draft.mends
    )


def _latest_run(console: ConsoleContext, run: RunResult, draft: Draft) -> int | None:
    later = sa.select(imports.c.run, imports.c.details).where(
        imports.c.name == run.name, imports.c.run > run.run
    )
    with console.history.connect() as connection:
        rows = connection.execute(later.order_by(imports.c.run).limit(_LATER_RUNS_SEARCHED))
        tokens = {
            number: details.get("request", {}).get("upload")
            for number, details in rows
            if "undoes" not in details
        }
    return max(
        (number for number, token in tokens.items() if str(token).startswith(draft.folder.name)), default=None
    )


def open_draft(console: ConsoleContext, number: int) -> Draft:
    return _upload_in(console, number)[1]


def _upload_in(console: ConsoleContext, number: int) -> tuple[Upload, Draft]:
    run, details = console.history.run(number), next(iter(console.history.details(number)), {})
    if not run.status.has_ended:
        raise UsageError(f"Run {number} has not ended. Wait for it.")
    if (upload := upload_of(console, run, details)) is None:
        raise UsageError(f"Run {number} is not of an upload.")
    if not upload.can_preview_again:
        raise UsageError(GONE)
    return upload, folders.draft_of(from_plain(Request, details["request"]))


def _start(
    console: ConsoleContext,
    config: WorkerConfig,
    actor: Actor,
    offered: Draft,
    is_preview: bool,
    acceptances: Sequence[Acceptance] = (),
) -> int:
    draft, name = folders.claimed(offered), offered.request.names[0]
    before = folders.draft_of(offered.request)
    try:
        if is_preview:
            folders.save(draft)
            with storage_errors():
                (draft.folder / REVIEW).unlink(missing_ok=True)
                draft.token.write_text(config.fingerprint)
        number = console.start_task(
            partial(_load, draft, is_preview), actor, config, config.project.imports.get(name)
        )
    except InladeError:  # nothing has begun
        folders.save(before)
        draft.token.rename(offered.token)
        raise
    subject = f"{draft.file.name} for {name}"
    console.record(actor, "preview upload" if is_preview else "confirm upload", subject, number, acceptances)
    return number


def _load(draft: Draft, is_preview: bool, config: WorkerConfig, caller: Caller) -> None:
    from inlade.loading.preview_check import PreviewCheck
    from inlade.runs.project_run import run_imports, without_upload_folder

    request, project = draft.request, config.project
    (name,) = request.names
    # The import's rejects file belongs to its usual feed, so an upload must not overwrite it.
    definition = replace(project.imports[name].definition, rejects_file=None, mends=tuple(draft.mends))
    entry = replace(project.imports[name], definition=with_answers(definition, draft.answers))
    project = replace(project, imports={**project.imports, name: entry})
    caller = replace(caller, review=PreviewCheck(definition, draft.folder / REVIEW, is_preview))
    try:
        result = run_imports(
            config.path, project, plan_for(project, request), request, is_preview, None, caller
        )
    except UsageError as error:
        raise UsageError(without_upload_folder(str(error), request)) from None
    if not is_preview and result.status in (Status.SUCCEEDED, Status.PARTIAL):
        folders.remove(draft)
        if draft.mends_run:  # any rows that are still rejected are this run's now
            with config.home.history() as history, history.exclusive_transaction() as connection:
                dismiss(connection, rejects_matter(name, draft.mends_run))
