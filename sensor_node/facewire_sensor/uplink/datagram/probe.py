"""The link checks of `facewire doctor`. They raise LinkError."""

from contextlib import closing

from facewire_common.address import Address
from facewire_common.clock import monotonic_s
from facewire_common.errors import LinkError
from facewire_common.protocol.datagram.messages import MIN_FRAME_BYTES, Report, Waiting, describe_waiting
from facewire_common.protocol.datagram.wire import pack_report, unpack_reply
from facewire_common.transport.rak3172 import Rak3172
from facewire_common.transport.udp import UdpLink
from facewire_common.transport.wakeup import WakeupSocket
from facewire_sensor.config import SensorConfig
from facewire_sensor.storage.state import generate_random_id
from facewire_sensor.uplink.datagram.manager import create_cipher, describe_silence

_RETRY_S = 2


def _measure_round_trip_s(config: SensorConfig, address: Address, timeout_s: float) -> float:
    cipher, run_id, started_s = create_cipher(config), generate_random_id(), monotonic_s()
    requests: list[tuple[bytes, Report, float]] = []
    with closing(UdpLink([address])) as link, closing(WakeupSocket()) as wakeup:
        while monotonic_s() - started_s < timeout_s:
            report = Report(run_id, len(requests), wants_reply=True)
            requests.append((pack_report(cipher, report), report, monotonic_s()))
            link.send(requests[-1][0], wants_reply=True)
            for datagram in link.receive(_RETRY_S, wakeup):
                for request, report, sent_at_s in requests:
                    if unpack_reply(cipher, datagram, request, report) is not None:
                        return monotonic_s() - sent_at_s
            link.report_timeout()
    raise LinkError(describe_silence(config.model_copy(update={"sink": f"udp://{address}"})))


def check_udp(config: SensorConfig, timeout_s: float) -> str:
    return "; ".join(
        f"the sink at udp://{address} accepts this node's key and answers in "
        f"{_measure_round_trip_s(config, address, timeout_s) * 1000:.0f} ms"
        for address in config.sink_route.addresses
    )


def check_lorawan(config: SensorConfig) -> str:
    """It sends no datagram, which would cost airtime and a downlink."""
    with closing(Rak3172(config.sink_route.device)) as modem:
        region = modem.read_region()
        modem.join()
        data_rate = region.get_data_rate(modem.read_data_rate_index())
    summary = f"the modem has joined in {region.name}, at SF{data_rate.spreading_factor}"
    if data_rate.max_payload_bytes < MIN_FRAME_BYTES:
        raise LinkError(f"{summary}. {describe_waiting(Waiting.DATA_RATE)}")
    airtime_s = min(config.lorawan.airtime_s_per_day, 86_400 * (config.lorawan.duty_cycle or region.duty_cycle))
    frame_count = int(airtime_s / data_rate.get_airtime_s(MIN_FRAME_BYTES))
    return f"{summary}, where {airtime_s:g} s of airtime carry {frame_count:,} frames of one face a day"
