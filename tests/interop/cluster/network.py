"""Machines, each a network namespace with a port on two bridges.

Clients and the proxy use the front bridge. Hosts reach etcd and each other over the back one. So a host that is cut
off from its cluster still gets requests, which is the case in which it could do harm.
"""

import subprocess
from dataclasses import dataclass


def ip(*commands):
    for command in commands:
        subprocess.run(["ip", *command.split()], check=True)


@dataclass
class Machine:
    front: str
    back: str
    namespace: str | None = None

    def command(self, *words):
        """The command that runs `words` on this machine."""
        return ["ip", "netns", "exec", self.namespace, *words] if self.namespace else list(words)

    def cut_off(self):
        """Moves the back port to the island, where it reaches only others that are cut off. Packets just vanish."""
        ip(f"link set {self.namespace}-back master island")

    def throttle(self, rate):
        """Limits what reaches the back port, to a rate as `tc` spells it."""
        shaping = f"tc qdisc replace dev {self.namespace}-back root tbf rate {rate} burst 16k latency 50ms"
        subprocess.run(shaping.split(), check=True)

    def unplug(self):
        ip(f"link set {self.namespace}-back nomaster", f"link set {self.namespace}-front nomaster")

    def reconnect(self):
        ip(f"link set {self.namespace}-back master back", f"link set {self.namespace}-front master front")


class Loopback:
    """For checks that cut nothing: a machine is just an address."""

    def machine(self, number):
        return Machine(front=f"127.0.0.{number}", back=f"127.0.0.{number}")


class Bridges:
    def __init__(self):
        for bridge in ("front", "back", "island"):
            ip(f"link add {bridge} up type bridge")
        ip("address add 10.0.0.254/24 dev front", "address add 10.0.1.254/24 dev back")

    def machine(self, number):
        name = f"m{number}"
        machine = Machine(front=f"10.0.0.{number}", back=f"10.0.1.{number}", namespace=name)
        ip(f"netns add {name}", f"-n {name} link set lo up")
        for side, address in (("front", machine.front), ("back", machine.back)):
            ip(
                f"link add {name}-{side} up type veth peer name {side} netns {name}",
                f"-n {name} address add {address}/24 dev {side}",
                f"-n {name} link set {side} up",
            )
        machine.reconnect()
        return machine
