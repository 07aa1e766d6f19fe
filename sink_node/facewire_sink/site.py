"""The site's settings and secret key, cached in memory and kept in step with the database."""

from contextlib import suppress
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import tzlocal
from pydantic import Field, field_validator

from facewire_common.config import StrictModel
from facewire_common.transport.zeromq.keys import generate_secret_key
from facewire_sink.store import audit
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.settings import SettingKey

_DEFAULT_PICTURE_DAYS = 7
_SECRET_KEY = SettingKey[str]("secret_key", "")
_SETTINGS = SettingKey[dict[str, Any]]("site", {})


@cache
def _index_time_zones() -> dict[str, str]:
    """IANA names by their case-folded form. `localtime` would mean another zone on each machine."""
    return {name.casefold(): name for name in available_timezones() - {"localtime"}}


@cache
def _get_system_time_zone() -> str:
    """UTC if the system's zone has no IANA name."""
    with suppress(LookupError, ValueError):
        return ZoneInfo(tzlocal.get_localzone_name() or "UTC").key
    return "UTC"


class SiteSettings(StrictModel):
    stranger_rate: float = Field(0.001, ge=1e-6, le=0.5, description="The share of strangers that may be named.")
    keep_events_days: float = Field(90, gt=0, le=36_500, description="Events are deleted this long after arriving.")
    keep_pictures_days: float = Field(
        _DEFAULT_PICTURE_DAYS,
        ge=0,
        le=36_500,
        description="Events' pictures are deleted this long after the event arrives. With 0, the sink keeps no CTA "
        "picture, and a fetched thumbnail for only 10 minutes.",
    )
    time_zone: str = Field(
        default_factory=_get_system_time_zone,
        description="An IANA name, in which dates and times of day are read. Until it is set, the sink's own.",
    )

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, name: str) -> str:
        if (canonical_name := _index_time_zones().get(name.strip().replace(" ", "_").casefold())) is None:
            raise ValueError(f"{name!r} is not an IANA time zone; write it like Europe/Dublin or UTC")
        return canonical_name

    @property
    def picture_retention_s(self) -> float:
        """How long an event's image may exist, on the sink or on its node."""
        return 86_400 * min(self.keep_pictures_days or _DEFAULT_PICTURE_DAYS, self.keep_events_days)


class Site:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.write() as connection:
            self._reload(connection)
            self.secret_key = _SECRET_KEY.read(connection) or generate_secret_key()
            _SECRET_KEY.write(connection, self.secret_key)
        database.change_feed.subscribe(_SETTINGS.name, self._reload)

    def _reload(self, connection: Connection, _: object = None) -> None:
        self.settings = SiteSettings(**_SETTINGS.read(connection))

    def get_time_zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.time_zone)

    def change(self, changes: SiteSettings, actor: str) -> None:
        """Change only the fields that are set in `changes`."""
        fields = changes.model_dump(exclude_unset=True)
        with self._database.write() as connection:
            merged = self.settings.model_copy(update=fields)
            # An unset time zone follows the system's.
            _SETTINGS.write(connection, merged.model_dump(exclude={"time_zone"} - merged.model_fields_set))
            audit.append_entry(connection, actor, "site.set", **fields)
            self._database.on_commit(lambda: setattr(self, "settings", merged))
