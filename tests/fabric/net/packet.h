/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A packet in flight, with its headers unpacked. */
#ifndef IBF_PACKET_H
#define IBF_PACKET_H

#include <rdma/ib_mad.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>

#include "net/opcode.h"

#define IBF_MAX_MTU		10240	/* Omni-Path's */
#define IBF_MULTICAST_LID	0xc000
#define IBF_PERMISSIVE_LID	0xffff
#define IBF_QPN_SMI		0
#define IBF_QPN_GSI		1
#define IBF_PKEY_FULL		0x8000
#define IBF_24_BITS		0xffffff	/* of a QPN or PSN */
#define IBF_AETH_BYTES		4
#define IBF_IETH_BYTES		4
#define IBF_RETH_BYTES		16
#define IBF_GRH_VERSION		(6 << 28)
#define IBF_GRH_NEXT_HEADER	0x1b

/* Bytes of a memory region */
struct ibf_range {
	u64 address;
	u32 key;
	u32 length;
};

struct ibf_packet {
	u16 dlid;
	u16 slid;
	u8 sl;
	bool has_grh;
	struct ib_grh grh;	/* but for paylen, which ibf_packet_grh() works out */

	u8 opcode;
	bool solicited;
	bool ack_request;
	u16 pkey;
	u32 dqpn;
	u32 psn;

	u32 qkey;		/* datagrams only */
	u32 sqpn;

	u8 syndrome;		/* with an AETH */
	u32 msn;

	struct ibf_range remote;	/* with a RETH; an IETH has only the key */

	bool checksummed;	/* by the sending HCA, so the receiving one need not add it up */
	u32 len;
	void *data;		/* the sender's; whoever keeps a packet copies it */
};

static inline bool ibf_lid_is_multicast(u16 lid)
{
	return lid >= IBF_MULTICAST_LID && lid != IBF_PERMISSIVE_LID;
}

static inline bool ibf_packet_is_datagram(const struct ibf_packet *pkt)
{
	return pkt->opcode == IB_OPCODE_UD_SEND_ONLY;
}

static inline bool ibf_packet_has(const struct ibf_packet *pkt, unsigned int any_of_traits)
{
	return ibf_opcode_traits(pkt->opcode) & any_of_traits;
}

static inline bool ibf_packet_is_mad(const struct ibf_packet *pkt, u32 qpn)
{
	return pkt->dqpn == qpn && ibf_packet_is_datagram(pkt) && pkt->len == sizeof(struct ib_mad);
}

static inline bool ibf_packet_is_smp(const struct ibf_packet *pkt)
{
	return ibf_packet_is_mad(pkt, IBF_QPN_SMI);
}

/* The bytes between the base transport header and the payload. */
static inline u32 ibf_packet_extension_len(const struct ibf_packet *pkt)
{
	if (ibf_packet_is_datagram(pkt))
		return IB_DETH_BYTES;
	if (ibf_packet_has(pkt, IBF_OP_RETH))
		return IBF_RETH_BYTES;
	if (ibf_packet_has(pkt, IBF_OP_IETH))
		return IBF_IETH_BYTES;
	return ibf_packet_has(pkt, IBF_OP_AETH) ? IBF_AETH_BYTES : 0;
}

/* The bytes from the base transport header to the invariant CRC, both included. */
static inline u32 ibf_packet_transport_len(const struct ibf_packet *pkt)
{
	return IB_BTH_BYTES + ibf_packet_extension_len(pkt) + ALIGN(pkt->len, 4) + IB_ICRC_BYTES;
}

static inline struct ib_grh ibf_packet_grh(const struct ibf_packet *pkt)
{
	struct ib_grh grh = pkt->grh;

	grh.paylen = cpu_to_be16(ibf_packet_transport_len(pkt));
	return grh;
}

/* Readdresses a datagram to its sender. */
static inline void ibf_packet_turn_round(struct ibf_packet *pkt)
{
	swap(pkt->dlid, pkt->slid);
	swap(pkt->dqpn, pkt->sqpn);
	swap(pkt->grh.dgid, pkt->grh.sgid);
}

#endif
