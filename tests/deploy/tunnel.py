"""WireGuard from a machine to this one, set up as for a node behind carrier NAT: only the node knows where to call."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.deploy.machines import run
from tests.support.waiting import wait_until


def _start_interface(stack, enter, interface, address):
    """Returns its public key. It runs in user space, since not every kernel has WireGuard."""
    command = *enter, "wireguard-go", "--foreground", interface
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    wait_until(Path(f"/run/wireguard/{interface}.sock").exists)
    run("wg", "set", interface, "private-key", "/dev/stdin", input=run("wg", "genkey"))
    run(*enter, "ip", "address", "add", f"{address}/24", "dev", interface)
    run(*enter, "ip", "link", "set", interface, "up")
    return run("wg", "show", interface, "public-key")


@contextmanager
def open_tunnel(network, machine):
    """Yields the machine's address inside the tunnel."""
    hub, node = f"{network.name}-hub", f"{network.name}-node"
    hub_address, node_address = (f"{network.subnet.replace('198.18.', '198.19.')}.{host}" for host in (1, 2))
    with ExitStack() as stack:
        hub_key = _start_interface(stack, [], hub, hub_address)
        node_key = _start_interface(stack, ["nsenter", f"--target={machine.leader}", "--net"], node, node_address)
        run("wg", "set", hub, "peer", node_key, "allowed-ips", node_address)
        peer_options = (
            "endpoint",
            f"{network.address}:{run('wg', 'show', hub, 'listen-port')}",
            "persistent-keepalive",
            "25",
        )
        run("wg", "set", node, "peer", hub_key, "allowed-ips", hub_address, *peer_options)
        wait_until(lambda: run("wg", "show", hub, "latest-handshakes").split()[1] != "0")
        yield node_address
