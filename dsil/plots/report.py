"""A report on a result or a comparison, for a reader who has never heard of a silhouette."""

import os
from pathlib import Path

from dsil.errors import InputError, redact
from dsil.plots import comparison_report, result_report
from dsil.plots.files import writable
from dsil.plots.page import as_page
from dsil.plots.ranking import caveats
from dsil.results.comparison import Comparison
from dsil.results.result import Result
from dsil.storage.files import replacing


def write_report(
    subject: Result | Comparison, path: str | os.PathLike[str], title: str | None = None
) -> None:
    """Write one HTML page: the findings in plain sentences, then the plots and the tables."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the name of the report {redact(path)} must end in .html")
    location = writable(path)
    if isinstance(subject, Comparison):
        title = title or f"Which of the {subject.kind} fits best?"
        findings, sections = (
            comparison_report.findings(subject),
            comparison_report.sections(subject),
        )
        notes = caveats(subject)
    else:
        title = title or "How well are the clusters separated?"
        findings, sections = result_report.findings(subject), result_report.sections(subject)
        notes = subject.caveats()
    page = as_page(title, findings, notes + subject.about.column_notes(), sections)
    with replacing(location) as file:
        file.write(page.encode())
