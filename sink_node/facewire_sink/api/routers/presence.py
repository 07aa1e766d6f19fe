"""Routes for presence and attendance."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import TypeAdapter

from facewire_sink.api.dependencies import READ_ACCESS, ServicesDependency
from facewire_sink.gallery.attributes import IsoDate
from facewire_sink.services.presence import AttendanceQuery, AttendanceReport, PresenceReport, format_attendance_csv

router = APIRouter(tags=["presence"])
_ATTENDANCE_REPORT = TypeAdapter(AttendanceReport)


@router.get("/presence", dependencies=[READ_ACCESS])
def list_presence(
    sink: ServicesDependency,
    person: str | None = None,
    group: str | None = None,
    include_off_site: Annotated[bool, Query(description="Also list the others who have been seen.")] = False,
) -> PresenceReport:
    """Who is on site, since when, and where each was last seen."""
    return sink.presence.list_presence(person, group, include_off_site=include_off_site)


def _build_report(
    sink: ServicesDependency,
    since: Annotated[IsoDate | None, Query(description="The first day; by default six days before `until`.")] = None,
    until: Annotated[IsoDate | None, Query(description="The last day; by default today.")] = None,
    person: str | None = None,
    group: str | None = None,
) -> AttendanceReport:
    return sink.presence.report_attendance(AttendanceQuery(since, until, person, group))


ReportDependency = Annotated[AttendanceReport, Depends(_build_report)]


@router.get("/attendance", response_model=AttendanceReport, dependencies=[READ_ACCESS])
def report_attendance(report: ReportDependency) -> Response:
    """First in, last out and hours, by day and person, in the site's time zone."""
    return Response(_ATTENDANCE_REPORT.dump_json(report), media_type="application/json")


@router.get("/attendance.csv", response_class=Response, dependencies=[READ_ACCESS])
def export_attendance(report: ReportDependency) -> Response:
    """The same rows as UTF-8 CSV."""
    headers = {"Content-Disposition": 'attachment; filename="attendance.csv"'}
    return Response(format_attendance_csv(report), headers=headers, media_type="text/csv; charset=utf-8")
