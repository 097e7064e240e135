"""What one running viewer knows, and how a request gets at it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from tools.viewer.catalog import RunsFolder
from tools.viewer.run_files import NotFoundError
from tools.viewer.scans import Scans


@dataclass
class Workspace:
    folders: list[RunsFolder]
    scans: Scans
    always_blind: bool = False
    evidence_seen: set[tuple[str, str]] = field(default_factory=set)
    """Reviewer and slide. Looking alone writes no file, so this waits for their next edit."""

    def folder(self, index: int) -> RunsFolder:
        if not 0 <= index < len(self.folders):
            raise NotFoundError("The viewer has no such folder; go back to the list.")
        return self.folders[index]


@dataclass(frozen=True)
class Visit:
    workspace: Workspace
    reviewer: str
    blind: bool

    def slide_run(self, folder: int, name: str) -> Path:
        return self.workspace.folder(folder).slide_run(name)

    def reveal(self, slide: str | None = None) -> None:
        """Call before sending anything of the agents' work."""
        if self.blind:
            raise HTTPException(403, "Blind mode hides this; switch it off first.")
        if slide:
            self.workspace.evidence_seen.add((self.reviewer, slide))

    def has_seen(self, slide: str) -> bool:
        return (self.reviewer, slide) in self.workspace.evidence_seen


async def _visit(
    request: Request, reviewer: Annotated[str, Query(max_length=200)] = "", blind: bool = False
) -> Visit:
    workspace: Workspace = request.app.state.workspace
    name = reviewer.strip() or request.app.state.default_reviewer
    return Visit(workspace, name, blind or workspace.always_blind)


Visiting = Annotated[Visit, Depends(_visit)]
