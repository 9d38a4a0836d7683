/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Addresses and frames as peers see them (RFC 4391 and 4755). Nothing here has state. */
#ifndef IPOIB_WIRE_H
#define IPOIB_WIRE_H

#include <linux/bitfield.h>
#include <linux/if_arp.h>
#include <linux/if_ether.h>
#include <linux/if_infiniband.h>
#include <net/ndisc.h>
#include <rdma/ib_verbs.h>

#define IPOIB_PKEY_FULL		0x8000	/* the membership bit */
#define IPOIB_QPN_MASK		0xffffff
#define IPOIB_PSN_MASK		0xffffff
#define IPOIB_FLAG_RC		0x80000000	/* in an address: accepts connections */
#define IPOIB_GRH_LEN		40
#define IPOIB_MAX_MTU		65520

/**
 * struct ipoib_addr - a link address
 * @flags_qpn: capability flags in the top byte, then the datagram QP's number
 * @gid: the port's GID, or a group's MGID
 */
struct ipoib_addr {
	__be32 flags_qpn;
	u8 gid[16];
};

static_assert(sizeof(struct ipoib_addr) == INFINIBAND_ALEN);

/* All that precedes the payload on the wire. For @reserved, see ipoib_csum_place(). */
struct ipoib_encap {
	__be16 proto;
	__be16 reserved;
};

/* The header that the stack and packet sockets see; @dest is never sent. */
struct ipoib_header {
	u8 dest[INFINIBAND_ALEN];
	struct ipoib_encap encap;
};

#define IPOIB_ENCAP_LEN		((unsigned int)sizeof(struct ipoib_encap))
#define IPOIB_HEADER_LEN	((unsigned int)sizeof(struct ipoib_header))

#define IPOIB_MAX_FRAME		(IPOIB_MAX_MTU + IPOIB_ENCAP_LEN)

/**
 * struct ipoib_cm_data - the private data of a connection's request and reply
 * @qpn: the sender's datagram QP; the top byte is ignored
 * @recv_size: the longest frame that the sender can receive
 * @magic: IPOIB_CM_MAGIC if @offers is valid. RFC 4755's data ends before this, and other
 *	drivers neither read nor set more.
 * @offers: IPOIB_OFFER_ flags; unknown ones are ignored
 */
struct ipoib_cm_data {
	__be32 qpn;
	__be32 recv_size;
	__be32 magic;
	__be32 offers;
};

#define IPOIB_CM_MAGIC		0x49504942	/* "IPIB" */
#define IPOIB_OFFER_ICRC	0x00000001	/* to leave out checksums; see cm/icrc.h */

/* The parts of a checksum's place, both in units of two bytes */
#define IPOIB_CSUM_START	GENMASK(15, 6)
#define IPOIB_CSUM_OFFSET	GENMASK(5, 0)

/* An MGID is ff1S:X01b:PPPP:..., with a scope, an IP version and a P_Key. */
#define IPOIB_MGID_SCOPE	1
#define IPOIB_MGID_FAMILY	2
#define IPOIB_MGID_PKEY		4

static inline bool ipoib_pkey_valid(u16 pkey)
{
	return pkey & ~IPOIB_PKEY_FULL;
}

/* Compares 32-bit words, because memcmp() would be a function call on the fast path. */
static inline bool ipoib_addr_equal(const struct ipoib_addr *a, const struct ipoib_addr *b)
{
	const u32 *x = (const u32 *)a, *y = (const u32 *)b;

	return !((x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3]) | (x[4] ^ y[4]));
}

static inline u32 ipoib_addr_qpn(const struct ipoib_addr *addr)
{
	return be32_to_cpu(addr->flags_qpn) & IPOIB_QPN_MASK;
}

static inline __be64 ipoib_addr_guid(const u8 *addr)
{
	__be64 guid;

	memcpy(&guid, addr + INFINIBAND_ALEN - sizeof(guid), sizeof(guid));
	return guid;
}

static inline bool ipoib_addr_is_multicast(const struct ipoib_addr *addr)
{
	return addr->gid[0] == 0xff;
}

/* QPs 0 and 1 are for management. */
static inline bool ipoib_qpn_valid(u32 qpn)
{
	return qpn > 1 && qpn != IB_MULTICAST_QPN;
}

/* No port has a GUID of zero. */
static inline bool ipoib_addr_is_peer(const struct ipoib_addr *addr)
{
	return !ipoib_addr_is_multicast(addr) && ipoib_qpn_valid(ipoib_addr_qpn(addr)) &&
	       ipoib_addr_guid((const u8 *)addr);
}

static inline bool ipoib_addr_accepts_rc(const struct ipoib_addr *addr)
{
	return addr->flags_qpn & cpu_to_be32(IPOIB_FLAG_RC);
}

/* Linux and FreeBSD have the prefix's nibbles the other way round from the RFC. */
static inline __be64 ipoib_service_id(u32 qpn, bool rfc)
{
	return cpu_to_be64((rfc ? 0x01ULL : 0x10ULL) << 56 | qpn);
}

static inline struct ipoib_cm_data ipoib_cm_data(u32 qpn, u32 recv_size, bool trust_icrc)
{
	return (struct ipoib_cm_data){
		.qpn = cpu_to_be32(qpn),
		.recv_size = cpu_to_be32(recv_size),
		.magic = cpu_to_be32(trust_icrc ? IPOIB_CM_MAGIC : 0),
		.offers = cpu_to_be32(trust_icrc ? IPOIB_OFFER_ICRC : 0),
	};
}

static inline bool ipoib_cm_data_trusts_icrc(const struct ipoib_cm_data *data)
{
	return data->magic == cpu_to_be32(IPOIB_CM_MAGIC) &&
	       (data->offers & cpu_to_be32(IPOIB_OFFER_ICRC));
}

/*
 * Encodes where a checksum that is yet to be computed belongs, for the reserved field of a
 * connection that trusts the ICRC. The sum covers the bytes from @start in the IP packet, and
 * goes @offset bytes further on. Returns 0, which means that the checksum is done, if that does
 * not fit.
 */
static inline __be16 ipoib_csum_place(unsigned int start, unsigned int offset)
{
	if (!start || (start | offset) & 1 || start / 2 > FIELD_MAX(IPOIB_CSUM_START) ||
	    offset / 2 > FIELD_MAX(IPOIB_CSUM_OFFSET))
		return 0;
	return htons(FIELD_PREP(IPOIB_CSUM_START, start / 2) |
		     FIELD_PREP(IPOIB_CSUM_OFFSET, offset / 2));
}

static inline unsigned int ipoib_csum_start(__be16 place)
{
	return 2 * FIELD_GET(IPOIB_CSUM_START, ntohs(place));
}

static inline unsigned int ipoib_csum_offset(__be16 place)
{
	return 2 * FIELD_GET(IPOIB_CSUM_OFFSET, ntohs(place));
}

/* The same for an outgoing packet with CHECKSUM_PARTIAL, which starts with the link header */
static inline __be16 ipoib_skb_csum_place(const struct sk_buff *skb)
{
	return ipoib_csum_place(skb_checksum_start_offset(skb) - IPOIB_HEADER_LEN,
				skb->csum_offset);
}

static inline bool ipoib_cm_data_valid(const struct ipoib_cm_data *data)
{
	return ipoib_qpn_valid(be32_to_cpu(data->qpn) & IPOIB_QPN_MASK) &&
	       be32_to_cpu(data->recv_size) > IPOIB_ENCAP_LEN;
}

static inline struct ipoib_addr ipoib_broadcast_addr(u16 pkey)
{
	return (struct ipoib_addr){
		.flags_qpn = cpu_to_be32(IB_MULTICAST_QPN),
		.gid = {
			0xff, 0x12, 0x40, 0x1b,
			(pkey | IPOIB_PKEY_FULL) >> 8, pkey & 0xff,
			[12] = 0xff, 0xff, 0xff, 0xff,
		},
	};
}

/*
 * Corrects an MGID's P_Key. A bond keeps building headers from its first slave's broadcast
 * address.
 */
static inline void ipoib_mgid_adopt_pkey(u8 *mgid, const u8 *broadcast)
{
	memcpy(mgid + IPOIB_MGID_PKEY, broadcast + IPOIB_MGID_PKEY, 2);
}

/* The administrator may choose the scope and the group ID. The stack assumes the other bytes. */
static inline bool ipoib_addr_is_broadcast(const struct ipoib_addr *addr)
{
	return addr->flags_qpn == cpu_to_be32(IB_MULTICAST_QPN) && addr->gid[0] == 0xff &&
	       addr->gid[1] >> 4 == 1 && addr->gid[2] == 0x40 && addr->gid[3] == 0x1b;
}

/* Whether @mgid has the scope, signature and P_Key of the link's groups */
static inline bool ipoib_mgid_on_link(const u8 *mgid, const u8 *broadcast)
{
	return !memcmp(mgid, broadcast, IPOIB_MGID_FAMILY) &&
	       !memcmp(mgid + IPOIB_MGID_FAMILY + 1,
		       broadcast + IPOIB_MGID_FAMILY + 1, 3);
}

/* ff02::1:ffXX:XXXX, of which an MGID keeps the last ten bytes */
static inline bool ipoib_mgid_is_solicited_node(const u8 *mgid)
{
	return mgid[IPOIB_MGID_FAMILY] == 0x60 && !memchr_inv(mgid + 6, 0, 5) && mgid[11] == 1 &&
	       mgid[12] == 0xff;
}

/* The EtherType of an outgoing packet whose header is linear */
static inline __be16 ipoib_skb_proto(const struct sk_buff *skb)
{
	__be16 proto;

	memcpy(&proto, skb->data + offsetof(struct ipoib_header, encap.proto), sizeof(proto));
	return proto;
}

static inline bool ipoib_proto_is_sent(__be16 proto)
{
	return proto == htons(ETH_P_IP) || proto == htons(ETH_P_IPV6) ||
	       proto == htons(ETH_P_ARP) || proto == htons(ETH_P_RARP) ||
	       proto == htons(ETH_P_TIPC);
}

static inline const struct arphdr *ipoib_as_arp(__be16 proto, const u8 *data,
						unsigned int len)
{
	const struct arphdr *arp = (const void *)data;

	if (proto != htons(ETH_P_ARP) || len < sizeof(*arp) + INFINIBAND_ALEN)
		return NULL;
	return arp->ar_hln == INFINIBAND_ALEN ? arp : NULL;
}

/* A neighbour solicitation or advertisement */
static inline const struct nd_msg *ipoib_as_nd(__be16 proto, const u8 *data,
					       unsigned int len)
{
	const struct ipv6hdr *ip = (const void *)data;
	const struct nd_msg *nd = (const void *)(ip + 1);

	if (proto != htons(ETH_P_IPV6) || len < sizeof(*ip) + sizeof(*nd) ||
	    ip->nexthdr != IPPROTO_ICMPV6)
		return NULL;
	if (nd->icmph.icmp6_type != NDISC_NEIGHBOUR_SOLICITATION &&
	    nd->icmph.icmp6_type != NDISC_NEIGHBOUR_ADVERTISEMENT)
		return NULL;
	return nd;
}

/* Whether an outgoing packet is address resolution, which always goes by datagram */
static inline bool ipoib_skb_is_arp_or_nd(const struct sk_buff *skb)
{
	__be16 proto = ipoib_skb_proto(skb);

	return proto == htons(ETH_P_ARP) || proto == htons(ETH_P_RARP) ||
	       ipoib_as_nd(proto, skb->data + IPOIB_HEADER_LEN,
			   skb_headlen(skb) - IPOIB_HEADER_LEN);
}

/* Whether a packet is an ARP request or a neighbour solicitation */
static inline bool ipoib_is_probe(__be16 proto, const u8 *data,
				  unsigned int len)
{
	const struct arphdr *arp = ipoib_as_arp(proto, data, len);
	const struct nd_msg *nd = ipoib_as_nd(proto, data, len);

	if (arp)
		return arp->ar_op == htons(ARPOP_REQUEST);
	return nd && nd->icmph.icmp6_type == NDISC_NEIGHBOUR_SOLICITATION;
}

/* Whether a packet is an ARP reply or a solicited neighbour advertisement */
static inline bool ipoib_is_answer(__be16 proto, const u8 *data, unsigned int len)
{
	const struct arphdr *arp = ipoib_as_arp(proto, data, len);
	const struct nd_msg *nd = ipoib_as_nd(proto, data, len);

	if (arp)
		return arp->ar_op == htons(ARPOP_REPLY);
	return nd && nd->icmph.icmp6_type == NDISC_NEIGHBOUR_ADVERTISEMENT &&
	       nd->icmph.icmp6_solicited;
}

/* Whether a packet is gratuitous ARP, or an unsolicited neighbour advertisement */
static inline bool ipoib_is_announcement(__be16 proto, const u8 *data, unsigned int len)
{
	const struct arphdr *arp = ipoib_as_arp(proto, data, len);
	const struct nd_msg *nd = ipoib_as_nd(proto, data, len);
	const unsigned int party = INFINIBAND_ALEN + sizeof(__be32);
	const u8 *sender_ip = data + sizeof(*arp) + INFINIBAND_ALEN;

	if (arp)
		return len >= sizeof(*arp) + 2 * party &&
		       !memcmp(sender_ip, sender_ip + party, sizeof(__be32));
	return nd && nd->icmph.icmp6_type == NDISC_NEIGHBOUR_ADVERTISEMENT &&
	       !nd->icmph.icmp6_solicited;
}

/* The ND option: type, length in units of 8 bytes, two pad bytes, address */
#define IPOIB_ND_OPTION_ADDR	4
#define IPOIB_ND_OPTION_LEN	(IPOIB_ND_OPTION_ADDR + INFINIBAND_ALEN)
/* An ND packet up to the end of that option. ARP is shorter. */
#define IPOIB_ND_LEN	(sizeof(struct ipv6hdr) + sizeof(struct nd_msg) + IPOIB_ND_OPTION_LEN)

/* The link address that an ARP or ND packet gives for its sender, or NULL */
static inline const u8 *ipoib_sender_addr(__be16 proto, const u8 *data,
					  unsigned int len)
{
	const struct arphdr *arp = ipoib_as_arp(proto, data, len);
	const struct nd_msg *nd = ipoib_as_nd(proto, data, len);

	if (arp)
		return (const u8 *)(arp + 1);
	if (!nd || nd->opt + IPOIB_ND_OPTION_LEN > data + len ||
	    nd->opt[1] != IPOIB_ND_OPTION_LEN / 8)
		return NULL;
	if (nd->opt[0] != ND_OPT_SOURCE_LL_ADDR &&
	    nd->opt[0] != ND_OPT_TARGET_LL_ADDR)
		return NULL;
	return nd->opt + IPOIB_ND_OPTION_ADDR;
}

#endif
