"""Adds and updates people from a roster and its photos."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any, BinaryIO, Literal

from pydantic import BaseModel, Field

from facewire_common.errors import ConflictError, IdentityMismatchError, InvalidArgumentError
from facewire_common.vision.image_io.discovery import MAX_FILE_BYTES
from facewire_sink.gallery.attributes import clean_attributes
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.gallery.roster.parser import Roster, RosterEntry, RosterOptions, parse_roster
from facewire_sink.gallery.roster.photo_index import PhotoIndex
from facewire_sink.nodes.planner import Planner
from facewire_sink.services.enrolment import EnrolmentResult, EnrolmentService, Upload
from facewire_sink.services.people import PeopleService
from facewire_sink.store import audit, people
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.people import PersonAttributes

_PHOTOS_PER_BATCH = 200
_BYTES_PER_BATCH = 100_000_000


class ImportOptions(RosterOptions):
    dry_run: bool = Field(False, description="Check everything, the faces too, and change nothing.")
    faces: bool = Field(False, description="The photos are already face crops.")
    force: bool = Field(False, description="Accept faces that do not appear to be one person's.")
    rows: list[int] | None = Field(None, description="Import only the people in these rows: one batch of a plan.")


class ImportBatch(BaseModel):
    rows: list[int] = []
    photos: list[str] = []


class ImportPlan(BaseModel):
    columns: dict[str, list[str]] = Field(description="The headings that are read, by field.")
    ignored_columns: list[str]
    batches: list[ImportBatch]


class ImportedRow(BaseModel):
    row: int
    name: str
    status: Literal["added", "updated", "unchanged", "refused"]
    reason: str | None = Field(description="Why the row was refused. Nothing of such a row is stored.")
    external_id: str | None
    groups: list[str]
    expires_on: date | None
    photos: list[EnrolmentResult]


@dataclass
class _PersonImport:
    """The rows that have one name."""

    entries: list[RosterEntry]
    name: str
    problem: str | None
    person_id: int | None = None
    old_attributes: PersonAttributes = field(default_factory=PersonAttributes)
    attributes: PersonAttributes = field(default_factory=PersonAttributes)
    photos_by_row: dict[int, list[EnrolmentResult]] = field(default_factory=lambda: defaultdict(list))

    @property
    def photos(self) -> list[EnrolmentResult]:
        return [photo for photos in self.photos_by_row.values() for photo in photos]

    def collect_changes(self) -> dict[str, Any]:
        changes = {name: value for entry in self.entries for name, value in entry.changes.items()}
        if "groups" in changes:
            changes["groups"] = [group for entry in self.entries for group in entry.changes.get("groups", ())]
        return changes

    def check_photos(self) -> None:
        """Unusable photos do not delay the expiry of an enrolled person, unless the row may be a namesake's."""
        if self.problem or not self.photos or any(photo.status != "refused" for photo in self.photos):
            return
        has_known_id = self.old_attributes.external_id is not None and "external_id" in self.collect_changes()
        is_mismatch = any(photo.code == IdentityMismatchError.code for photo in self.photos)
        if self.person_id is None or (is_mismatch and not has_known_id):
            self.problem = "; ".join(f"{photo.file}: {photo.reason}" for photo in self.photos)

    def describe_row(self, entry: RosterEntry) -> ImportedRow:
        is_changed = self.attributes != self.old_attributes or any(each.status == "enrolled" for each in self.photos)
        reason = entry.problem or self.problem
        status = "added" if self.person_id is None else "updated" if is_changed else "unchanged"
        return ImportedRow(
            row=entry.row_number,
            name=self.name,
            status="refused" if reason else status,
            reason=reason,
            photos=[] if reason else self.photos_by_row[entry.row_number],
            **self.attributes._asdict(),
        )


def _group_entries(roster: Roster) -> list[_PersonImport]:
    groups: dict[str, list[RosterEntry]] = defaultdict(list)
    for entry in roster.entries:
        groups[entry.name.casefold()].append(entry)
    return [_PersonImport(entries, entries[0].name, entries[0].problem) for entries in groups.values()]


def _refuse_shared_photos(imports: list[_PersonImport], index: PhotoIndex) -> None:
    """A placeholder or a copied cell would otherwise enrol one face under the first name that has it."""
    users: dict[str, dict[str, _PersonImport]] = defaultdict(dict)
    for person in imports:
        for reference in (reference for entry in person.entries for reference in entry.photo_references):
            if len(paths := index.find_candidates(reference)) == 1:
                users[paths[0]][person.name] = person
    for path, people_by_name in users.items():
        for person in people_by_name.values() if len(people_by_name) > 1 else ():
            person.problem = person.problem or f"{path} is given as the photo of {len(people_by_name)} people"


def plan_import(content: bytes, options: RosterOptions, photo_sizes: Mapping[str, int]) -> ImportPlan:
    """Split a roster into batches that each fit one request. `photo_sizes` has the bytes of each available file."""
    roster, batches, batch_bytes = parse_roster(content, options), [ImportBatch()], 0
    index = PhotoIndex(path for path, size in photo_sizes.items() if size <= MAX_FILE_BYTES)
    for person in _group_entries(roster):
        references = [each for entry in person.entries if not person.problem for each in entry.photo_references]
        # Two candidates are enough for the import to find a reference ambiguous.
        paths = list(dict.fromkeys(path for each in references for path in index.find_candidates(each)[:2]))
        person_bytes = sum(photo_sizes[path] for path in paths)
        is_full = len(batches[-1].photos + paths) > _PHOTOS_PER_BATCH or batch_bytes + person_bytes > _BYTES_PER_BATCH
        if is_full and batches[-1].photos:
            batches.append(ImportBatch())
            batch_bytes = 0
        batches[-1].rows += [entry.row_number for entry in person.entries]
        batches[-1].photos += [path for path in paths if path not in batches[-1].photos]
        batch_bytes += person_bytes
    return ImportPlan(columns={**roster.columns}, ignored_columns=roster.ignored_columns, batches=batches)


class PeopleImportService:
    def __init__(
        self,
        database: Database,
        directory: PersonDirectory,
        people_service: PeopleService,
        enrolment: EnrolmentService,
        planner: Planner,
    ) -> None:
        self._database, self._directory, self._planner = database, directory, planner
        self._people_service, self._enrolment = people_service, enrolment

    def import_roster(
        self, content: bytes, photos: Mapping[str, BinaryIO], options: ImportOptions, actor: str
    ) -> list[ImportedRow]:
        """`photos` are keyed by path. A second run with the same input changes nothing."""
        imports, index = _group_entries(parse_roster(content, options)), PhotoIndex(photos)
        if not imports:
            raise InvalidArgumentError("the spreadsheet has headings, but no rows below them")
        _refuse_shared_photos(imports, index)
        if options.rows is not None:
            row_numbers = set(options.rows)
            imports = [person for person in imports if person.entries[0].row_number in row_numbers]
        with self._database.state_lock:
            self._match_people(imports)
        uploads, results = self._collect_uploads(imports, photos, index)
        faces = self._enrolment.extract_faces(uploads, results, are_crops=options.faces)
        self._enrolment.add_faces(faces, actor, force=options.force, dry_run=True)
        for person in imports:
            person.check_photos()
        if not options.dry_run:
            # The records are first, so that nobody can be recognised before their expiry date is known.
            with self._database.write() as connection:
                self._match_people(imports)  # Again, because extraction took time.
                accepted = {person.name: person for person in imports if not person.problem}
                self._write_records(connection, accepted.values(), actor)
            faces = [face for face in faces if face.result.status == "enrolled" and face.result.person in accepted]
            self._enrolment.add_faces(faces, actor, force=options.force)
            self._planner.replan()
        rows = (person.describe_row(entry) for person in imports for entry in person.entries)
        return sorted(rows, key=lambda row: row.row)

    def _match_people(self, imports: list[_PersonImport]) -> None:
        """Find the enrolled person of each import, and their new attributes. Call under `state_lock`."""
        directory = self._directory
        ids_by_external_id = {each.external_id: key for key, each in directory.attributes.items() if each.external_id}
        ids_by_name: dict[str, list[int]] = defaultdict(list)
        for person_id, name in directory.names.items():
            ids_by_name[" ".join(name.casefold().split())].append(person_id)
        for person in (person for person in imports if not person.problem):
            exact_id, changes = directory.find(person.name), person.collect_changes()
            person_ids = [exact_id] if exact_id else ids_by_name[person.name.casefold()]
            person.person_id, external_id = next(iter(person_ids), None), changes.get("external_id", "")
            person.old_attributes = directory.get_attributes(person.person_id or 0)
            try:
                if len(person_ids) > 1:
                    raise ConflictError("several people have this name apart from case; write it exactly")
                # Renaming by id would put a wrong name on a face wherever an id is mistyped or reused.
                if (owner_id := ids_by_external_id.get(external_id)) not in (None, person.person_id):
                    owner = directory.get_name(owner_id or 0)
                    raise ConflictError(f"the id {external_id} belongs to {owner}; if that is them, rename them first")
                if external_id and (old_id := person.old_attributes.external_id) not in (None, external_id):
                    raise ConflictError(f"this name is enrolled with the id {old_id}; give namesakes distinct names")
                person.attributes = clean_attributes(person.old_attributes._replace(**changes))
            except (ConflictError, InvalidArgumentError) as error:
                person.problem = str(error)
            else:
                person.name = directory.names.get(person.person_id or 0, person.name)

    def _collect_uploads(
        self, imports: list[_PersonImport], photos: Mapping[str, BinaryIO], index: PhotoIndex
    ) -> tuple[list[Upload], list[EnrolmentResult]]:
        """Give each photo reference a result. Return the files that were found, with theirs."""
        uploads: dict[str, Upload] = {}
        results: list[EnrolmentResult] = []
        for person, entry in ((each, entry) for each in imports if not each.problem for entry in each.entries):
            for reference in entry.photo_references:
                result = EnrolmentResult(file=reference, person=person.name, status="enrolled")
                if not (paths := index.find_candidates(reference)):
                    result.refuse(f"there is no such photo, or it is over {MAX_FILE_BYTES // 10**6} MB", "not_found")
                elif len(paths) > 1:
                    result.refuse(f"it could be {paths[0]} or {paths[1]}; give its path", InvalidArgumentError.code)
                elif paths[0] in uploads:
                    continue
                else:
                    uploads[paths[0]] = Upload(person.name, paths[0], photos[paths[0]])
                    results.append(result)
                person.photos_by_row[entry.row_number].append(result)
        return list(uploads.values()), results

    def _write_records(self, connection: Connection, imports: Collection[_PersonImport], actor: str) -> None:
        for person in imports:
            if (person_id := person.person_id) is None:
                person_id = people.add(connection, person.name)
                audit.append_entry(connection, actor, "people.add", person_id=person_id)
                self._database.on_commit(partial(self._directory.put, person_id, person.name))
            self._people_service.write_attributes(connection, person_id, person.attributes, actor)
