"""The modem's driver against scripted replies, in the format of RUI3's firmware."""

import os
import threading
import tty
from contextlib import closing, contextmanager

import pytest

from facewire_common.errors import LinkError
from facewire_common.transport.rak3172 import Rak3172


@contextmanager
def open_modem(replies):
    """`replies` has the reply's lines for each command. Other commands get an error."""
    master, slave = os.openpty()
    tty.setraw(slave)

    def serve():
        with os.fdopen(master, "r+b", buffering=0) as port:
            while command := port.readline().decode().strip():
                port.write("".join(f"{line}\r\n" for line in replies.get(command, ["AT_PARAM_ERROR"])).encode())

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        with closing(Rak3172(os.ttyname(slave))) as modem:
            yield modem
    finally:
        os.write(slave, b"\n")
        thread.join()
        os.close(slave)


@pytest.mark.parametrize(("band", "expected"), [(4, "EU868"), (5, "US915"), (6, "AU915"), (8, "AS923"), (11, "AS923")])
def test_the_band_number_selects_the_region(band, expected):
    with open_modem({"AT+NWM=?": ["AT+NWM=1", "OK"], "AT+BAND=?": [f"AT+BAND={band}", "OK"]}) as modem:
        assert modem.read_region().name == expected


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (["OK", "+EVT:JOIN_FAILED_RX_TIMEOUT"], "RX_TIMEOUT.*check its keys"),
        (["Restricted_Wait_148000_ms", "AT_BUSY_ERROR"], "duty cycle.*148 s"),
    ],
)
def test_a_join_has_no_retries_and_its_failure_names_the_cause(reply, message):
    replies = {"AT+CFM=0": ["OK"], "AT+NJS=?": ["AT+NJS=0", "OK"], "AT+JOIN=1:0:10:0": reply}
    with open_modem(replies) as modem, pytest.raises(LinkError, match=message):
        modem.join()
