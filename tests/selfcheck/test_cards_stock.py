# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The stock driver vouches for each card, and the strict IOMMU catches what it is there for."""

import pytest

from lab.guards import GuardError, broken_rules
from lab.load import traffic
from lab.net import cards
from lab.net.subnet import connect
from lab.two_guests import quiet_stock_driver

pytestmark = [pytest.mark.light, pytest.mark.iommu("strict")]


@pytest.mark.driver("stock")
@pytest.mark.parametrize("card", [
    *cards.USUAL, pytest.param("connectx5-plain", marks=pytest.mark.exhaustive)])
def test_the_stock_driver_works_on(a, b):
    assert f"Kernel driver in use: {a.hca.model.pci_driver}" in a.run("lspci -k").out
    # This is about the card, so leave out what the driver does to packets that wait for a join.
    traffic.Stream(a, b, "239.1.2.3", join=True).abandon()
    group = traffic.Stream(a, b, "239.1.2.3", join=True)
    traffic.transfer(a, b, b.ip)
    assert group.stop() == 0

    a.port.fail_send()
    a.ping(b.ip6)
    assert a.port.counters()["send_errors"] == 1

    if a.hca.model.accelerated:
        traffic.transfer(b, a, a.ip6)
        assert a.ib0.qp.type == "underlay" and b.ib0.counters()["tx_tso_packets"]
    else:
        connect(a, b)
        for node in a, b:
            node.run("ip link set ib0 mtu 65520")
        a.ping(b.ip)
        traffic.transfer(b, a, a.ip)
        assert a.port.counters()["rc_receives"] and a.hca.srqs()
    for node in a, b:
        node.ib0.down()


@pytest.mark.exhaustive
@pytest.mark.kernel("6.12")
@pytest.mark.driver("stock")
@pytest.mark.parametrize("card", [None, "connectx3", "connectx5-plain"])
def test_lso_on_a_connection_is_excused_in_the_stock_driver_alone(subnet, a, b):
    b.ib0.set_mode("connected")
    transfer = traffic.Transfer(a, b, b.ip)

    def provoke():
        a.ib0.set_mode("datagram")
        transfer.wait_for_more()
        sent = a.port.counters()["rc_sends"]
        a.ib0.set_mode("connected")
        a.guest.wait_for(lambda: subnet.fabric.violations() or a.port.counters()["rc_sends"] > sent,
                         "a send on the connection")
        return subnet.fabric.violations()

    a.guest.wait_for(provoke, "a change of mode right after an LSO request", 120)
    a.guest.kill_processes()
    quiet_stock_driver(subnet)

    finding, = broken_rules(subnet.fabric, "ours")
    assert "lso_on_connection" in finding
    assert not broken_rules(subnet.fabric, "stock")


@pytest.mark.modules("mischief")
@pytest.mark.parametrize("card", ["connectx3"])
@pytest.mark.parametrize("bug, access", [("send_unmapped", "read"),
                                         ("receive_into_send_buffer", "write")])
def test_the_iommu_catches(rig, subnet, bug, access):
    hca = subnet.add_hca("m")
    hca.port().wait_for_state()
    rig.guest.run(f"modprobe mischief bug=use_mapping_well hca={hca.device}; rmmod mischief")
    assert hca.port().counters()["rx_packets"] == 1 and not subnet.fabric.violations()

    rig.guest.run(f"modprobe mischief bug={bug} hca={hca.device}")

    with pytest.raises(GuardError, match="broken verbs rule: bad_dma"):
        rig.finish()
    assert f"the card cannot {access} 64 bytes" in rig.guest.take_kernel_log()
    subnet.fabric.clear_violations()


@pytest.mark.exhaustive
@pytest.mark.modules("mischief")
@pytest.mark.parametrize("card", ["tavor"])
def test_a_queue_that_is_left_on_a_card_is_caught(rig, subnet):
    hca = subnet.add_hca("m")
    rig.guest.run(f"modprobe mischief bug=leak_cq hca={hca.device}")

    with pytest.raises(GuardError, match=r"(?s)1 client.cq.*left_on_card"):
        rig.finish()
    rig.guest.close()
