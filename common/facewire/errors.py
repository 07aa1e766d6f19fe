"""The client's exceptions. An error response raises the class that the sink raised, chosen by its `code`."""

from typing import TYPE_CHECKING

from facewire_common.errors import (
    AuthenticationError,
    BudgetExceededError,
    CodecRequiredError,
    ConfigError,
    ConflictError,
    DatabaseUnavailableError,
    DeliveryError,
    FacewireError,
    IdentityMismatchError,
    InvalidArgumentError,
    InvalidImageError,
    LinkError,
    ModelLoadError,
    NodeNotFoundError,
    NotFoundError,
    PermissionDeniedError,
    PersonExistsError,
    PersonNotFoundError,
    RequestTooLargeError,
    RetainedTopicsError,
    StorageError,
    ThumbnailNotFetchedError,
    ThumbnailUnavailableError,
)

if TYPE_CHECKING:
    import httpx

__all__ = [
    "AuthenticationError",
    "BudgetExceededError",
    "CodecRequiredError",
    "ConfigError",
    "ConflictError",
    "DatabaseUnavailableError",
    "DeliveryError",
    "FacewireError",
    "IdentityMismatchError",
    "InvalidArgumentError",
    "InvalidImageError",
    "LinkError",
    "ModelLoadError",
    "NodeNotFoundError",
    "NotFoundError",
    "PermissionDeniedError",
    "PersonExistsError",
    "PersonNotFoundError",
    "RequestTooLargeError",
    "RetainedTopicsError",
    "ServerError",
    "SinkUnreachableError",
    "StorageError",
    "ThumbnailNotFetchedError",
    "ThumbnailUnavailableError",
    "UntrustedCertificateError",
]


class SinkUnreachableError(LinkError):
    """The connection to the sink failed or timed out. A change that was under way may have been made."""

    code = "sink_unreachable"


class UntrustedCertificateError(LinkError):
    """The sink's TLS certificate failed verification."""

    code = "untrusted_certificate"


class ServerError(FacewireError):
    """The sink has hit a bug, or a proxy has answered in its place with a 5xx status."""

    code = "internal_error"


_CLASS_BY_CODE: dict[str, type[FacewireError]] = {globals()[name].code: globals()[name] for name in __all__}
_CLASS_BY_STATUS: dict[int, type[FacewireError]] = {
    400: InvalidArgumentError,
    401: AuthenticationError,
    403: PermissionDeniedError,
    404: NotFoundError,
    409: ConflictError,
    413: RequestTooLargeError,
    422: InvalidArgumentError,
}


def build_error(response: "httpx.Response") -> FacewireError:
    """The exception for an error response. An unknown `code` is kept, on the class of the response's status."""
    try:
        body = dict(response.json())
    except (ValueError, TypeError):  # A proxy's error page is not a JSON object.
        body = {}
    status, origin = response.status_code, f"{response.url.scheme}://{response.url.netloc.decode()}"
    # The CompreFace routes answer with `message` and a numeric `code`.
    detail = body.get("detail") or body.get("message") or f"{origin} answered {status} {response.reason_phrase}"
    error_class = _CLASS_BY_STATUS.get(status, ServerError if status >= 500 else FacewireError)
    if not isinstance(code := body.get("code"), str):
        return error_class(detail)
    error = _CLASS_BY_CODE.get(code, error_class)(detail)
    vars(error)["code"] = code
    return error
