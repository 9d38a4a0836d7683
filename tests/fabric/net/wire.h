/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Packets as bytes: from the local route header to the variant CRC. Neither needs the lock. */
#ifndef IBF_WIRE_H
#define IBF_WIRE_H

#include "net/packet.h"

#define IBF_VCRC_BYTES	2
#define IBF_MAX_FRAME	(IB_LRH_BYTES + IB_GRH_BYTES + IB_BTH_BYTES + IBF_RETH_BYTES + \
			 IBF_MAX_MTU + IB_ICRC_BYTES + IBF_VCRC_BYTES)

static inline u32 ibf_wire_len(const struct ibf_packet *pkt)
{
	return IB_LRH_BYTES + (pkt->has_grh ? IB_GRH_BYTES : 0) + ibf_packet_transport_len(pkt) +
	       IBF_VCRC_BYTES;
}

void ibf_wire_encode(const struct ibf_packet *pkt, void *frame);
bool ibf_wire_decode_headers(struct ibf_packet *pkt, void *headers);
bool ibf_wire_decode(struct ibf_packet *pkt, void *frame, u32 len);

#endif
