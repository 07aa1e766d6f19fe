"""Validates Apprise URLs and sends to them. Neither an error nor the log ever quotes a URL."""

import logging
import re
import threading
from functools import cache
from typing import Any
from urllib.parse import parse_qsl

from facewire_common.errors import InvalidArgumentError
from facewire_sink.integrations.webhooks.request import DeliveryFailure
from facewire_sink.services.thumbnails import Thumbnail

# Apprise does not escape a title for every format, so it holds no user's text.
_TITLE = "Facewire"
# Plugins that use the programs, devices, desktop or log of the machine that they run on.
_LOCAL_PLUGINS = {"blink1", "cups", "dbus", "glib", "gnome", "macosx", "swiftdialog", "syslog", "windows"}
_FILE_PARAMETERS = {"keyfile", "subfile", "pgppub", "pgpprv", "pgpkey"}
# Elsewhere, `template` names something on the service's side.
_TEMPLATE_FILE_PLUGINS = {"discord", "guilded", "slack", "telegram", "workflows"}
# These services turn "@everyone" and the like into mentions, even in plain text.
_MENTION_PLUGINS = {"discord", "fluxer", "guilded", "mattermost", "revolt", "rocketchat", "zulip"}
_RETRYABLE_STATUS_CODES = {408, 429}
_load_lock = threading.Lock()


@cache
def _create_asset() -> Any:
    """Apprise is imported on first use, since loading its plugins takes about a second."""
    # These libraries log URLs and message bodies.
    for name in ("apprise", "urllib3", "requests_oauthlib", "oauthlib"):
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
    import apprise

    asset = apprise.AppriseAsset(
        app_id="Facewire",
        app_desc="Facewire",
        image_url_mask="",
        image_url_logo="",
        image_path_mask=False,
        # Send on the caller's thread: in Apprise's shared pool, slow receivers would delay the others.
        async_mode=False,
        service_timeout=0,
        reject_path="*",
        http_redirects=False,
        interpret_emojis=False,
        pgp_autogen=False,
        pem_autogen=False,
    )
    apprise.Apprise.instantiate("json://localhost", asset)
    return asset


def load_apprise() -> Any:
    """Import Apprise and its plugins if necessary, and return its settings."""
    with _load_lock:
        return _create_asset()


def _get_plugin_name(service: object) -> str:
    return type(service).__module__.split(".")[2]


def _open_service(url: str) -> Any:
    """Raises InvalidArgumentError."""
    asset = load_apprise()
    import apprise

    if not (match := re.match(r"([a-z0-9]{1,32})://", url, re.IGNORECASE)) or not url.isprintable():
        raise InvalidArgumentError("a notification URL is written as for Apprise, such as ntfys://ntfy.sh/TOPIC")
    scheme = match[1].lower()
    plugins = apprise.plugins.N_MGR
    plugin_name = plugins[scheme].__module__.split(".")[2] if scheme in plugins else None
    if plugin_name in _LOCAL_PLUGINS:
        raise InvalidArgumentError(f"{scheme}:// acts on the sink's own machine, which a rule may not do")
    parameters = {name.strip().lower() for name, _ in parse_qsl(url.partition("?")[2].replace(";", "&"))}
    file_parameters = _FILE_PARAMETERS | ({"template"} if plugin_name in _TEMPLATE_FILE_PLUGINS else set())
    if refused := parameters & file_parameters:
        raise InvalidArgumentError(f"{min(refused)}= names a file on the sink's machine, which a rule may not read")
    if (service := apprise.Apprise.instantiate(url, asset)) is not None:
        return service
    if scheme in ("http", "https"):
        raise InvalidArgumentError(f"Apprise does not know this {scheme}:// address; use json:// or jsons:// instead")
    if plugin_name is None:
        raise InvalidArgumentError("Apprise has no service with this URL's scheme; see https://appriseit.com/services/")
    raise InvalidArgumentError(
        f"Apprise cannot use this {scheme}:// URL: a part is missing or malformed, or the service needs a package "
        "that is not installed; see https://appriseit.com/services/"
    )


def validate_url(url: str) -> str:
    """Return the URL without surrounding spaces. Raises InvalidArgumentError."""
    _open_service(url := url.strip())
    return url


def supports_attachments(url: str) -> bool:
    """Raises InvalidArgumentError."""
    return bool(_open_service(url).attachment_support)


def _classify_failure(log_text: str) -> DeliveryFailure:
    """Only a status code is taken from Apprise's messages, which may quote the URL."""
    if match := re.search(r"\berror=([1-5][0-9][0-9])\b", log_text):
        status = int(match[1])
        return DeliveryFailure(f"it answered {status}", status < 500 and status not in _RETRYABLE_STATUS_CODES)
    if "connection error" in log_text.lower():
        return DeliveryFailure("the connection failed, timed out or was refused", is_permanent=False)
    return DeliveryFailure("the service did not accept the message", is_permanent=False)


def send_text(url: str, text: str, thumbnail: Thumbnail | None = None) -> DeliveryFailure | None:
    """Apprise escapes `text` for a service that takes HTML or Markdown."""
    try:
        service = _open_service(url)
    except InvalidArgumentError as error:
        return DeliveryFailure(str(error), is_permanent=True)
    import apprise
    from apprise.attachment.memory import AttachMemory

    if _get_plugin_name(service) in _MENTION_PLUGINS:
        text = text.replace("@", "@\N{ZERO WIDTH SPACE}")
    attachment = thumbnail and AttachMemory(
        thumbnail.content, f"face.{thumbnail.media_type.removeprefix('image/')}", thumbnail.media_type
    )
    messages: list[str] = []
    result = apprise.Apprise(service, asset=load_apprise()).notify(
        text,
        _TITLE,
        body_format=apprise.NotifyFormat.TEXT,
        attach=attachment,
        log_callback=lambda entry, _: messages.append(entry.message),
    )
    return None if result else _classify_failure("\n".join(messages))
