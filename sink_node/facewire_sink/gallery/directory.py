"""The in-memory names, ids and attributes of people. It changes only under the database's `state_lock`."""

import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache

from facewire_common.errors import InvalidArgumentError, PersonNotFoundError
from facewire_common.protocol.messages import MAX_NAME_LENGTH
from facewire_sink.store.people import PersonAttributes
from facewire_sink.store.settings import SettingKey

MERGED_PEOPLE = SettingKey[dict[str, int]]("merged_people", {})
"""The setting that maps each merged person id to the id that remains."""
_NO_ATTRIBUTES = PersonAttributes()


def normalise_name(name: str) -> str:
    """Return the name in NFC and without surrounding spaces. macOS decomposes accents."""
    return unicodedata.normalize("NFC", name).strip()


def clean_name(name: str) -> str:
    """Normalise and validate a name, which may use any script and punctuation. Raises InvalidArgumentError."""
    name = normalise_name(name)
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InvalidArgumentError(f"a name has 1 to {MAX_NAME_LENGTH} characters")
    if any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise InvalidArgumentError(f"the name {name!r} holds control characters or is not UTF-8; type it again")
    return name


@lru_cache(maxsize=4096)
def compute_expiry_ms(expires_on: date, time_zone: tzinfo) -> int:
    """Return the Unix time at which that day ends."""
    # HR systems write 9999-12-31 for "never", and it has no next day.
    next_day = date.fromordinal(min(expires_on.toordinal() + 1, date.max.toordinal()))
    return int(datetime.combine(next_day, time(), time_zone).timestamp()) * 1000


class PersonDirectory:
    def __init__(
        self, names: dict[int, str], merged: dict[str, int], get_time_zone: Callable[[], tzinfo] = lambda: UTC
    ) -> None:
        self._get_time_zone = get_time_zone
        self.version = 0
        """Incremented by every change."""
        self.replace(names, merged, {})

    def replace(self, names: dict[int, str], merged: dict[str, int], attributes: dict[int, PersonAttributes]) -> None:
        self.attributes = attributes
        """May omit the people who have none."""
        self._ids = {name: person_id for person_id, name in names.items()}
        self._merged_into = {int(source): target for source, target in merged.items()}
        self.names = names
        self.version += 1

    def find(self, name: str) -> int | None:
        return self._ids.get(normalise_name(name))

    def find_ignoring_case(self, name: str) -> int | None:
        """An exact match takes precedence. Raises InvalidArgumentError if several other names match."""
        if (person_id := self.find(name)) is not None:
            return person_id
        folded = normalise_name(name).casefold()
        person_ids = [person_id for person_id, other in self.names.copy().items() if other.casefold() == folded]
        if len(person_ids) > 1:
            raise InvalidArgumentError(f"several people are called {name!r} apart from case; give the name exactly")
        return person_ids[0] if person_ids else None

    def get_id(self, name: str) -> int:
        if (person_id := self.find(name)) is None:
            raise PersonNotFoundError(f"nobody called {name!r} is enrolled")
        return person_id

    def get_name(self, person_id: int) -> str:
        if (name := self.names.get(person_id)) is None:
            raise PersonNotFoundError(f"nobody has the id {person_id}")
        return name

    def resolve_id(self, person_id: int) -> int | None:
        """Follow merges, and return None for an erased person. A classifier, especially a node's, can be stale."""
        while person_id in self._merged_into:
            person_id = self._merged_into[person_id]
        return person_id if person_id in self.names else None

    def resolve_name(self, person_id: int) -> str | None:
        return self.names.get(self.resolve_id(person_id) or 0)

    def get_attributes(self, person_id: int) -> PersonAttributes:
        return self.attributes.get(person_id, _NO_ATTRIBUTES)

    def is_in_group(self, person_id: int, group: str) -> bool:
        """Ignores case."""
        return normalise_name(group).casefold() in map(str.casefold, self.get_attributes(person_id).groups)

    def get_expiry_ms(self, person_id: int) -> int | None:
        """Return the first Unix time at which the person is no longer valid, or None if they have no expiry date."""
        expires_on = self.get_attributes(person_id).expires_on
        return None if expires_on is None else compute_expiry_ms(expires_on, self._get_time_zone())

    def is_expired(self, person_id: int, at_ms: int) -> bool:
        return (expiry_ms := self.get_expiry_ms(person_id)) is not None and at_ms >= expiry_ms

    def put_attributes(self, person_id: int, attributes: PersonAttributes) -> None:
        self.attributes[person_id] = attributes
        self.version += 1

    def put(self, person_id: int, name: str) -> None:
        self._ids.pop(self.names.get(person_id, ""), None)
        self.names[person_id], self._ids[name] = name, person_id
        self.version += 1

    def remove(self, person_id: int, merged_into: int | None = None) -> None:
        if merged_into is not None:
            self._merged_into[person_id] = merged_into
        self.attributes.pop(person_id, None)
        del self._ids[self.names.pop(person_id)]
        self.version += 1
