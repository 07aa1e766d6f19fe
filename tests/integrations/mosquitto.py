import getpass
import json
import queue
import shutil
import socket
import subprocess
from contextlib import closing
from uuid import uuid4

from paho.mqtt.client import CallbackAPIVersion, Client

from facewire_lab.testing.harness import find_free_ports
from tests.support.waiting import wait_until


class Mosquitto:
    """A real broker on loopback, which keeps its retained messages and sessions across restarts."""

    def __init__(self, directory, extra=""):
        directory.mkdir(exist_ok=True)
        [self.port], self._config, self.database = (
            find_free_ports(1),
            directory / "mosquitto.conf",
            directory / "mosquitto.db",
        )
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config.write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {directory}/\nlog_dest none\n"
            f"listener {self.port} 127.0.0.1\n{extra or 'allow_anonymous true'}\n"
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen([shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", self._config])
        wait_until(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        self.process.terminate()
        self.process.wait()

    def retained(self):
        """What a newcomer is told."""
        with closing(Subscriber(self)) as subscriber:
            return {message.topic: message.payload.decode() for message in subscriber.so_far() if message.retain}


class Subscriber:
    """With a name, the broker queues messages for it while it is away."""

    def __init__(self, broker, name=""):
        self._messages, subscribed = queue.Queue(), queue.Queue()
        self._client = client = Client(CallbackAPIVersion.VERSION2, name, clean_session=not name)
        client.on_message = lambda _client, _data, message: self._messages.put(message)
        client.on_subscribe = lambda *_: subscribed.put(True)
        client.connect("127.0.0.1", broker.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        subscribed.get(timeout=30)

    def next(self, ending):
        while not (message := self._messages.get(timeout=30)).topic.endswith(ending):
            pass
        return message.topic, json.loads(message.payload)

    def so_far(self):
        self._client.publish(marker := f"marker/{uuid4()}", qos=1)
        return list(iter(lambda: None if (m := self._messages.get(timeout=30)).topic == marker else m, None))

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
