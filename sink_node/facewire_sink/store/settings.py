"""The settings table: single JSON values that belong to the whole site, each with a typed key."""

from copy import copy
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from facewire_sink.store import changes
from facewire_sink.store.schema import settings

ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class SettingKey(Generic[ValueT]):
    """One row of the settings table. `name` is also its change-feed topic."""

    name: str
    default: ValueT

    def read(self, connection: Connection) -> ValueT:
        value: ValueT | None = connection.scalar(select(settings.c.value).where(settings.c.key == self.name))
        return copy(self.default) if value is None else value

    def write(self, connection: Connection, value: ValueT) -> None:
        changes.record_change(connection, self.name)
        statement = insert(settings).values(key=self.name, value=value)
        connection.execute(statement.on_conflict_do_update(index_elements=["key"], set_={"value": value}))
