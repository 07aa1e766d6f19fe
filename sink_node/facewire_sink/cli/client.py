"""The commands' connection to the sink: the Python client's `Connection`, plus error hints and progress bars."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import httpx

from facewire.connection import Connection
from facewire.errors import FacewireError, NotFoundError, build_error
from facewire_common.cli.output import open_progress_bar
from facewire_common.runtime.files import open_private_file

# What to do about an error, by its code. The API's own messages suit any client, so they name no command.
_HINTS = {
    "unauthenticated": "set FACEWIRE_TOKEN to a token from `facewire token add`",
    "forbidden": "set FACEWIRE_TOKEN to a token from `facewire token add NAME --admin`",
    "person_not_found": "`facewire people list` shows who is enrolled",
    "node_not_found": "`facewire node list` shows the nodes",
    "person_exists": "if they are one person, use `facewire people merge`",
    "identity_mismatch": "if they really are one person, give --force",
    "codec_required": "run `facewire codec fit` first",
    "budget_exceeded": "see `facewire codec fit --components` and `facewire node set --budget`",
    "retained_topics": "give --force to leave them there",
}


class RefusedError(FacewireError):
    """The sink answered with an error."""

    def __init__(self, response: httpx.Response) -> None:
        error = build_error(response)
        self.status, self.response_code = response.status_code, error.code
        super().__init__(f"{error}; {_HINTS[error.code]}" if error.code in _HINTS else str(error))


class Client(Connection):
    def _build_error(self, response: httpx.Response) -> FacewireError:
        return RefusedError(response)

    def get_id(self, path: str, name: str) -> int:
        for item in self.items(path, name=name):
            return int(item["id"])
        command = {"/people": "people", "/nodes": "node"}[path]
        raise NotFoundError(f"nothing called {name!r} is in `facewire {command} list`")

    def download(self, path: str, target: Path, stage: str) -> None:
        with open_private_file(target) as file, open_progress_bar() as progress, self.stream("POST", path) as response:
            for chunk in response.iter_bytes():
                file.write(chunk)
                progress(stage, response.num_bytes_downloaded, int(response.headers["Content-Length"]))

    def call_with_progress(self, method: str, path: str, **body: Any) -> Any:
        """Like `call`, with a progress bar if the sink fits a codec meanwhile."""
        pool = ThreadPoolExecutor(1)
        task = pool.submit(self.call, method, path, **body)
        try:
            with open_progress_bar() as progress:
                while not wait([task], 0.5).done:
                    if work := self.call("GET", "/codec")["work"]:
                        progress(work["stage"], work["done"], work["total"])
        except KeyboardInterrupt:
            os.write(2, b"facewire: the sink carries on with this by itself\n")
            os._exit(130)  # An ordinary exit would wait for the thread, and so for the sink.
        return task.result()
