// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The formats of lib/wire.h, against literal bytes and the stack's own mappings. */
#include <kunit/test.h>
#include <linux/prandom.h>
#include <net/if_inet6.h>
#include <net/ip.h>

#include "../../lib/wire.h"

static const u8 peer_addr[INFINIBAND_ALEN] = {
	0x80, 0, 0, 0x48, 0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 3, 0, 1, 2, 3
};

static const u8 arp_request[56] __aligned(4) = { 0, 32, 8, 0, 20, 4, 0, 1 };

static const u8 solicitation[88] __aligned(4) = {
	0x60, [6] = IPPROTO_ICMPV6, [40] = NDISC_NEIGHBOUR_SOLICITATION,
	[64] = ND_OPT_SOURCE_LL_ADDR, 3
};

static void broadcast_address_has_the_membership_bit(struct kunit *test)
{
	static const u8 wanted[] = {
		0, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b, 0x81, 0x23,
		0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff
	};
	struct ipoib_addr addr = ipoib_broadcast_addr(0x0123);

	KUNIT_EXPECT_MEMEQ(test, &addr, wanted, sizeof(wanted));
}

static void only_the_links_own_groups_are_on_it(struct kunit *test)
{
	const struct in6_addr all_nodes = IN6ADDR_LINKLOCAL_ALLNODES_INIT;
	struct ipoib_addr broadcast = ipoib_broadcast_addr(0x8001), group;
	int i;

	ipv6_ib_mc_map(&all_nodes, (u8 *)&broadcast, (char *)&group);
	KUNIT_EXPECT_TRUE(test, ipoib_mgid_on_link(group.gid, broadcast.gid));

	ip_ib_mc_map(htonl(0xef010203), (u8 *)&broadcast, (char *)&group);
	for (i = 0; i < sizeof(group.gid); i++) {
		group.gid[i] ^= 1;
		KUNIT_EXPECT_EQ_MSG(test, ipoib_mgid_on_link(group.gid, broadcast.gid),
				    i == 2 || i > 5, "byte %d", i);
		group.gid[i] ^= 1;
	}
}

static void a_stale_pkey_is_replaced(struct kunit *test)
{
	struct ipoib_addr ours = ipoib_broadcast_addr(0x8102), stale = ipoib_broadcast_addr(0xffff);

	ipoib_mgid_adopt_pkey(stale.gid, ours.gid);
	KUNIT_EXPECT_MEMEQ(test, &stale, &ours, sizeof(ours));
}

static void a_peer_has_a_real_qp_and_guid(struct kunit *test)
{
	static const u32 reserved[] = { 0, 1, 0x80000001, 0xffffff };
	struct ipoib_addr addr, bad;
	int i;

	memcpy(&addr, peer_addr, sizeof(addr));
	KUNIT_EXPECT_TRUE(test, ipoib_addr_is_peer(&addr));
	KUNIT_EXPECT_EQ(test, ipoib_addr_qpn(&addr), 0x48);

	bad = addr;
	for (i = 0; i < ARRAY_SIZE(reserved); i++) {
		bad.flags_qpn = cpu_to_be32(reserved[i]);
		KUNIT_EXPECT_FALSE_MSG(test, ipoib_addr_is_peer(&bad), "QPN %#x", reserved[i]);
	}
	memset(addr.gid + 8, 0, 8);
	KUNIT_EXPECT_FALSE(test, ipoib_addr_is_peer(&addr));
}

static void service_ids_are_those_of_linux_and_the_rfc(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, be64_to_cpu(ipoib_service_id(0x48, false)), 0x1000000000000048);
	KUNIT_EXPECT_EQ(test, be64_to_cpu(ipoib_service_id(0x48, true)), 0x0100000000000048);
}

static bool cm_data_valid(u32 qpn, u32 recv_size)
{
	struct ipoib_cm_data data = ipoib_cm_data(qpn, recv_size, false);

	return ipoib_cm_data_valid(&data);
}

static void private_data_needs_a_qp_and_room_for_a_payload(struct kunit *test)
{
	KUNIT_EXPECT_TRUE(test, cm_data_valid(0x48, 5));
	KUNIT_EXPECT_TRUE(test, cm_data_valid(0xff000048, 65524));
	KUNIT_EXPECT_FALSE(test, cm_data_valid(0x48, 4));
	KUNIT_EXPECT_FALSE(test, cm_data_valid(0x80000000, 65524));
}

static void an_offer_needs_the_magic_and_leaves_the_rfcs_data_alone(struct kunit *test)
{
	struct ipoib_cm_data plain = ipoib_cm_data(0x48, 65524, false);
	struct ipoib_cm_data offer = ipoib_cm_data(0x48, 65524, true);

	KUNIT_EXPECT_EQ(test, memcmp(&plain, "\0\0\0\x48\0\0\xff\xf4\0\0\0\0\0\0\0\0", 16), 0);
	KUNIT_EXPECT_EQ(test, memcmp(&offer, "\0\0\0\x48\0\0\xff\xf4IPIB\0\0\0\1", 16), 0);
	KUNIT_EXPECT_TRUE(test, ipoib_cm_data_trusts_icrc(&offer));
	KUNIT_EXPECT_FALSE(test, ipoib_cm_data_trusts_icrc(&plain));
	plain.offers = offer.offers;
	KUNIT_EXPECT_FALSE(test, ipoib_cm_data_trusts_icrc(&plain));
}

static void a_checksums_place_is_carried_exactly_or_not_at_all(struct kunit *test)
{
	unsigned int start, offset, carried = 0;

	for (start = 0; start < 2100; start++) {
		for (offset = 0; offset < 140; offset++) {
			__be16 place = ipoib_csum_place(start, offset);

			carried += !!place;
			if (place && (ipoib_csum_start(place) != start ||
				      ipoib_csum_offset(place) != offset))
				KUNIT_FAIL(test, "start %u, offset %u", start, offset);
		}
	}
	KUNIT_EXPECT_EQ(test, carried, 1023 * 64);
	KUNIT_EXPECT_EQ(test, ntohs(ipoib_csum_place(20, 16)), 0x0288);
	KUNIT_EXPECT_EQ(test, ntohs(ipoib_csum_place(-4, 16)), 0);
}

static void arp_and_nd_name_their_sender(struct kunit *test)
{
	KUNIT_EXPECT_PTR_EQ(test, ipoib_sender_addr(htons(ETH_P_ARP), arp_request, 56),
			    arp_request + 8);
	KUNIT_EXPECT_PTR_EQ(test, ipoib_sender_addr(htons(ETH_P_IPV6), solicitation, 88),
			    solicitation + 68);
	KUNIT_EXPECT_NULL(test, ipoib_sender_addr(htons(ETH_P_IP), arp_request, 56));
}

static void only_questions_are_probes(struct kunit *test)
{
	u8 packet[sizeof(solicitation)] __aligned(4);

	memcpy(packet, arp_request, sizeof(arp_request));
	KUNIT_EXPECT_TRUE(test, ipoib_is_probe(htons(ETH_P_ARP), packet, 56));
	packet[7] = ARPOP_REPLY;
	KUNIT_EXPECT_FALSE(test, ipoib_is_probe(htons(ETH_P_ARP), packet, 56));

	memcpy(packet, solicitation, sizeof(solicitation));
	KUNIT_EXPECT_TRUE(test, ipoib_is_probe(htons(ETH_P_IPV6), packet, 88));
	packet[40] = NDISC_NEIGHBOUR_ADVERTISEMENT;
	KUNIT_EXPECT_FALSE(test, ipoib_is_probe(htons(ETH_P_IPV6), packet, 88));
}

static void only_what_nobody_asked_for_is_an_announcement(struct kunit *test)
{
	u8 packet[sizeof(solicitation)] __aligned(4);

	memcpy(packet, arp_request, sizeof(arp_request));
	packet[28] = 192;
	KUNIT_EXPECT_FALSE(test, ipoib_is_announcement(htons(ETH_P_ARP), packet, 56));
	memcpy(packet + 52, packet + 28, 4);
	KUNIT_EXPECT_TRUE(test, ipoib_is_announcement(htons(ETH_P_ARP), packet, 56));

	memcpy(packet, solicitation, sizeof(solicitation));
	KUNIT_EXPECT_FALSE(test, ipoib_is_announcement(htons(ETH_P_IPV6), packet, 88));
	packet[40] = NDISC_NEIGHBOUR_ADVERTISEMENT;
	KUNIT_EXPECT_TRUE(test, ipoib_is_announcement(htons(ETH_P_IPV6), packet, 88));
	packet[44] = 0x40;
	KUNIT_EXPECT_FALSE(test, ipoib_is_announcement(htons(ETH_P_IPV6), packet, 88));
}

/* Each copy has an allocation of its exact size, so KASAN sees any overread. */
static void parse_damaged(struct kunit *test, __be16 proto, const u8 *whole, unsigned int size)
{
	struct rnd_state random;
	unsigned int len, round;

	prandom_seed_state(&random, 1);
	for (len = 1; len <= size; len++) {
		for (round = 0; round < 20; round++) {
			u8 *packet = kunit_kmalloc(test, len, GFP_KERNEL);
			const u8 *sender;

			KUNIT_ASSERT_NOT_NULL(test, packet);
			memcpy(packet, whole, len);
			if (round)
				prandom_bytes_state(&random, packet + round * 7 % len, 1);
			ipoib_is_probe(proto, packet, len);
			ipoib_is_announcement(proto, packet, len);
			sender = ipoib_sender_addr(proto, packet, len);
			if (sender)
				KUNIT_EXPECT_LE(test, sender - packet + INFINIBAND_ALEN, len);
			kunit_kfree(test, packet);
		}
	}
}

static void damaged_packets_are_not_overread(struct kunit *test)
{
	parse_damaged(test, htons(ETH_P_ARP), arp_request, sizeof(arp_request));
	parse_damaged(test, htons(ETH_P_IPV6), solicitation, sizeof(solicitation));
}

static struct kunit_case wire_cases[] = {
	KUNIT_CASE(broadcast_address_has_the_membership_bit),
	KUNIT_CASE(only_the_links_own_groups_are_on_it),
	KUNIT_CASE(a_stale_pkey_is_replaced),
	KUNIT_CASE(a_peer_has_a_real_qp_and_guid),
	KUNIT_CASE(service_ids_are_those_of_linux_and_the_rfc),
	KUNIT_CASE(private_data_needs_a_qp_and_room_for_a_payload),
	KUNIT_CASE(an_offer_needs_the_magic_and_leaves_the_rfcs_data_alone),
	KUNIT_CASE(a_checksums_place_is_carried_exactly_or_not_at_all),
	KUNIT_CASE(arp_and_nd_name_their_sender),
	KUNIT_CASE(only_questions_are_probes),
	KUNIT_CASE(only_what_nobody_asked_for_is_an_announcement),
	KUNIT_CASE(damaged_packets_are_not_overread),
	{}
};

static struct kunit_suite wire_suite = {
	.name = "ipoib_wire",
	.test_cases = wire_cases,
};

kunit_test_suite(wire_suite);
