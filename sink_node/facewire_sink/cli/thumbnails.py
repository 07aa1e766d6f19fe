"""The command that saves an event's thumbnail."""

from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import sanitise_text
from facewire_common.errors import ConfigError, LinkError
from facewire_sink.cli.base import connect, size

app = typer.Typer()

_FORMAT_BY_SUFFIX = {".webp": "WEBP", ".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def _convert_image(content: bytes, media_type: str, suffix: str) -> bytes:
    """Transcode `content` if `suffix` names another format than `media_type`. Only that needs Pillow."""
    image_format = _FORMAT_BY_SUFFIX.get(suffix.lower())
    if image_format is None or media_type == f"image/{image_format.lower()}":
        return content
    import io

    from PIL import Image

    with Image.open(io.BytesIO(content)) as image:
        image.save(output := io.BytesIO(), image_format, quality=80)
    return output.getvalue()


@app.command("thumbnail")
def save_thumbnail(
    event: Annotated[int, typer.Argument(min=0, help="An id from `facewire events`.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it: a .webp, .jpg or .png file.")],
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, max=30, help="How long to wait for a connected node.")
    ] = 10,
) -> None:
    """Save an event's picture. It is fetched from the node, within its budget, unless the sink has it."""
    from facewire_common.runtime.files import open_private_file

    if out.is_dir():
        raise ConfigError(f"--out {out} is a directory; give the name of a file to write")
    path = f"/events/{event}/thumbnail"
    with open_private_file(out) as file, connect().stream("POST", path, {"timeout_s": timeout}) as response:
        content = response.read()
        if response.status_code == 202:
            raise LinkError(f"{response.json()['detail']}. Run this again later")
        byte_count = file.write(_convert_image(content, response.headers["Content-Type"], out.suffix))
    print(sanitise_text(f"Wrote {out} ({size(byte_count)})."))
