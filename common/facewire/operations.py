"""The API's operations. Generated from the OpenAPI schema by `facewire_lab.clientgen`; do not edit."""

import datetime as dt
from collections.abc import Iterator
from typing import Any, Literal

from facewire import models
from facewire.base import UNSET, File, FilePath, TypedConnection, Unset, quote_segment, read_files, to_json


class Operations(TypedConnection):
    def check_health(self) -> dict[str, str]:
        """`GET /healthz`

        200 while the sink can serve, and 503 while it cannot reach its database. Needs no token.
        """
        return self._request_json(dict[str, str], "GET", f"{self.url}/healthz")

    def list_people(
        self, *, after: int | None = None, page_size: int | None = None, name: str | None = None
    ) -> Iterator[models.Person]:
        """`GET /api/v1/people`

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.Person, "/people", params=to_json({"after": after, "limit": page_size, "name": name})
        )

    def enrol_photos(
        self, file: list[File], name: list[str], *, faces: bool | None = None, force: bool | None = None
    ) -> list[models.EnrolmentResult]:
        """`POST /api/v1/people`

        Add photos, and any new people. The reply comes once they can be recognised.

        Send a new person's photos in one request: the first that are accepted decide whom the name means.

        faces: The pictures are already face crops.
        force: Accept faces that do not appear to be one person's. All of them are then given the name.
        name: One name for all the files, or one for each.
        """
        return self._request_json(
            list[models.EnrolmentResult],
            "POST",
            "/people",
            params=to_json({"faces": faces, "force": force}),
            data=to_json({"name": name}),
            files=read_files({"file": file}),
        )

    def get_person(self, person_id: int) -> models.Person:
        """`GET /api/v1/people/{person_id}`"""
        return self._request_json(models.Person, "GET", f"/people/{quote_segment(person_id)}")

    def change_person(
        self,
        person_id: int,
        *,
        name: str | Unset | None = UNSET,
        external_id: str | Unset | None = UNSET,
        groups: list[str] | Unset | None = UNSET,
        expires_on: dt.date | Unset | None = UNSET,
    ) -> None:
        """`PATCH /api/v1/people/{person_id}`"""
        self._request_bytes(
            "PATCH",
            f"/people/{quote_segment(person_id)}",
            json=to_json({"name": name, "external_id": external_id, "groups": groups, "expires_on": expires_on}),
        )

    def erase_person(self, person_id: int) -> None:
        """`DELETE /api/v1/people/{person_id}`

        Erase every photo, vector and mention. A codec that was fitted on the person is replaced first.
        """
        self._request_bytes("DELETE", f"/people/{quote_segment(person_id)}")

    def list_photos(
        self, person_id: int, *, after: int | None = None, page_size: int | None = None
    ) -> Iterator[models.Photo]:
        """`GET /api/v1/people/{person_id}/photos`

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.Photo,
            f"/people/{quote_segment(person_id)}/photos",
            params=to_json({"after": after, "limit": page_size}),
        )

    def get_photo(self, photo_id: int) -> bytes:
        """`GET /api/v1/photos/{photo_id}`

        An enrolled photo, as JPEG or PNG.
        """
        return self._request_bytes("GET", f"/photos/{quote_segment(photo_id)}")

    def erase_photo(self, photo_id: int) -> None:
        """`DELETE /api/v1/photos/{photo_id}`

        Erase one photo. Its person and their events stay. A codec that was fitted on it is replaced first.
        """
        self._request_bytes("DELETE", f"/photos/{quote_segment(photo_id)}")

    def interpret_layout(
        self, root: str, photo_counts: dict[str, int], *, file_names: list[str] | Unset = UNSET
    ) -> dict[str, models.DirectoryOwner]:
        """`POST /api/v1/people/layout`

        Say whose photos each directory holds, by the rule of `facewire enroll`. Nothing is stored.

        If `file_names` are named after people, the reply has those as its keys instead.

        root: The name of the directory that was chosen. Empty if there is no single one.
        photo_counts: By each directory's path below the root, such as `Ana/2019`. The root's own path is empty.
        file_names: The photos of a root that has no subdirectories.
        """
        return self._request_json(
            dict[str, models.DirectoryOwner],
            "POST",
            "/people/layout",
            json=to_json({"root": root, "photo_counts": photo_counts, "file_names": file_names}),
        )

    def merge_person(self, person_id: int, into: int, *, force: bool | Unset = UNSET) -> None:
        """`POST /api/v1/people/{person_id}/merge`

        into: The id of the person who remains.
        force: Accept faces that do not appear to be one person's. All of them are then given the name.
        """
        self._request_bytes(
            "POST", f"/people/{quote_segment(person_id)}/merge", json=to_json({"into": into, "force": force})
        )

    def identify_faces(self, file: File, *, faces: bool | None = None) -> models.Identified:
        """`POST /api/v1/identify`

        Name the faces in one photo. Nothing is stored.

        faces: The pictures are already face crops.
        """
        return self._request_json(
            models.Identified, "POST", "/identify", params=to_json({"faces": faces}), files=read_files({"file": file})
        )

    def import_people(
        self,
        file: File,
        *,
        photo: list[File] | Unset = UNSET,
        photo_path: list[str] | Unset = UNSET,
        options: str | Unset = UNSET,
    ) -> list[models.ImportedRow]:
        """`POST /api/v1/people/import`

        Add and update people. If the photos exceed one request, send the batches of `/people/import/plan`.

        file: CSV or xlsx.
        photo_path: Replaces each photo's file name.
        options: A JSON object with any of: columns, date_order, encoding, sheet, dry_run, faces, force, rows.
        """
        return self._request_json(
            list[models.ImportedRow],
            "POST",
            "/people/import",
            data=to_json({"photo_path": photo_path, "options": options}),
            files=read_files({"file": file, "photo": photo}),
        )

    def plan_batches(
        self, file: File, *, photo_sizes: File | Unset | None = UNSET, options: str | Unset = UNSET
    ) -> models.ImportPlan:
        """`POST /api/v1/people/import/plan`

        Say how the columns are read, and which rows and photos to send in each request. Nothing is stored.

        file: CSV or xlsx.
        photo_sizes: JSON: each available photo's path and bytes.
        options: A JSON object with any of: columns, date_order, encoding, sheet, dry_run, faces, force, rows.
        """
        return self._request_json(
            models.ImportPlan,
            "POST",
            "/people/import/plan",
            data=to_json({"options": options}),
            files=read_files({"file": file, "photo_sizes": photo_sizes}),
        )

    def export_person(self, person_id: int, destination: FilePath) -> None:
        """`POST /api/v1/people/{person_id}/export`

        Everything that the sink holds on the person.

        destination: The file to write, with mode 0600.
        """
        self._request_file(destination, "POST", f"/people/{quote_segment(person_id)}/export")

    def list_events(
        self,
        *,
        page_size: int | None = None,
        person: str | None = None,
        unknown: bool | None = None,
        order: Literal["oldest", "newest", "captured"] | None = None,
        after: int | None = None,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> Iterator[models.Event]:
        """`GET /api/v1/events`

        By default, in the order in which they were logged.

        person: By the identity after any correction.
        unknown: Only events that name nobody.
        order: `captured` is by capture time, latest first.
        after: The `next` of the previous page.
        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_pages(
            models.Event,
            "/events",
            params=to_json(
                {
                    "limit": page_size,
                    "person": person,
                    "unknown": unknown,
                    "order": order,
                    "after": after,
                    "node": node,
                    "mode": mode,
                    "since": since,
                    "until": until,
                    "camera": camera,
                }
            ),
        )

    def export_events(
        self,
        destination: FilePath,
        *,
        person: str | None = None,
        unknown: bool | None = None,
        order: Literal["oldest", "newest", "captured"] | None = None,
        after: int | None = None,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> None:
        """`GET /api/v1/events.csv`

        Every matching event, as UTF-8 CSV.

        person: By the identity after any correction.
        unknown: Only events that name nobody.
        order: `captured` is by capture time, latest first.
        after: The `next` of the previous page.
        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        destination: The file to write, with mode 0600.
        """
        self._request_file(
            destination,
            "GET",
            "/events.csv",
            params=to_json(
                {
                    "person": person,
                    "unknown": unknown,
                    "order": order,
                    "after": after,
                    "node": node,
                    "mode": mode,
                    "since": since,
                    "until": until,
                    "camera": camera,
                }
            ),
        )

    def correct_event(self, event_id: int, person: str | None) -> models.Event:
        """`PUT /api/v1/events/{event_id}/truth`

        Say who it really was. This sets `person` and `truth`; the accuracy figures keep `first_person`.

        person: Null for a stranger.
        """
        return self._request_json(
            models.Event, "PUT", f"/events/{quote_segment(event_id)}/truth", json=to_json({"person": person})
        )

    def undo_correction(self, event_id: int) -> models.Event:
        """`DELETE /api/v1/events/{event_id}/truth`

        Restore the first answer, and remove what was enrolled from this event.
        """
        return self._request_json(models.Event, "DELETE", f"/events/{quote_segment(event_id)}/truth")

    def get_event(self, event_id: int) -> models.EventDetails:
        """`GET /api/v1/events/{event_id}`

        One event, with the runner-up.
        """
        return self._request_json(models.EventDetails, "GET", f"/events/{quote_segment(event_id)}")

    def get_thumbnail(self, event_id: int) -> bytes:
        """`GET /api/v1/events/{event_id}/thumbnail`

        The picture, if the sink has it. The code `thumbnail_not_fetched` means that only the node does.
        """
        return self._request_bytes("GET", f"/events/{quote_segment(event_id)}/thumbnail")

    def fetch_thumbnail(self, event_id: int, *, timeout_s: float | None = None) -> bytes | None:
        """`POST /api/v1/events/{event_id}/thumbnail`

        The picture, fetched from the node at the cost of its budget unless the sink already has it.

        timeout_s: How long to wait for a connected node.
        """
        return self._request_bytes_if_ready(
            "POST", f"/events/{quote_segment(event_id)}/thumbnail", params=to_json({"timeout_s": timeout_s})
        )

    def get_thumbnail_status(self, event_id: int) -> models.ThumbnailStatus:
        """`GET /api/v1/events/{event_id}/thumbnail/status`

        Where the picture is, or why there is none.
        """
        return self._request_json(models.ThumbnailStatus, "GET", f"/events/{quote_segment(event_id)}/thumbnail/status")

    def get_stats(
        self,
        *,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> models.Stats:
        """`GET /api/v1/stats`

        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_json(
            models.Stats,
            "GET",
            "/stats",
            params=to_json({"node": node, "mode": mode, "since": since, "until": until, "camera": camera}),
        )

    def get_series(
        self,
        *,
        step_s: int | None = None,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> models.Series:
        """`GET /api/v1/stats/series`

        The figures of `GET /stats` for each step of time and each mode. By default, the last 24 steps.

        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_json(
            models.Series,
            "GET",
            "/stats/series",
            params=to_json(
                {"step_s": step_s, "node": node, "mode": mode, "since": since, "until": until, "camera": camera}
            ),
        )

    def get_savings(
        self,
        *,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> models.Savings:
        """`GET /api/v1/stats/savings`

        What the faces that were sent as features would have cost as JPEGs, by this site's own measurements.

        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_json(
            models.Savings,
            "GET",
            "/stats/savings",
            params=to_json({"node": node, "mode": mode, "since": since, "until": until, "camera": camera}),
        )

    def list_nodes(
        self,
        *,
        after: int | None = None,
        page_size: int | None = None,
        name: str | None = None,
        include_removed: bool | None = None,
    ) -> Iterator[models.NodeSummary]:
        """`GET /api/v1/nodes`

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.NodeSummary,
            "/nodes",
            params=to_json({"after": after, "limit": page_size, "name": name, "include_removed": include_removed}),
        )

    def add_node(
        self,
        name: str,
        *,
        mode: Literal["atc", "cta", "local"] | Unset = UNSET,
        public_key: str | Unset | None = UNSET,
        thumbnails: bool | Unset = UNSET,
        settings: models.NodeSettings | Unset = UNSET,
    ) -> models.AddedNode:
        """`POST /api/v1/nodes`

        A revoked name may be added again. It keeps its events, but not its settings or health.

        mode: Goes into the node's config. Only `cta` lets it send pixels. `local` is also the default for
        `settings.mode`, which grants the node every name and template.
        public_key: Of a key made on the node.
        thumbnails: Goes into the config: keep a picture of each face, to send on request.
        """
        return self._request_json(
            models.AddedNode,
            "POST",
            "/nodes",
            json=to_json(
                {"name": name, "mode": mode, "public_key": public_key, "thumbnails": thumbnails, "settings": settings}
            ),
        )

    def change_node(
        self,
        node_id: int,
        *,
        mode: Literal["atc", "cta", "local"] | Unset | None = UNSET,
        jpeg_quality: int | Unset | None = UNSET,
        step: float | Unset | None = UNSET,
        max_fps: float | Unset | None = UNSET,
        region: tuple[float, float, float, float] | Unset | None = UNSET,
        budget: str | Unset | None = UNSET,
        reset_day: int | Unset | None = UNSET,
        wakes_every_s: int | Unset | None = UNSET,
        tracking: dict[str, Any] | Unset | None = UNSET,
        direction: Literal["in", "out", "none"] | Unset | None = UNSET,
        cameras: dict[str, models.CameraSettings | None] | Unset | None = UNSET,
    ) -> models.NodeSummary:
        """`PATCH /api/v1/nodes/{node_id}`

        Omitted fields are unchanged, at every depth. An offline node applies the change when it next connects.

        mode: By default the node's config selects atc or cta. Only this setting grants local mode.
        jpeg_quality: By default 30.
        step: The quantiser's step. It is cleared when the codec changes kind.
        region: x1, y1, x2, y2 as fractions of the frame.
        reset_day: When a monthly budget starts again; by default 1.
        wakes_every_s: A sleeping node is silent after two of these.
        tracking: Keys of the node's [tracking] table, for all its cameras.
        direction: Whether the people it sees are entering or leaving the site. It applies to past events too.
        cameras: By camera name. They override the node's settings.
        """
        return self._request_json(
            models.NodeSummary,
            "PATCH",
            f"/nodes/{quote_segment(node_id)}",
            json=to_json(
                {
                    "mode": mode,
                    "jpeg_quality": jpeg_quality,
                    "step": step,
                    "max_fps": max_fps,
                    "region": region,
                    "budget": budget,
                    "reset_day": reset_day,
                    "wakes_every_s": wakes_every_s,
                    "tracking": tracking,
                    "direction": direction,
                    "cameras": cameras,
                }
            ),
        )

    def remove_node(self, node_id: int) -> None:
        """`DELETE /api/v1/nodes/{node_id}`

        Take a revoked node off the list. Its events stay, under its name.
        """
        self._request_bytes("DELETE", f"/nodes/{quote_segment(node_id)}")

    def revoke_node(self, node_id: int) -> models.NodeSummary:
        """`POST /api/v1/nodes/{node_id}/revoke`

        Nothing that the node sends from now on is logged. Its events stay.
        """
        return self._request_json(models.NodeSummary, "POST", f"/nodes/{quote_segment(node_id)}/revoke")

    def fetch_snapshot(self, node_id: int, *, camera: str | None = None) -> bytes:
        """`POST /api/v1/nodes/{node_id}/snapshot`

        One whole frame, for aiming; by default of the first working camera. The sink does not keep it.
        """
        return self._request_bytes(
            "POST", f"/nodes/{quote_segment(node_id)}/snapshot", params=to_json({"camera": camera})
        )

    def show_codec(self) -> models.CodecInUse:
        """`GET /api/v1/codec`"""
        return self._request_json(models.CodecInUse, "GET", "/codec")

    def fit_codec(
        self,
        *,
        method: Literal["pca", "discriminant"] | Unset = UNSET,
        components: int | Unset | None = UNSET,
        step: float | Unset | None = UNSET,
    ) -> models.CodecInUse:
        """`POST /api/v1/codec/fit`

        Fit a codec to the gallery and put it in use. It can take minutes; `GET /codec` shows the progress.

        components: By default it follows from the gallery.
        step: The quantiser's step.
        """
        return self._request_json(
            models.CodecInUse,
            "POST",
            "/codec/fit",
            json=to_json({"method": method, "components": components, "step": step}),
        )

    def refresh_codec(self) -> models.CodecInUse:
        """`POST /api/v1/codec/refresh`

        Run now any refit or training that is waiting for changes to the gallery to end.
        """
        return self._request_json(models.CodecInUse, "POST", "/codec/refresh")

    def reset_codec(self) -> models.CodecInUse:
        """`POST /api/v1/codec/reset`

        Go back to the codec that needs no fitting.
        """
        return self._request_json(models.CodecInUse, "POST", "/codec/reset")

    def get_settings(self) -> models.SiteSettings:
        """`GET /api/v1/site`"""
        return self._request_json(models.SiteSettings, "GET", "/site")

    def change_settings(
        self,
        *,
        stranger_rate: float | Unset = UNSET,
        keep_events_days: float | Unset = UNSET,
        keep_pictures_days: float | Unset = UNSET,
        time_zone: str | Unset = UNSET,
    ) -> models.SiteSettings:
        """`PATCH /api/v1/site`

        Fields left out stay as they are.

        stranger_rate: The share of strangers that may be named.
        keep_events_days: Events are deleted this long after arriving.
        keep_pictures_days: Events' pictures are deleted this long after the event arrives. With 0, the sink keeps
        no CTA picture, and a fetched thumbnail for only 10 minutes.
        time_zone: An IANA name, in which dates and times of day are read. Until it is set, the sink's own.
        """
        return self._request_json(
            models.SiteSettings,
            "PATCH",
            "/site",
            json=to_json(
                {
                    "stranger_rate": stranger_rate,
                    "keep_events_days": keep_events_days,
                    "keep_pictures_days": keep_pictures_days,
                    "time_zone": time_zone,
                }
            ),
        )

    def get_public_key(self) -> dict[str, str]:
        """`GET /api/v1/site/key`

        The `sink_public_key` of a node's config file.
        """
        return self._request_json(dict[str, str], "GET", "/site/key")

    def list_tokens(self, *, after: int | None = None, page_size: int | None = None) -> Iterator[models.Token]:
        """`GET /api/v1/tokens`

        after: The `next` of the previous page.
        """
        return self._request_pages(models.Token, "/tokens", params=to_json({"after": after, "limit": page_size}))

    def add_token(self, name: str, *, role: Literal["admin", "read"] | Unset = UNSET) -> models.AddedToken:
        """`POST /api/v1/tokens`"""
        return self._request_json(models.AddedToken, "POST", "/tokens", json=to_json({"name": name, "role": role}))

    def revoke_token(self, token_id: int) -> None:
        """`DELETE /api/v1/tokens/{token_id}`

        A read-only token may revoke only itself.
        """
        self._request_bytes("DELETE", f"/tokens/{quote_segment(token_id)}")

    def list_audit_entries(
        self, *, after: int | None = None, page_size: int | None = None
    ) -> Iterator[models.AuditEntry]:
        """`GET /api/v1/audit`

        after: The `next` of the previous page.
        """
        return self._request_pages(models.AuditEntry, "/audit", params=to_json({"after": after, "limit": page_size}))

    def create_backup(self, destination: FilePath) -> None:
        """`POST /api/v1/backup`

        The whole site as one file, with its photos and its secret key.

        destination: The file to write, with mode 0600.
        """
        self._request_file(destination, "POST", "/backup")

    def list_webhooks(
        self, *, after: int | None = None, page_size: int | None = None, name: str | None = None
    ) -> Iterator[models.Webhook]:
        """`GET /api/v1/webhooks`

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.Webhook, "/webhooks", params=to_json({"after": after, "limit": page_size, "name": name})
        )

    def add_webhook(
        self,
        url: str,
        name: str,
        *,
        kinds: list[Literal["known", "unknown", "unclear", "expired", "alert"]] | Unset = UNSET,
        format: Literal["json", "text"] | Unset = UNSET,
    ) -> models.AddedWebhook:
        """`POST /api/v1/webhooks`

        It receives the events and alerts that are logged from now on.

        kinds: What it receives besides rules' messages.
        format: `text` posts only the sentence.
        """
        return self._request_json(
            models.AddedWebhook,
            "POST",
            "/webhooks",
            json=to_json({"url": url, "kinds": kinds, "format": format, "name": name}),
        )

    def try_webhook(self, webhook_id: int) -> None:
        """`POST /api/v1/webhooks/{webhook_id}/test`

        Post one message of the type `test`, and fail if it is not accepted.
        """
        self._request_bytes("POST", f"/webhooks/{quote_segment(webhook_id)}/test")

    def remove_webhook(self, webhook_id: int) -> None:
        """`DELETE /api/v1/webhooks/{webhook_id}`"""
        self._request_bytes("DELETE", f"/webhooks/{quote_segment(webhook_id)}")

    def show_mqtt(self) -> models.Mqtt:
        """`GET /api/v1/mqtt`"""
        return self._request_json(models.Mqtt, "GET", "/mqtt")

    def set_mqtt(
        self,
        url: str,
        *,
        force: bool | None = None,
        username: str | Unset | None = UNSET,
        password: str | Unset | None = UNSET,
        ca: str | Unset | None = UNSET,
        prefix: str | Unset = UNSET,
        discovery_prefix: str | Unset = UNSET,
    ) -> models.Mqtt:
        """`PUT /api/v1/mqtt`

        Test the broker, clear the previous one's topics, and switch. With `force`, switch even if clearing fails.

        ca: PEM certificates to trust instead of the system's.
        prefix: One for each site on a broker.
        discovery_prefix: Empty for none.
        """
        return self._request_json(
            models.Mqtt,
            "PUT",
            "/mqtt",
            params=to_json({"force": force}),
            json=to_json(
                {
                    "url": url,
                    "username": username,
                    "password": password,
                    "ca": ca,
                    "prefix": prefix,
                    "discovery_prefix": discovery_prefix,
                }
            ),
        )

    def stop_mqtt(self, *, force: bool | None = None) -> None:
        """`DELETE /api/v1/mqtt`

        Clear every retained topic and stop publishing; with `force`, even if the broker cannot be reached.
        """
        self._request_bytes("DELETE", "/mqtt", params=to_json({"force": force}))

    def list_rules(
        self, *, after: int | None = None, page_size: int | None = None, name: str | None = None
    ) -> Iterator[models.Rule]:
        """`GET /api/v1/rules`

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.Rule, "/rules", params=to_json({"after": after, "limit": page_size, "name": name})
        )

    def add_rule(
        self,
        *,
        enabled: bool | Unset = UNSET,
        everybody: bool | Unset = UNSET,
        groups: list[str] | Unset = UNSET,
        expired: bool | Unset = UNSET,
        strangers: bool | Unset = UNSET,
        min_visits: int | Unset = UNSET,
        unclear: bool | Unset = UNSET,
        node_alerts: bool | Unset = UNSET,
        cameras: list[str] | Unset = UNSET,
        between: str | Unset | None = UNSET,
        days: list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]] | Unset = UNSET,
        cooldown_s: int | Unset = UNSET,
        mqtt: bool | Unset = UNSET,
        thumbnail: bool | Unset = UNSET,
        name: str | Unset = UNSET,
        people: list[str] | Unset = UNSET,
        nodes: list[str] | Unset = UNSET,
        notify: list[int | str] | Unset = UNSET,
        webhooks: list[str] | Unset = UNSET,
    ) -> models.Rule:
        """`POST /api/v1/rules`

        It applies to the sightings and alerts that are logged from now on.

        everybody: Any face. Implied if a new rule selects nothing else.
        expired: People who are past their expiry date.
        min_visits: A stranger matches from this visit on.
        unclear: Faces too poor to judge.
        node_alerts: Alerts about nodes, and about the sink if no node is given.
        cameras: Names, on any of the nodes. Empty for all.
        between: In the site's time zone.
        days: The days on which `between` starts. Empty for all.
        cooldown_s: The least time between one person's alerts.
        mqtt: Publish to the site's broker.
        thumbnail: Send the face's picture after the text, to the `notify` URLs.
        people: Names. The rule follows renames and merges.
        nodes: Names. Empty for all.
        notify: Apprise URLs. In a change, an index keeps the URL at that index.
        webhooks: Names.
        """
        return self._request_json(
            models.Rule,
            "POST",
            "/rules",
            json=to_json(
                {
                    "enabled": enabled,
                    "everybody": everybody,
                    "groups": groups,
                    "expired": expired,
                    "strangers": strangers,
                    "min_visits": min_visits,
                    "unclear": unclear,
                    "node_alerts": node_alerts,
                    "cameras": cameras,
                    "between": between,
                    "days": days,
                    "cooldown_s": cooldown_s,
                    "mqtt": mqtt,
                    "thumbnail": thumbnail,
                    "name": name,
                    "people": people,
                    "nodes": nodes,
                    "notify": notify,
                    "webhooks": webhooks,
                }
            ),
        )

    def run_trial(
        self,
        *,
        query_days: int | None = None,
        rule_id: int | None = None,
        enabled: bool | Unset = UNSET,
        everybody: bool | Unset = UNSET,
        groups: list[str] | Unset = UNSET,
        expired: bool | Unset = UNSET,
        strangers: bool | Unset = UNSET,
        min_visits: int | Unset = UNSET,
        unclear: bool | Unset = UNSET,
        node_alerts: bool | Unset = UNSET,
        cameras: list[str] | Unset = UNSET,
        between: str | Unset | None = UNSET,
        days: list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]] | Unset = UNSET,
        cooldown_s: int | Unset = UNSET,
        mqtt: bool | Unset = UNSET,
        thumbnail: bool | Unset = UNSET,
        name: str | Unset = UNSET,
        people: list[str] | Unset = UNSET,
        nodes: list[str] | Unset = UNSET,
        notify: list[int | str] | Unset = UNSET,
        webhooks: list[str] | Unset = UNSET,
    ) -> models.Trial:
        """`POST /api/v1/rules/trial`

        Show what a rule would have matched in the last `days`. Nothing is saved or sent.

        rule_id: Treat the body as a change to this rule.
        everybody: Any face. Implied if a new rule selects nothing else.
        expired: People who are past their expiry date.
        min_visits: A stranger matches from this visit on.
        unclear: Faces too poor to judge.
        node_alerts: Alerts about nodes, and about the sink if no node is given.
        cameras: Names, on any of the nodes. Empty for all.
        between: In the site's time zone.
        days: The days on which `between` starts. Empty for all.
        cooldown_s: The least time between one person's alerts.
        mqtt: Publish to the site's broker.
        thumbnail: Send the face's picture after the text, to the `notify` URLs.
        people: Names. The rule follows renames and merges.
        nodes: Names. Empty for all.
        notify: Apprise URLs. In a change, an index keeps the URL at that index.
        webhooks: Names.
        """
        return self._request_json(
            models.Trial,
            "POST",
            "/rules/trial",
            params=to_json({"days": query_days, "rule_id": rule_id}),
            json=to_json(
                {
                    "enabled": enabled,
                    "everybody": everybody,
                    "groups": groups,
                    "expired": expired,
                    "strangers": strangers,
                    "min_visits": min_visits,
                    "unclear": unclear,
                    "node_alerts": node_alerts,
                    "cameras": cameras,
                    "between": between,
                    "days": days,
                    "cooldown_s": cooldown_s,
                    "mqtt": mqtt,
                    "thumbnail": thumbnail,
                    "name": name,
                    "people": people,
                    "nodes": nodes,
                    "notify": notify,
                    "webhooks": webhooks,
                }
            ),
        )

    def get_rule(self, rule_id: int) -> models.Rule:
        """`GET /api/v1/rules/{rule_id}`"""
        return self._request_json(models.Rule, "GET", f"/rules/{quote_segment(rule_id)}")

    def change_rule(
        self,
        rule_id: int,
        *,
        enabled: bool | Unset = UNSET,
        everybody: bool | Unset = UNSET,
        groups: list[str] | Unset = UNSET,
        expired: bool | Unset = UNSET,
        strangers: bool | Unset = UNSET,
        min_visits: int | Unset = UNSET,
        unclear: bool | Unset = UNSET,
        node_alerts: bool | Unset = UNSET,
        cameras: list[str] | Unset = UNSET,
        between: str | Unset | None = UNSET,
        days: list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]] | Unset = UNSET,
        cooldown_s: int | Unset = UNSET,
        mqtt: bool | Unset = UNSET,
        thumbnail: bool | Unset = UNSET,
        name: str | Unset = UNSET,
        people: list[str] | Unset = UNSET,
        nodes: list[str] | Unset = UNSET,
        notify: list[int | str] | Unset = UNSET,
        webhooks: list[str] | Unset = UNSET,
    ) -> models.Rule:
        """`PATCH /api/v1/rules/{rule_id}`

        everybody: Any face. Implied if a new rule selects nothing else.
        expired: People who are past their expiry date.
        min_visits: A stranger matches from this visit on.
        unclear: Faces too poor to judge.
        node_alerts: Alerts about nodes, and about the sink if no node is given.
        cameras: Names, on any of the nodes. Empty for all.
        between: In the site's time zone.
        days: The days on which `between` starts. Empty for all.
        cooldown_s: The least time between one person's alerts.
        mqtt: Publish to the site's broker.
        thumbnail: Send the face's picture after the text, to the `notify` URLs.
        people: Names. The rule follows renames and merges.
        nodes: Names. Empty for all.
        notify: Apprise URLs. In a change, an index keeps the URL at that index.
        webhooks: Names.
        """
        return self._request_json(
            models.Rule,
            "PATCH",
            f"/rules/{quote_segment(rule_id)}",
            json=to_json(
                {
                    "enabled": enabled,
                    "everybody": everybody,
                    "groups": groups,
                    "expired": expired,
                    "strangers": strangers,
                    "min_visits": min_visits,
                    "unclear": unclear,
                    "node_alerts": node_alerts,
                    "cameras": cameras,
                    "between": between,
                    "days": days,
                    "cooldown_s": cooldown_s,
                    "mqtt": mqtt,
                    "thumbnail": thumbnail,
                    "name": name,
                    "people": people,
                    "nodes": nodes,
                    "notify": notify,
                    "webhooks": webhooks,
                }
            ),
        )

    def remove_rule(self, rule_id: int) -> None:
        """`DELETE /api/v1/rules/{rule_id}`

        Its alerts stay, and its unsent messages are discarded.
        """
        self._request_bytes("DELETE", f"/rules/{quote_segment(rule_id)}")

    def send_rule_test(self, rule_id: int) -> None:
        """`POST /api/v1/rules/{rule_id}/test`

        Send one test message to each of the rule's destinations, and fail if any does not accept it.
        """
        self._request_bytes("POST", f"/rules/{quote_segment(rule_id)}/test")

    def list_alerts(
        self,
        *,
        after: int | None = None,
        page_size: int | None = None,
        order: Literal["oldest", "newest"] | None = None,
        acknowledged: bool | None = None,
    ) -> Iterator[models.AlertDetails]:
        """`GET /api/v1/alerts`

        Alerts about nodes and about the sink, and the sightings that rules have matched.

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.AlertDetails,
            "/alerts",
            params=to_json({"after": after, "limit": page_size, "order": order, "acknowledged": acknowledged}),
        )

    def acknowledge_alerts(self, last_id: int) -> models.AcknowledgedCount:
        """`POST /api/v1/alerts/acknowledge`

        Acknowledge every alert up to `last_id`.

        last_id: The newest alert that the operator has seen.
        """
        return self._request_json(
            models.AcknowledgedCount, "POST", "/alerts/acknowledge", json=to_json({"last_id": last_id})
        )

    def acknowledge_alert(self, alert_id: int) -> models.AlertDetails:
        """`POST /api/v1/alerts/{alert_id}/acknowledge`"""
        return self._request_json(models.AlertDetails, "POST", f"/alerts/{quote_segment(alert_id)}/acknowledge")

    def list_strangers(self) -> models.Strangers:
        """`GET /api/v1/strangers`

        Up to 500 unknown people who were seen more than once.
        """
        return self._request_json(models.Strangers, "GET", "/strangers")

    def list_stranger_events(
        self, stranger_id: int, *, after: int | None = None, page_size: int | None = None
    ) -> Iterator[models.Event]:
        """`GET /api/v1/strangers/{stranger_id}/events`

        Every visit of one stranger, newest first.

        after: The `next` of the previous page.
        """
        return self._request_pages(
            models.Event,
            f"/strangers/{quote_segment(stranger_id)}/events",
            params=to_json({"after": after, "limit": page_size}),
        )

    def enrol_stranger(
        self, name: str, event_ids: list[int], *, force: bool | Unset = UNSET
    ) -> list[models.EnrolmentResult]:
        """`POST /api/v1/strangers/enrol`

        Enrol one stranger from these sightings, as a new or an enrolled person, and name all of their visits.

        force: Accept faces that do not appear to be one person's. All of them are then given the name.
        """
        return self._request_json(
            list[models.EnrolmentResult],
            "POST",
            "/strangers/enrol",
            json=to_json({"name": name, "force": force, "event_ids": event_ids}),
        )

    def enrol_sighting(self, event_id: int, name: str, *, force: bool | Unset = UNSET) -> models.EnrolmentResult:
        """`POST /api/v1/events/{event_id}/enrol`

        Enrol the face that was seen, from its features alone. Deleting the event's truth undoes it.

        force: Accept faces that do not appear to be one person's. All of them are then given the name.
        """
        return self._request_json(
            models.EnrolmentResult,
            "POST",
            f"/events/{quote_segment(event_id)}/enrol",
            json=to_json({"name": name, "force": force}),
        )

    def search_photo(
        self,
        file: File,
        *,
        faces: bool | None = None,
        limit: int | None = None,
        false_hit_rate: float | None = None,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> models.SearchHits:
        """`POST /api/v1/search`

        The events that show the photo's main face, named or not. The photo is not stored.

        faces: The pictures are already face crops.
        false_hit_rate: The fraction of other people's events that may be among the hits.
        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_json(
            models.SearchHits,
            "POST",
            "/search",
            params=to_json(
                {
                    "faces": faces,
                    "limit": limit,
                    "false_hit_rate": false_hit_rate,
                    "node": node,
                    "mode": mode,
                    "since": since,
                    "until": until,
                    "camera": camera,
                }
            ),
            files=read_files({"file": file}),
        )

    def search_event(
        self,
        event_id: int,
        *,
        limit: int | None = None,
        false_hit_rate: float | None = None,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> models.SearchHits:
        """`GET /api/v1/events/{event_id}/similar`

        The other events that show this event's face, named or not.

        false_hit_rate: The fraction of other people's events that may be among the hits.
        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_json(
            models.SearchHits,
            "GET",
            f"/events/{quote_segment(event_id)}/similar",
            params=to_json(
                {
                    "limit": limit,
                    "false_hit_rate": false_hit_rate,
                    "node": node,
                    "mode": mode,
                    "since": since,
                    "until": until,
                    "camera": camera,
                }
            ),
        )

    def list_earlier_visits(
        self,
        person_id: int,
        *,
        limit: int | None = None,
        false_hit_rate: float | None = None,
        node: str | None = None,
        mode: Literal["atc", "cta", "local"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        camera: str | None = None,
    ) -> models.SearchHits:
        """`GET /api/v1/people/{person_id}/earlier-visits`

        The unnamed events that would now be named as this person. It changes nothing.

        false_hit_rate: The fraction of other people's events that may be among the hits.
        since: Captured at or after this time.
        until: Captured before this time.
        camera: On any node, without `node`.
        """
        return self._request_json(
            models.SearchHits,
            "GET",
            f"/people/{quote_segment(person_id)}/earlier-visits",
            params=to_json(
                {
                    "limit": limit,
                    "false_hit_rate": false_hit_rate,
                    "node": node,
                    "mode": mode,
                    "since": since,
                    "until": until,
                    "camera": camera,
                }
            ),
        )

    def accept_earlier_visits(self, person_id: int, event_ids: list[int]) -> models.CorrectionCount:
        """`POST /api/v1/people/{person_id}/earlier-visits`

        Correct these unnamed events to the person. Deleting an event's truth undoes it for that event.
        """
        return self._request_json(
            models.CorrectionCount,
            "POST",
            f"/people/{quote_segment(person_id)}/earlier-visits",
            json=to_json({"event_ids": event_ids}),
        )

    def list_presence(
        self, *, person: str | None = None, group: str | None = None, include_off_site: bool | None = None
    ) -> models.PresenceReport:
        """`GET /api/v1/presence`

        Who is on site, since when, and where each was last seen.

        include_off_site: Also list the others who have been seen.
        """
        return self._request_json(
            models.PresenceReport,
            "GET",
            "/presence",
            params=to_json({"person": person, "group": group, "include_off_site": include_off_site}),
        )

    def report_attendance(
        self,
        *,
        since: dt.date | None = None,
        until: dt.date | None = None,
        person: str | None = None,
        group: str | None = None,
    ) -> models.AttendanceReport:
        """`GET /api/v1/attendance`

        First in, last out and hours, by day and person, in the site's time zone.

        since: The first day; by default six days before `until`.
        until: The last day; by default today.
        """
        return self._request_json(
            models.AttendanceReport,
            "GET",
            "/attendance",
            params=to_json({"since": since, "until": until, "person": person, "group": group}),
        )

    def export_attendance(
        self,
        destination: FilePath,
        *,
        since: dt.date | None = None,
        until: dt.date | None = None,
        person: str | None = None,
        group: str | None = None,
    ) -> None:
        """`GET /api/v1/attendance.csv`

        The same rows as UTF-8 CSV.

        since: The first day; by default six days before `until`.
        until: The last day; by default today.
        destination: The file to write, with mode 0600.
        """
        self._request_file(
            destination,
            "GET",
            "/attendance.csv",
            params=to_json({"since": since, "until": until, "person": person, "group": group}),
        )

    def get_access(self) -> models.Access:
        """`GET /api/v1/me`

        The role of the caller's token.
        """
        return self._request_json(models.Access, "GET", "/me")

    def add_login_code(self, role: Literal["admin", "read"]) -> models.LoginCode:
        """`POST /api/v1/login-codes`"""
        return self._request_json(models.LoginCode, "POST", "/login-codes", json=to_json({"role": role}))

    def get_metrics(self) -> str:
        """`GET /metrics`

        For Prometheus. A read-only token will do.
        """
        return self._request_bytes("GET", f"{self.url}/metrics").decode()

    def compreface_detect_faces(
        self,
        file: File,
        *,
        limit: int | None = None,
        det_prob_threshold: float | None = None,
        face_plugins: str | None = None,
        status: bool | None = None,
        detect_faces: bool | None = None,
    ) -> dict[str, Any]:
        """`POST /api/v1/detection/detect`

        limit: Of faces, largest first; 0 for all.
        face_plugins: `landmarks` and `calculator`; others are ignored.
        detect_faces: False if the picture is already a face crop.
        """
        return self._request_json(
            dict[str, Any],
            "POST",
            "/detection/detect",
            params=to_json(
                {
                    "limit": limit,
                    "det_prob_threshold": det_prob_threshold,
                    "face_plugins": face_plugins,
                    "status": status,
                    "detect_faces": detect_faces,
                }
            ),
            files=read_files({"file": file}),
            headers={"x-api-key": self._token},
        )

    def compreface_recognise_faces(
        self,
        file: File,
        *,
        prediction_count: int | None = None,
        limit: int | None = None,
        det_prob_threshold: float | None = None,
        face_plugins: str | None = None,
        status: bool | None = None,
        detect_faces: bool | None = None,
    ) -> dict[str, Any]:
        """`POST /api/v1/recognition/recognize`

        The similarity of a stranger, an unclear face or an expired person is below 0.4, and of a match above 0.6.

        limit: Of faces, largest first; 0 for all.
        face_plugins: `landmarks` and `calculator`; others are ignored.
        detect_faces: False if the picture is already a face crop.
        """
        return self._request_json(
            dict[str, Any],
            "POST",
            "/recognition/recognize",
            params=to_json(
                {
                    "prediction_count": prediction_count,
                    "limit": limit,
                    "det_prob_threshold": det_prob_threshold,
                    "face_plugins": face_plugins,
                    "status": status,
                    "detect_faces": detect_faces,
                }
            ),
            files=read_files({"file": file}),
            headers={"x-api-key": self._token},
        )

    def compreface_verify_against_photo(
        self,
        image_id: str,
        file: File,
        *,
        limit: int | None = None,
        det_prob_threshold: float | None = None,
        face_plugins: str | None = None,
        status: bool | None = None,
        detect_faces: bool | None = None,
    ) -> dict[str, Any]:
        """`POST /api/v1/recognition/faces/{image_id}/verify`

        limit: Of faces, largest first; 0 for all.
        face_plugins: `landmarks` and `calculator`; others are ignored.
        detect_faces: False if the picture is already a face crop.
        """
        return self._request_json(
            dict[str, Any],
            "POST",
            f"/recognition/faces/{quote_segment(image_id)}/verify",
            params=to_json(
                {
                    "limit": limit,
                    "det_prob_threshold": det_prob_threshold,
                    "face_plugins": face_plugins,
                    "status": status,
                    "detect_faces": detect_faces,
                }
            ),
            files=read_files({"file": file}),
            headers={"x-api-key": self._token},
        )

    def compreface_verify_pair(
        self,
        source_image: File,
        target_image: File,
        *,
        limit: int | None = None,
        det_prob_threshold: float | None = None,
        face_plugins: str | None = None,
        status: bool | None = None,
        detect_faces: bool | None = None,
    ) -> dict[str, Any]:
        """`POST /api/v1/verification/verify`

        limit: Of faces, largest first; 0 for all.
        face_plugins: `landmarks` and `calculator`; others are ignored.
        detect_faces: False if the picture is already a face crop.
        """
        return self._request_json(
            dict[str, Any],
            "POST",
            "/verification/verify",
            params=to_json(
                {
                    "limit": limit,
                    "det_prob_threshold": det_prob_threshold,
                    "face_plugins": face_plugins,
                    "status": status,
                    "detect_faces": detect_faces,
                }
            ),
            files=read_files({"source_image": source_image, "target_image": target_image}),
            headers={"x-api-key": self._token},
        )

    def compreface_list_subjects(self) -> dict[str, list[str]]:
        """`GET /api/v1/recognition/subjects`"""
        return self._request_json(
            dict[str, list[str]], "GET", "/recognition/subjects", headers={"x-api-key": self._token}
        )

    def compreface_add_subject(self, subject: str) -> models.Subject:
        """`POST /api/v1/recognition/subjects`"""
        return self._request_json(
            models.Subject,
            "POST",
            "/recognition/subjects",
            json=to_json({"subject": subject}),
            headers={"x-api-key": self._token},
        )

    def compreface_erase_everybody(self) -> dict[str, int]:
        """`DELETE /api/v1/recognition/subjects`"""
        return self._request_json(dict[str, int], "DELETE", "/recognition/subjects", headers={"x-api-key": self._token})

    def compreface_rename_subject(self, name: str, subject: str) -> dict[str, bool]:
        """`PUT /api/v1/recognition/subjects/{name}`

        Renaming onto another subject merges the two.
        """
        return self._request_json(
            dict[str, bool],
            "PUT",
            f"/recognition/subjects/{quote_segment(name)}",
            json=to_json({"subject": subject}),
            headers={"x-api-key": self._token},
        )

    def compreface_erase_subject(self, name: str) -> dict[str, str]:
        """`DELETE /api/v1/recognition/subjects/{name}`"""
        return self._request_json(
            dict[str, str], "DELETE", f"/recognition/subjects/{quote_segment(name)}", headers={"x-api-key": self._token}
        )

    def compreface_list_examples(
        self, *, page: int | None = None, size: int | None = None, subject: str | None = None
    ) -> models.Examples:
        """`GET /api/v1/recognition/faces`"""
        return self._request_json(
            models.Examples,
            "GET",
            "/recognition/faces",
            params=to_json({"page": page, "size": size, "subject": subject}),
            headers={"x-api-key": self._token},
        )

    def compreface_add_example(self, subject: str, file: File) -> models.Example:
        """`POST /api/v1/recognition/faces`

        The subject is created if it does not exist.
        """
        return self._request_json(
            models.Example,
            "POST",
            "/recognition/faces",
            params=to_json({"subject": subject}),
            files=read_files({"file": file}),
            headers={"x-api-key": self._token},
        )

    def compreface_erase_examples(self, subject: str) -> dict[str, int]:
        """`DELETE /api/v1/recognition/faces`

        The person, their record and their events stay: Double Take calls this before it enrols them again.
        """
        return self._request_json(
            dict[str, int],
            "DELETE",
            "/recognition/faces",
            params=to_json({"subject": subject}),
            headers={"x-api-key": self._token},
        )

    def compreface_erase_listed_examples(self, body: list[str]) -> list[models.Example]:
        """`POST /api/v1/recognition/faces/delete`

        The examples that were erased. As in CompreFace, an unknown id is ignored.
        """
        return self._request_json(
            list[models.Example],
            "POST",
            "/recognition/faces/delete",
            json=to_json(body),
            headers={"x-api-key": self._token},
        )

    def compreface_erase_example(self, image_id: str) -> models.Example:
        """`DELETE /api/v1/recognition/faces/{image_id}`"""
        return self._request_json(
            models.Example,
            "DELETE",
            f"/recognition/faces/{quote_segment(image_id)}",
            headers={"x-api-key": self._token},
        )

    def log_in(self) -> models.ConsoleToken:
        """`POST /login`

        Exchange a login code, sent in place of a token, for a new token that expires.
        """
        return self._request_json(models.ConsoleToken, "POST", f"{self.url}/login")

    def log_out(self) -> None:
        """`POST /logout`

        Revoke a token from `/login`, given its `logout_key` in place of a token.
        """
        self._request_bytes("POST", f"{self.url}/logout")
