# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The same commands, on the same HCAs, get the same answers from the stock driver and ours."""

import re
from ipaddress import IPv6Address

import pytest

from lab import host
from lab.build import modules
from lab.load import traffic
from lab.load.transcript import Transcript
from lab.net import wire
from lab.net.cards import Hardware
from lab.net.driver import SYSFS, Driver

pytestmark = [pytest.mark.kernel("6.12"), pytest.mark.driver("ours"), pytest.mark.admin_tools]

NET = "/sys/class/net"
IB0 = f"{NET}/ib0"
DRIVERS_FILES = "mode pkey umcast parent create_child delete_child".split()
CORES_FILES = ("type addr_len address broadcast flags mtu tx_queue_len dev_id dev_port operstate "
               "carrier speed duplex addr_assign_type name_assign_type").split()
OURS_TOO = "tx-(checksum-ipv6|tcp6-segmentation|udp-segmentation)"
CONNECTED_TOO = "(tx-checksumming|tx-checksum-ipv4|tcp-segmentation-offload|tx-tcp-segmentation)"
AFTER_SPEED = r"Mb/s(.*\n)+\tTransceiver: .*\n"
NO_SPEED = r"Speed: Unknown!(.*\n)+\tMDI-X: Unknown\n"
UNSUPPORTED = "(?s).*unsupported parameter.*"
CANNOT_MODERATE = "(?s).*This HCA cannot moderate interrupts.*"
QUEUES = r"qdisc (mq|fq_codel)|queues \d+|\n[rt]x-[1-9]"

# By its name in Documentation/differences.md, as patterns: the steps, what only the stock driver
# says, and what only ours says. The rest of the two answers must be equal.
DIFFERENCES = {
    "Parameters": [("module: cd", "", "ipoib_enhanced 444\n"),
                   ("module: cd", "", "max_peers 444\n")],
    "sysfs": [("(new|sysfs_child): cd", "", "link_state 444\n")],
    "debugfs": [("debugfs: cd", "", "sm0_(connections|journal) 444\n|\nsm0_status 444")],
    "Version": [(".*: ethtool -i", r"(?m)^version: [5-9]\.\d+\..*",
                 f"(?m)^version: {re.escape(modules.version())}$"),
                ("module: modinfo -F version", "", re.escape(modules.version()))],
    "White space": [(r"mode: write mode '( datagram\\r\\n|datagram)'", "EINVAL", "ok"),
                    (r"umcast: after ' 1", "0", "1")],
    "Text after a number": [(r"sysfs_child: write create_child '0x800(4 x|5,)", "ok", "EINVAL")],
    "`delete_child`": [("sysfs_child: write delete_child '010", "ENODEV", "ok")],
    "A sysfs child's namespace": [("namespace: made in", "initial", "parent's")],
    "Least MTU": [(".*ip -d link show", "minmtu 0", "minmtu 68"),
                  ("connected_mtu: write mtu '67'", "ok", "EINVAL"),
                  ("connected_mtu: after 67", "67", "2000")],
    "A new child's MTU": [("netlink_child: ip -d link show c2", "mtu 4092", "mtu 1500")],
    "Queues": [(".*(ip .*show|ls .*queues)", f"{QUEUES}|$", QUEUES)],
    "Changing a P_Key": [(".* type ipoib pkey 0x8005", "exit 0", "EOPNOTSUPP")],
    "Refusals": [("netlink_child: .* pkey 0 #2", "RTNETLINK answers: .*", "Error: The P_Key .*"),
                 ("ethtool: .* rx-usecs 65536", "", "netlink error: Frames .*\n")],
    "Speed": [("new: ethtool ib0", f"Speed: 40000{AFTER_SPEED}", NO_SPEED)],
    "Message level": [(".*: ethtool ib0", "", " +Current message level: .*\n +drv\n")],
    "Rings": [("ethtool: ethtool -g", ".*not supported\nexit 1", "(?s)Ring parameters.*")],
    "Send moderation": [("ethtool: ethtool -c ib0$", "tx-(usecs|frames): n/a",
                         "tx-(usecs: 64|frames: 4)"),
                        ("ethtool: .* tx-usecs 8", UNSUPPORTED, "")],
    "Adaptive moderation": [("ethtool: ethtool -c ib0$", "Adaptive RX: n/a", "Adaptive RX: off"),
                            ("ethtool: .* adaptive-rx on", UNSUPPORTED, "")],
    "Segmentation": [("mode: ethtool -k", rf"{OURS_TOO}: off \[fixed\]", f"{OURS_TOO}: on"),
                     ("mode: ethtool -k ib0$", rf"{CONNECTED_TOO}: off( \[requested on\])?",
                      f"{CONNECTED_TOO}: on")],
    "Private flags": [(".*: ethtool -i", "priv-flags: no", "priv-flags: yes")],
    "Channels": [("ethtool: ethtool -l", ".*not supported\nexit 1", "(?s)Channel parameters.*")],
    "Timestamps": [("ethtool: ethtool -T", "", "\tsoftware-transmit\n")],
    "Counters": [("ethtool: ethtool -S", "", r"(?<= multicast)(\n +\w+)+")],
    "Empty frames": [("packet_socket: raw, no payload", r"\('HOST', 24, .*\)", "")],
}


def on_mthca(speed, *checksums):
    offloads = ["tx-checksumming", *(f"tx-checksum-{kind}" for kind in checksums),
                "tcp-segmentation-offload", *(f"tx-{kind}-segmentation" for kind in
                                              ("tcp", "tcp6", "udp"))]
    return {
        "Speed": [("new: ethtool ib0", f"Speed: {speed}{AFTER_SPEED}", NO_SPEED)],
        "A new child's MTU": [("netlink_child: ip -d link show c2", "mtu 2044", "mtu 1500")],
        "Send moderation": [("ethtool: ethtool -c ib0$", "tx-(usecs|frames): n/a",
                             "tx-(usecs|frames): 0"),
                            ("ethtool: .* tx-usecs 8", UNSUPPORTED, CANNOT_MODERATE)],
        "Adaptive moderation": [("ethtool: .* adaptive-rx on", UNSUPPORTED, CANNOT_MODERATE)],
        "Segmentation": [("mode: ethtool -k", r"(?<=mangleid-segmentation: off) \[fixed\]", ""),
                         *(("mode: ethtool -k", f"{name}: off.*", f"{name}: on")
                           for name in offloads)],
    }


ON_ACCELERATED_PATH = {
    "The link address": [(".*", r"\b00(?=[:-]QPN)", r"\b80(?=[:-]QPN)")],
    "`ethtool -i`": [("ethtool: ethtool -i", r"mlx5_core\[ib_ipoib\]| \(\)|-test: yes",
                      "ib_ipoib| accelerated|-test: no")],
    "`ethtool`": [("ethtool: ethtool ib0", "negotiation: off|PHYAD: 0",
                   "negotiation: on|PHYAD: 255")],
    "`ethtool -S`": [("ethtool: ethtool -S", r"(?s)\A.*? tx_bytes", r"(?s)\A.*? accel_tx_bytes")],
}
# What else differs on other cards than the ConnectX-3. These rows apply before DIFFERENCES.
ON_CARD = {"tavor": on_mthca(10000, "ip-generic"), "arbel": on_mthca(20000, "ipv4", "ipv6"),
           "connectx5": ON_ACCELERATED_PATH}


def module(t, a, b):
    t.run(*(f"modinfo -F {field} ib_ipoib" for field in ("name", "license", "alias", "version")))
    t.note("depends", sorted(a.run("modinfo -F depends ib_ipoib").out.strip().split(",")))
    t.run(f"cd {SYSFS}/parameters; stat -c '%n %a' *")
    t.read(f"{SYSFS}/parameters", "send_queue_size", "recv_queue_size", "max_nonsrq_conn_qp")
    t.read(SYSFS, "refcnt")


def new(t, a, b):
    t.run(f"cd {IB0}; stat -c '%n %a' *", f"readlink {IB0}/device", f"ls {IB0}/queues",
          "ip -d link show ib0", "ethtool ib0", f"udevadm test-builtin net_id {IB0} 2>/dev/null")
    t.read(IB0, *CORES_FILES, *DRIVERS_FILES)


def address(t, a, b):
    def change(what, octets):
        result = a.run(f"ip link set ib0 address {octets.hex(':')}", check=False)
        t.note(what, f"{result.out}{a.ib0.sysfs('address')}")

    own = a.ib0.address
    other = own[:12] + bytes(range(1, 9))
    change("another GUID", other)
    change("GUID 0", own[:12] + bytes(8))
    change("another prefix", own[:11] + b"\1" + own[12:])
    change("another QPN", own[:1] + b"\x12\x34\x56" + own[4:])
    change("six bytes", own[:6])
    change("its own", own)
    for node in a, b:
        node.ib0.up()
    for node in a, b:
        node.ib0.wait_until_ready()
    change("while up", other)


def running(t, a, b):
    t.read(IB0, *CORES_FILES)
    t.run("ip address show ib0", "ip maddress show ib0", "ifconfig ib0 | grep -v '[RT]X'",
          "ip link del ib0")
    t.errno("ip link set ib0 vf 0 state enable", "ip link add link ib0 name m0 type macvlan",
            "ip link set ib0 type ipoib pkey 0x8005")
    t.read(IB0, "pkey")


def mode(t, a, b):
    for text in "connected\n", "datagram\n", "x\n", "\n", "Connected\n", "connectedx\n":
        t.write(IB0, "mode", text)
        t.read(IB0, "mode", "mtu")
    for text in "datagram", " datagram\r\n":
        t.write(IB0, "mode", text)
    for word in "connected", "datagram":
        t.run(f"ip link set ib0 type ipoib mode {word}", "ethtool -k ib0")
        t.read(IB0, "mode", "mtu")


def umcast(t, a, b):
    for text in "1\n", "0\n", "2", "x\n", "0x10\n", "\n", "-1\n", "1x\n", " 1\n", "0\n":
        t.write(IB0, "umcast", text)
        t.note(f"after {text!r}", a.ib0.sysfs("umcast"))
    for value in 1, 0:
        t.run(f"ip link set ib0 type ipoib umcast {value}")
        t.read(IB0, "umcast")


def try_mtus(t, a, word, *values):
    a.ib0.set_mode(word)
    for value in values:
        a.write(f"{IB0}/mtu", "2000")
        t.write(IB0, "mtu", f"{value}")
        t.note(f"after {value}, {word}", a.ib0.mtu)


def connected_mtu(t, a, b):
    try_mtus(t, a, "connected", 65521, 65520, 4000, 68, 67)


def datagram_mtu(t, a, b):
    try_mtus(t, a, "datagram", 71, 72, 1500, 4092, 4093, 65520, 2044)


def children(node, parent):
    return [name for name in node.listdir(NET) if name.startswith(f"{parent}.")]


def sysfs_child(t, a, b):
    """On the SM's interface, because the stock driver's children appear beside that one."""
    t.node, parent = a.guest, f"{NET}/sm0"
    for text in ("0x8001\n", "0x8001\n", "0xffff\n", "0\n", "0x8000\n", "0x10000\n", "-1\n", "x\n",
                 "\n", "0X80AB", " 32771\r\n", "0x0002\n", "0x0002\n", "0x8002\n", "010\n"):
        t.write(parent, "create_child", text)
    t.note("children", children(a.guest, "sm0"))
    t.run(f"cd {parent}.8001 && stat -c '%n %a' *", "ip -d link show sm0.8001",
          "ethtool -i sm0.8001", "ip link del sm0.80ab")
    t.read(f"{parent}.0002", *CORES_FILES, *DRIVERS_FILES)
    for text in "0x8001\n", "0x8009\n", "0xffff\n", "0\n", "0x10000\n", "-1\n", "x\n", "010\n":
        t.write(parent, "delete_child", text)
    for text in "0x8004 x\n", "0x8005,0x8006\n":
        t.write(parent, "create_child", text)


def namespace(t, a, b):
    b.write(f"{IB0}/create_child", "0x8001\n")
    homes = {"initial": b.guest, "parent's": b}
    t.note("made in", " ".join(name for name, home in homes.items() if children(home, "ib0")))


def netlink_child(t, a, b):
    add = "ip link add link ib0 name"
    for name, words in (("c0", "type ipoib"), ("c1", "type ipoib pkey 1 mode connected umcast 1"),
                        ("c2", "mtu 1500 type ipoib pkey 0x8001")):
        t.run(f"{add} {name} {words}", f"ip -d link show {name}")
    t.read(f"{NET}/c0", *DRIVERS_FILES)
    t.errno(f"{add} c0 type ipoib", f"{add} bad type ipoib pkey 0",
            f"{add} bad type ipoib pkey 0x8000", "ip link add name bad type ipoib",
            "ip link add link lo name bad type ipoib", "ip link add link c0 name bad type ipoib")
    t.run(f"{add} bad type ipoib pkey 0")
    for state in "down", "up":
        t.run(f"ip link set ib0 {state}")
        t.read(NET, "c0/flags", "c1/flags")
    t.run("ip link del c0", "ip link del c1", "ip link del c2")
    t.note("interfaces", a.listdir(NET))
    a.ib0.wait_until_ready()


def ethtool(t, a, b):
    t.run("ethtool ib0", *(f"ethtool -{letter} ib0" for letter in "icglaTP"),
          "ethtool -S ib0 | cut -d: -f1",
          "ethtool -C ib0 rx-usecs 10 rx-frames 16", "ethtool -c ib0 | grep ^rx-",
          "ethtool -C ib0 rx-usecs 65536", "ethtool -C ib0 adaptive-rx on",
          "ethtool -C ib0 tx-usecs 8", "ethtool -C ib0 rx-usecs 0 rx-frames 0",
          "ethtool -s ib0 speed 10000", "ethtool -K ib0 rx off tso off", "ethtool -K ib0 sg off")


def ifconfig(t, a, b):
    for words in "mtu 1500", "mtu 65520", "mtu 2044", "promisc allmulti", "-promisc -allmulti":
        t.run(f"ifconfig ib0 {words}")
        t.read(IB0, "mtu", "flags")


def debugfs(t, a, b):
    a.ping(b.ip)
    for kind, gid in ("mcg", a.ib0.broadcast_mgid), ("path", b.port.gid):
        records = a.ib0.debugfs(kind).split("GID: ")[1:]
        t.note(kind, next(record for record in records if IPv6Address(record.split()[0]) == gid))
    t.run("cd /sys/kernel/debug/ipoib; stat -c '%n %a' sm0_*")


def packet_socket(t, a, b):
    """Each frame is followed by a sound one, whose arrival shows that it has had its turn."""
    peer, header = b.ib0.address, wire.frame(wire.TIPC, b"")
    for what, data, to in (("cooked", b"data", peer), ("raw", peer + header + b"data", b""),
                           ("cooked, as long as the MTU", bytes(2044), peer),
                           ("cooked, longer than the MTU", bytes(2045), peer),
                           ("raw, longer than the MTU", peer + header + bytes(2048), b""),
                           ("raw, half a header", peer[:12], b""),
                           ("raw, no payload", peer + header, b""),
                           ("raw, foreign EtherType", peer + wire.frame(0x88CC, b"data"), b"")):
        capture = traffic.Capture(b, wire.TIPC)
        sent = a.run(f"traffic frame-send type={wire.TIPC} data={data.hex()} to={to.hex()}").out
        traffic.send_frame(a, b"end", to=peer, type=wire.TIPC)
        a.guest.wait_for(lambda: any(frame.endswith(b"end") for _, frame in capture.frames()),
                         f"the frame after {what}")
        arrived = [(kind.name, len(frame), frame[:28].hex()) for kind, frame in capture.frames()]
        t.note(what, f"{sent.strip()} {arrived[:-1]}")


PARTS = [module, new, address, running, debugfs, packet_socket, mode, umcast, sysfs_child,
         namespace, netlink_child, ethtool, ifconfig, connected_mtu, datagram_mtu]
# On that path the stock driver has no connected mode, and makes no child in a node's namespace.
ACCELERATED_PARTS = [part for part in PARTS
                     if part not in (mode, namespace, netlink_child, connected_mtu)]


def rows_of(table):
    return [row for rows in table.values() for row in rows]


def answers(subnet, a, b):
    transcript = Transcript(a)
    try:
        for part in ACCELERATED_PARTS if Hardware(subnet.card).accelerated else PARTS:
            transcript.heading, transcript.node = part.__name__, a
            part(transcript, a, b)
    finally:
        subnet.driver.unload()
    return transcript.answers


def without_differences(rows, step, stock, ours, seen):
    """The two answers, less what the rows allow. Adds the rows that apply to seen."""
    for row in rows:
        steps, only_stock, only_ours = row
        if re.match(steps, step) and re.search(only_stock, stock) and re.search(only_ours, ours):
            stock, ours = re.sub(only_stock, "", stock), re.sub(only_ours, "", ours)
            seen.add(row)
    return stock, ours


def test_commands_get_the_stock_drivers_answers_but_for_the_documented_differences(subnet):
    subnet.driver = Driver(subnet.guest, "stock")
    a, b = subnet.add_nodes("a", "b", up=False)
    stock = answers(subnet, a, b)
    subnet.driver = Driver(subnet.guest, "ours")
    subnet.driver.load()
    subnet.configure(a, b, up=False)
    ours = answers(subnet, a, b)

    assert list(ours) == list(stock)
    # With one CPU both drivers have one queue.
    alone = subnet.guest.read("/sys/devices/system/cpu/possible") == "0\n"
    seen = set(DIFFERENCES["Queues"] if alone else ())
    cards_own = ON_CARD.get(subnet.card or subnet.profile, {})
    rows = rows_of(cards_own) + rows_of(DIFFERENCES)
    left = {step: without_differences(rows, step, stock[step], ours[step], seen) for step in stock}
    unexplained = [f"{step}\n--- stock\n{stock[step]}\n--- ours\n{ours[step]}"
                   for step, (theirs, own) in left.items() if theirs != own]
    if unexplained:
        pytest.fail("\n\n".join(unexplained), pytrace=False)
    gone = [row for row in rows_of(cards_own or DIFFERENCES) if row not in seen]
    assert gone == [], "these differences are no more"
    manual = (host.CHECKOUT / "Documentation/differences.md").read_text()
    assert [name for name in cards_own | DIFFERENCES if f"| {name} |" not in manual] == []
