"""`--share`: this machine's addresses on the local network, and a QR code for one."""

import socket
import sys
from ipaddress import ip_address

import psutil
import segno

from lapcast.common.errors import LapcastError

ALL_INTERFACES = "0.0.0.0"
VIRTUAL_INTERFACE_PREFIXES = (
    "docker",
    "br-",
    "veth",
    "virbr",
    "vmnet",
    "vboxnet",
    "utun",
    "tun",
    "wg",
)


def list_local_addresses() -> list[str]:
    """List this machine's IPv4 addresses, with physical interfaces and private ranges first."""
    active_interfaces = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    candidates = [
        (
            name.lower().startswith(VIRTUAL_INTERFACE_PREFIXES),
            not ip_address(interface_address.address).is_private,
            interface_address.address,
        )
        for name, addresses in psutil.net_if_addrs().items()
        for interface_address in addresses
        if name in active_interfaces
        and interface_address.family == socket.AF_INET
        and not interface_address.address.startswith(("127.", "169.254."))
    ]
    if not candidates:
        raise LapcastError("--share needs a network address, and this machine has none.")
    return [address for *_, address in sorted(candidates)]


def print_share_urls(urls: list[str]) -> None:
    """Print `urls`, and a QR code for the first."""
    print(f"\nOn a phone or tablet on the same network, scan this or open {' or '.join(urls)}")
    print("Anyone who has that address can use this Lapcast until you stop it.")
    # The compact form needs Unicode block characters; the other uses spaces and ANSI colours.
    is_unicode = sys.stdout.encoding.lower().startswith("utf")
    segno.make(urls[0]).terminal(compact=is_unicode, border=2)
    sys.stdout.flush()
