"""Commands that work directly on the data directory: `sink`, `move` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
_DATABASE_VARIABLE = "FACEWIRE_DATABASE"
DataOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where the site is kept.", show_default="~/.local/share/facewire")
]


def _resolve_directory(data: Path | None) -> Path:
    from platformdirs import user_data_path

    return data or user_data_path("facewire")


@app.command("sink")
def run_sink(
    data: DataOption = None,
    http: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the API listens. A network address is served over TLS.")
    ] = "127.0.0.1:8000",
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where nodes connect.")] = "127.0.0.1:5555",
    listen_udp: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", envvar="FACEWIRE_LISTEN_UDP", help="Also accept nodes' UDP datagrams here."),
    ] = None,
    lorawan: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="FACEWIRE_LORAWAN",
            help="Also accept LoRaWAN uplinks, from chirpstack+mqtt://USER:PASSWORD@HOST/APPLICATION_ID or "
            "tts+mqtts://APPLICATION@TENANT:API_KEY@HOST",
        ),
    ] = None,
    advertise: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The address that nodes are given.", show_default="--listen")
    ] = None,
    models: Annotated[
        str | None,
        typer.Option(
            help="builtin, opencv, or a directory with a models.toml. A change extracts the gallery again.",
            show_default="the site's own; opencv for a new site",
        ),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="A PEM certificate for the API.", show_default="self-signed, in --data")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's private key.")] = None,
    tls_name: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="Add a name or IP address to the self-signed certificate. Repeatable."),
    ] = None,
    no_tls: Annotated[
        bool, typer.Option("--no-tls", help="Serve plain HTTP on a network address, for a proxy that adds TLS.")
    ] = False,
    late_after: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="An older sighting is flagged `late`, and kept off MQTT.")
    ] = 30,
    database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar=_DATABASE_VARIABLE,
            help="Keep the site in PostgreSQL, where several sinks can share it: postgresql://USER:PASSWORD@HOST/NAME",
            show_default="SQLite, in --data",
        ),
    ] = None,
) -> None:
    """Run the server."""
    from facewire_common.address import Address, parse_host
    from facewire_common.runtime.daemon import start_daemon

    http_address, listen_address = Address.parse(http), Address.parse(listen)
    advertised_address, udp_address = (Address.parse(text) if text else None for text in (advertise, listen_udp))
    tls_names = [parse_host(name) for name in tls_name or ()]
    start_daemon("facewire_sink")
    from facewire_sink.container import SinkOptions
    from facewire_sink.integrations.lorawan.network_servers import LorawanConfig
    from facewire_sink.server import TlsOptions, serve

    tls = TlsOptions(tls_cert, tls_key, tls_names, no_tls)
    options = SinkOptions(
        data_directory=_resolve_directory(data),
        listen=listen_address,
        models=models,
        late_after_s=late_after,
        database_url=database or None,
        listen_udp=udp_address,
        lorawan=LorawanConfig.parse(lorawan) if lorawan else None,
    )
    serve(options, http_address, advertised_address, tls)


@app.command("move")
def move_site(
    database: Annotated[
        str, typer.Option(metavar="URL", envvar=_DATABASE_VARIABLE, help="An empty PostgreSQL database.")
    ],
    data: DataOption = None,
) -> None:
    """Copy a site from SQLite to PostgreSQL. Stop its sink first."""
    from facewire_common.cli.output import open_progress_bar
    from facewire_sink.store.database import FILE_NAME
    from facewire_sink.store.transfer import move

    with open_progress_bar() as progress:
        row_counts = move(_resolve_directory(data), database, progress)
    print(f"Moved {row_counts['people']:,} people, {row_counts['nodes']:,} nodes and {row_counts['events']:,} events.")
    print(
        f"Start the sink with --database, then delete {_resolve_directory(data) / FILE_NAME}: no erasure will reach it."
    )


@app.command("restore")
def restore_backup(
    file: Annotated[Path, typer.Argument(help="Made by `facewire backup`.")],
    data: DataOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="Discard the site that is in the directory.")] = False,
) -> None:
    """Put a backup in a data directory. A sink that is running there starts again from it."""
    from facewire_sink.store import backup

    if backup.restore(file, _resolve_directory(data), replace=replace):
        print("Restored. The sink is starting again.")
    else:
        print(f"Restored. Start it with: facewire sink --data {_resolve_directory(data)}")
