"""Exceptions that a user can act on. Each message names the cause and, where there is one, the fix."""

from typing import ClassVar


class FacewireError(Exception):
    """Base of every expected failure; anything else is a bug."""

    code: ClassVar[str] = "error"
    """Stable across releases, so that a program can branch on it. The REST API returns it beside `detail`."""


class ConfigError(FacewireError):
    """A config file, command-line option or environment variable cannot be used as given."""

    code = "invalid_config"


class InvalidArgumentError(ConfigError):
    """A value in a request or a function call is out of range or malformed."""

    code = "invalid_argument"


class CodecRequiredError(InvalidArgumentError):
    """The operation needs a codec, and the site has none yet."""

    code = "codec_required"


class ModelLoadError(ConfigError):
    """A model cannot be downloaded or loaded, or lacks a part that the operation needs."""

    code = "model_load_failed"


class InvalidImageError(FacewireError):
    """An image cannot be read, is too large, or shows no usable face."""

    code = "invalid_image"


class MalformedMessageError(FacewireError):
    """A message or payload is truncated, altered or out of range."""

    code = "malformed_message"


class MalformedBundleError(FacewireError):
    """A bundle or one of its parts is damaged or inconsistent."""

    code = "malformed_bundle"


class CameraError(FacewireError):
    """A source cannot be opened or has stopped delivering frames."""

    code = "camera_failed"


class LinkError(FacewireError):
    """A node or the sink cannot be reached, or has refused the connection."""

    code = "link_failed"


class DeliveryError(FacewireError):
    """A webhook or an MQTT broker cannot be reached, or has refused a message."""

    code = "delivery_failed"


class LeadershipLostError(FacewireError):
    """This sink is no longer the leader, so it must stop a task that runs once on a site."""

    code = "leadership_lost"


class StorageError(FacewireError):
    """The disk is full or failing, or holds data that this release cannot use."""

    code = "storage_failed"


class DatabaseUnavailableError(StorageError):
    """The database server cannot be reached at present."""

    code = "database_unavailable"


class NotFoundError(FacewireError):
    """No person, node, event or token has that name or id."""

    code = "not_found"


class PersonNotFoundError(NotFoundError):
    """No enrolled person has that name."""

    code = "person_not_found"


class NodeNotFoundError(NotFoundError):
    """No node has that name."""

    code = "node_not_found"


class ConflictError(FacewireError):
    """The request conflicts with what the site already holds or is doing."""

    code = "conflict"


class BudgetExceededError(ConflictError):
    """A transfer does not fit in what is left of a node's byte budget."""

    code = "budget_exceeded"


class PersonExistsError(ConflictError):
    """Another enrolled person already has that name."""

    code = "person_exists"


class RetainedTopicsError(ConflictError):
    """The MQTT broker that is being replaced cannot be reached to clear the topics that it retains."""

    code = "retained_topics"


class IdentityMismatchError(ConflictError):
    """The faces that would share a name do not appear to be one person's."""

    code = "identity_mismatch"


class ThumbnailUnavailableError(NotFoundError):
    """Neither the sink nor the node has the event's thumbnail."""

    code = "thumbnail_unavailable"


class ThumbnailNotFetchedError(NotFoundError):
    """Only the node has the event's thumbnail."""

    code = "thumbnail_not_fetched"


class AuthenticationError(FacewireError):
    """The API token or login code is missing, unknown, revoked or expired."""

    code = "unauthenticated"


class PermissionDeniedError(FacewireError):
    """The token's role does not allow the request."""

    code = "forbidden"


class RequestTooLargeError(FacewireError):
    """The request body is over the size limit."""

    code = "request_too_large"
