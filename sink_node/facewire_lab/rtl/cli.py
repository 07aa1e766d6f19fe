"""`facewire lab rtl`."""

from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, print_json, print_stderr, print_table

app = typer.Typer()


@app.command()
def rtl(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the Verilog, the memory images and Yosys's logs.")],
    detector: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Networks from `lab evolve`; by default the shipped ones.")
    ] = None,
    video: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Take the estimator's blocks from here; may be repeated.")
    ] = None,
    words: Annotated[
        int, typer.Option(min=64, max=65536, metavar="N", help="Depth of the link memory, at 8 links a word.")
    ] = 1024,
    simulate: Annotated[bool, typer.Option(help="Count cycles, and check the answers against the software.")] = True,
    synthesise: Annotated[bool, typer.Option(help="Count cells on a Lattice ECP5.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Write the network engine and the motion estimator as Verilog, and report their cycles and cells."""
    from facewire_common.errors import ConfigError
    from facewire_common.vision.evolved.cascade import load_shipped_networks
    from facewire_common.vision.evolved.tables import read_networks
    from facewire_lab.rtl import export

    networks = load_shipped_networks() if detector is None else read_networks(detector)
    if not networks:
        raise ConfigError(f"{detector} holds no networks; `facewire lab evolve` writes them")
    capacity, blocks = export.fit_capacity(networks, words), export.select_blocks(video or [])
    out.mkdir(parents=True, exist_ok=True)
    print_stderr(f"Writing to {out}. Yosys compiles itself the first time, which can take minutes.")
    export.write_design(out, networks, capacity)
    reports = [export.time_engine(networks, capacity), export.time_estimator(blocks)] if simulate else []
    for report in reports + [export.synthesise(out)] * synthesise:
        rows = list(report)
        if as_json:
            for row in rows:
                print_json(row)
        else:
            print_table(list(rows[0]), (list(row.values()) for row in rows))
            print()
