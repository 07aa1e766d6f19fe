"""Drives a RAK3172 LoRaWAN modem, with RUI3 firmware, through its AT commands."""

import re
import selectors
from collections.abc import Callable

import serial

from facewire_common.clock import monotonic_s
from facewire_common.errors import LinkError
from facewire_common.protocol.datagram import lorawan
from facewire_common.transport.wakeup import WakeupSocket

_BAUD_RATE = 115_200
_COMMAND_TIMEOUT_S = 5
_EVENT_TIMEOUT_S = 20
_BUSY_RETRY_S = 1.0
_MAX_LINE_BYTES = 1024
_REGIONS = {4: lorawan.EU868, 5: lorawan.US915, 6: lorawan.AU915} | dict.fromkeys(range(8, 12), lorawan.AS923)
"""By the value of AT+BAND."""
_DOWNLINK = re.compile(r"\+EVT:RX_\w:-?\d+:-?\d+:UNICAST:(\d+):((?:[0-9a-fA-F]{2})+)")
_RESTRICTED = re.compile(r"Restricted_Wait_(\d+)_ms")


def _find_duty_cycle_wait_s(lines: list[str]) -> float | None:
    return next((int(match[1]) / 1000 for match in map(_RESTRICTED.fullmatch, lines) if match), None)


class Rak3172:
    """For one thread. Methods raise LinkError."""

    def __init__(self, device: str) -> None:
        self._device, self._buffer = device, b""
        self._lines: list[str] = []
        self._downlinks: list[bytes] = []
        try:
            self._port = serial.Serial(device, _BAUD_RATE, timeout=0, write_timeout=_COMMAND_TIMEOUT_S, exclusive=True)
        except serial.SerialException as error:
            raise LinkError(
                f"cannot open the modem {device} ({error.strerror or error}); check its path, that this user is in "
                "the group dialout, and that no running sensor has it"
            ) from None

    def _read_lines(self, timeout_s: float, wakeup: WakeupSocket | None = None) -> None:
        with selectors.PollSelector() as selector:
            selector.register(self._port, selectors.EVENT_READ)
            if wakeup is not None:
                selector.register(wakeup, selectors.EVENT_READ)
            selector.select(timeout_s)
        try:
            *lines, rest = (self._buffer + self._port.read(4096)).split(b"\n")
        except serial.SerialException:
            raise LinkError(f"the modem {self._device} has been disconnected") from None
        self._buffer = rest[-_MAX_LINE_BYTES:]
        for line in (each.decode("ascii", "replace").strip() for each in lines):
            if (match := _DOWNLINK.fullmatch(line)) and int(match[1]) == lorawan.DATAGRAM_PORT:
                self._downlinks.append(bytes.fromhex(match[2]))
            elif line:
                self._lines.append(line)

    def _wait_for_line(self, is_last: Callable[[str], bool], timeout_s: float) -> list[str]:
        """The lines up to the first that satisfies `is_last`."""
        deadline_s = monotonic_s() + timeout_s
        while (index := next((index for index, line in enumerate(self._lines) if is_last(line)), None)) is None:
            if (remaining_s := deadline_s - monotonic_s()) <= 0:
                raise LinkError(f"{self._device} does not answer as a RAK3172 with RUI3 at {_BAUD_RATE} baud does")
            self._read_lines(remaining_s)
        lines, self._lines = self._lines[: index + 1], self._lines[index + 1 :]
        return lines

    def _run_command(self, command: str) -> list[str]:
        """The last line is OK or an error code."""
        self._read_lines(0)
        self._lines = []
        try:
            self._port.write(f"{command}\r\n".encode())
        except serial.SerialException:
            raise LinkError(f"the modem {self._device} has been disconnected") from None
        return self._wait_for_line(lambda line: line == "OK" or line.startswith("AT_"), _COMMAND_TIMEOUT_S)

    def _query(self, name: str) -> int:
        lines = self._run_command(f"AT+{name}=?")
        for line in lines:
            if match := re.fullmatch(rf"(?:AT\+{name}=)?(\d+)", line):
                return int(match[1])
        raise LinkError(f"the modem answers AT+{name}=? with {lines[-1]}")

    def read_region(self) -> lorawan.Region:
        if self._query("NWM") != 1:
            raise LinkError("the modem is not in LoRaWAN mode; send it AT+NWM=1")
        if (region := _REGIONS.get(band := self._query("BAND"))) is None:
            raise LinkError(f"the modem has AT+BAND={band}; Facewire knows EU868, US915, AU915 and AS923")
        return region

    def read_data_rate_index(self) -> int:
        return self._query("DR")

    def join(self) -> None:
        """Make one attempt, unless it has joined. A confirmed uplink would cost a downlink, so those are turned off."""
        self._run_command("AT+CFM=0")
        if self._query("NJS") == 1:
            return
        # Start, not at power-up, retry interval, retry count. The firmware counts the attempts after the first.
        lines = self._run_command("AT+JOIN=1:0:10:0")
        if (wait_s := _find_duty_cycle_wait_s(lines)) is not None:
            raise LinkError(f"the duty cycle lets the modem try to join again in {wait_s:.0f} s")
        result = lines[-1]
        if result == "OK":
            result = self._wait_for_line(lambda line: line.startswith("+EVT:JOIN"), 3 * _EVENT_TIMEOUT_S)[-1]
        if result != "+EVT:JOINED":
            raise LinkError(f"the modem cannot join the network ({result}); check its keys, antenna and coverage")

    def send(self, frame: lorawan.Frame) -> float | None:
        """Return None once it is transmitted, or else the seconds to wait before trying again."""
        lines = self._run_command(f"AT+SEND={frame.port}:{frame.payload.hex()}")
        if lines[-1] == "OK":
            self._wait_for_line(lambda line: line.startswith(("+EVT:TX_DONE", "+EVT:SEND_CONF")), _EVENT_TIMEOUT_S)
            return None
        # After AT_PARAM_ERROR the modem has sent the MAC commands that left too little room, so a retry fits.
        if lines[-1] not in ("AT_BUSY_ERROR", "AT_PARAM_ERROR"):
            raise LinkError(f"the modem refuses to send ({lines[-1]})")
        return _find_duty_cycle_wait_s(lines) or _BUSY_RETRY_S

    def receive(self, timeout_s: float, wakeup: WakeupSocket) -> list[bytes]:
        self._read_lines(0 if self._downlinks else timeout_s, wakeup)
        wakeup.drain()
        downlinks, self._downlinks, self._lines = self._downlinks, [], []
        return downlinks

    def close(self) -> None:
        self._port.close()
