"""A RAK3172 on a pseudo-terminal, and its network server on a real broker. Together they enforce EU868 and class A."""

import json
import os
import queue
import select
import threading
import time
import tty
from base64 import b64decode, b64encode

from chirpstack_api import integration
from google.protobuf import json_format
from paho.mqtt.client import CallbackAPIVersion, Client

DEVICE_EUI = "70b3d57ed0000001"
APPLICATION_ID = "6c3f1d0e-8a52-4f0b-9d3e-1b2a4c5d6e7f"
MAX_PAYLOAD_BYTES = 51
# Of a frame of up to 51 bytes at SF12, from the published calculator, so independent of the code under test.
AIRTIME_S = 2.793472


class ChirpStackFormat:
    scheme, path = "chirpstack+mqtt://", f"/{APPLICATION_ID}"
    uplink_topic = f"application/{APPLICATION_ID}/device/{DEVICE_EUI}/event/up"
    downlink_topic = f"application/{APPLICATION_ID}/device/{DEVICE_EUI}/command/down"

    def format_uplink(self, port, payload, counter):
        event = integration.UplinkEvent(f_port=port, data=payload, f_cnt=counter, dr=0)
        event.device_info.dev_eui = DEVICE_EUI
        event.tx_info.modulation.lora.spreading_factor = 12
        event.rx_info.add(rssi=-110, snr=-12.5)
        return json_format.MessageToJson(event, always_print_fields_with_no_presence=bool(counter % 2))

    def parse_downlink(self, text):
        command = json_format.Parse(text, integration.DownlinkCommand())
        assert command.dev_eui == DEVICE_EUI and not command.confirmed
        return command.f_port, command.data


class ThingsStackFormat:
    scheme, path = "tts+mqtt://gates@ttn:NNSXS.KEY@", ""
    uplink_topic, downlink_topic = "v3/gates@ttn/devices/gate/up", "v3/gates@ttn/devices/gate/down/push"

    def format_uplink(self, port, payload, counter):
        message = {"f_port": port, "frm_payload": b64encode(payload).decode(), "f_cnt": counter}
        return json.dumps({"end_device_ids": {"device_id": "gate"}, "uplink_message": message})

    def parse_downlink(self, text):
        [downlink] = json.loads(text)["downlinks"]
        return downlink["f_port"], b64decode(downlink["frm_payload"])


class FakeRadio:
    """At SF12, with the 1% duty cycle running `speed` times faster than real time."""

    def __init__(self, broker, server_format, speed=2000):
        self._format, self._pause_s = server_format, AIRTIME_S * 100 / speed
        self.url = f"{server_format.scheme}127.0.0.1:{broker.port}{server_format.path}"
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.device = os.ttyname(self._slave)
        self.uplinks, self.violations, self.downlink_count, self.restricted_count = [], [], 0, 0
        self._is_joined, self._is_running, self._free_at_s = False, True, 0.0
        self._downlinks, subscribed = queue.Queue(), threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: self._downlinks.put(message.payload)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", broker.port)
        client.subscribe(server_format.downlink_topic)
        client.loop_start()
        assert subscribed.wait(10)
        client.publish(server_format.uplink_topic, b"\xff not JSON")
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _write(self, *lines):
        os.write(self._master, "".join(f"{line}\r\n" for line in lines).encode())

    def _serve(self):
        buffer = b""
        while self._is_running:
            if select.select([self._master], [], [], 0.1)[0]:
                *commands, buffer = (buffer + os.read(self._master, 4096)).split(b"\r\n")
                for command in commands:
                    self._run_command(*command.decode().removeprefix("AT+").split("="))

    def _run_command(self, name, value):
        values = {"NWM": 1, "BAND": 4, "DR": 0, "NJS": int(self._is_joined)}
        if value == "?" and name in values:
            self._write(f"AT+{name}={values[name]}", "OK")
        elif (name, value) == ("CFM", "0"):
            self._write("OK")
        elif (name, value) == ("JOIN", "1:0:10:0"):
            self._is_joined = True
            self._write("OK", "+EVT:JOINED")
        elif name == "SEND" and self._is_joined:
            port, payload = value.split(":")
            self._send(int(port), bytes.fromhex(payload))
        else:
            self.violations.append(name)
            self._write("AT_ERROR")

    def _send(self, port, payload):
        if not (1 <= len(payload) <= MAX_PAYLOAD_BYTES and 1 <= port <= 223):
            self.violations.append(f"{len(payload)} bytes on port {port}")
            return self._write("AT_PARAM_ERROR")
        if (wait_s := self._free_at_s - time.monotonic()) > 0:
            self.restricted_count += 1
            return self._write(f"Restricted_Wait_{int(wait_s * 1000) + 1}_ms", "AT_BUSY_ERROR")
        self._free_at_s = time.monotonic() + self._pause_s
        self.uplinks.append((port, payload))
        # Only a downlink that was queued before the uplink is sent, as when the application is slow.
        downlink = None if self._downlinks.empty() else self._format.parse_downlink(self._downlinks.get())
        self._client.publish(
            self._format.uplink_topic, self._format.format_uplink(port, payload, len(self.uplinks) - 1)
        )
        self._write("OK", "+EVT:TX_DONE")
        if downlink is not None and len(downlink[1]) > MAX_PAYLOAD_BYTES:
            self.violations.append(f"a downlink of {len(downlink[1])} bytes")
        elif downlink is not None:
            self.downlink_count += 1
            self._write(f"+EVT:RX_1:-110:-12:UNICAST:{downlink[0]}:{downlink[1].hex()}")
        return None

    def close(self):
        self._is_running = False
        self._thread.join()
        self._client.disconnect()
        self._client.loop_stop()
        os.close(self._master)
        os.close(self._slave)
