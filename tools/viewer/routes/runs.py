"""All the runs together: their list, the GMATG runs among them, and the export."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

from tools.files import write_text
from tools.viewer.catalog import TRACE_SUFFIX
from tools.viewer.drafting import read_drafting
from tools.viewer.listing import list_slides
from tools.viewer.review_files import write_export
from tools.viewer.workspace import Visiting

router = APIRouter()


@router.get("/settings")
def settings(visit: Visiting) -> dict[str, Any]:
    return {
        "reviewer": visit.reviewer,
        "always_blind": visit.workspace.always_blind,
        "folders": [folder.name for folder in visit.workspace.folders],
    }


@router.get("/runs")
def runs(visit: Visiting) -> list[dict[str, Any]]:
    return [
        {
            "name": folder.name,
            "slides": list_slides(folder, visit.reviewer, blind=visit.blind),
            "descriptions": [
                {"name": name, "title": name.removesuffix(TRACE_SUFFIX)}
                for name in folder.description_runs()
            ],
        }
        for folder in visit.workspace.folders
    ]


@router.get("/descriptions/{folder}/{name}")
def descriptions(folder: int, name: str, visit: Visiting) -> list[dict[str, Any]]:
    return read_drafting(visit.workspace.folder(folder).description_trace(name))


@router.get("/export")
def export_summary(visit: Visiting) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        return asdict(write_export(visit.workspace.folders, visit.workspace.scans, Path(scratch)))


@router.get("/export.zip")
def export_archive(visit: Visiting) -> Response:
    visit.reveal()  # it holds other reviewers' labels and the agents' rejected findings
    with tempfile.TemporaryDirectory() as scratch:
        (out := Path(scratch) / "reviews").mkdir()
        if notes := write_export(visit.workspace.folders, visit.workspace.scans, out).notes:
            write_text(out / "notes.txt", "\n".join(notes) + "\n")
        archive = shutil.make_archive(str(out), "zip", out)
        return Response(Path(archive).read_bytes(), media_type="application/zip")
