// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The links never damage a packet, so both CRCs are left zero. */

#include <linux/bitfield.h>

#include "net/wire.h"

#define LRH_LANE	0xf0
#define LRH_SL		0xf0
#define LRH_NEXT	0x03
#define NEXT_IS_BTH	2
#define NEXT_IS_GRH	3
#define MANAGEMENT_LANE	15
#define BTH_SOLICITED	0x80
#define BTH_MIGRATED	0x40
#define BTH_PAD		0x30
#define BTH_ACK_REQUEST	BIT(31)

struct lrh {
	u8 lane_version;
	u8 sl_next;
	__be16 dlid;
	__be16 words;
	__be16 slid;
} __packed;

struct bth {
	u8 opcode;
	u8 flags;
	__be16 pkey;
	__be32 dqpn;
	__be32 ack_psn;
	/* As much of this as the opcode calls for */
	union {
		struct {
			__be32 qkey;
			__be32 sqpn;
		} __packed deth;
		struct {
			__be64 address;
			__be32 key;
			__be32 length;
		} __packed reth;
		__be32 aeth;
		__be32 ieth;
	};
} __packed;

static void encode_transport(const struct ibf_packet *pkt, struct bth *bth)
{
	void *payload = (void *)bth + IB_BTH_BYTES + ibf_packet_extension_len(pkt);
	u32 pad = -pkt->len % 4;

	bth->opcode = pkt->opcode;
	bth->flags = FIELD_PREP(BTH_SOLICITED, pkt->solicited) | BTH_MIGRATED |
		     FIELD_PREP(BTH_PAD, pad);
	bth->pkey = cpu_to_be16(pkt->pkey);
	bth->dqpn = cpu_to_be32(pkt->dqpn);
	bth->ack_psn = cpu_to_be32(pkt->psn | (pkt->ack_request ? BTH_ACK_REQUEST : 0));
	if (ibf_packet_is_datagram(pkt)) {
		bth->deth.qkey = cpu_to_be32(pkt->qkey);
		bth->deth.sqpn = cpu_to_be32(pkt->sqpn);
	} else if (ibf_packet_has(pkt, IBF_OP_AETH)) {
		bth->aeth = cpu_to_be32((u32)pkt->syndrome << 24 | pkt->msn);
	} else if (ibf_packet_has(pkt, IBF_OP_RETH)) {
		bth->reth.address = cpu_to_be64(pkt->remote.address);
		bth->reth.key = cpu_to_be32(pkt->remote.key);
		bth->reth.length = cpu_to_be32(pkt->remote.length);
	} else if (ibf_packet_has(pkt, IBF_OP_IETH)) {
		bth->ieth = cpu_to_be32(pkt->remote.key);
	}
	if (pkt->len)
		memcpy(payload, pkt->data, pkt->len);
	memset(payload + pkt->len, 0, pad + IB_ICRC_BYTES + IBF_VCRC_BYTES);
}

/* Writes ibf_wire_len() bytes. */
void ibf_wire_encode(const struct ibf_packet *pkt, void *frame)
{
	struct lrh *lrh = frame;

	lrh->lane_version = FIELD_PREP(LRH_LANE, ibf_packet_is_smp(pkt) ? MANAGEMENT_LANE : 0);
	lrh->sl_next = FIELD_PREP(LRH_SL, pkt->sl) | (pkt->has_grh ? NEXT_IS_GRH : NEXT_IS_BTH);
	lrh->dlid = cpu_to_be16(pkt->dlid);
	lrh->words = cpu_to_be16(ibf_wire_len(pkt) / 4);
	lrh->slid = cpu_to_be16(pkt->slid);
	frame += IB_LRH_BYTES;
	if (pkt->has_grh) {
		struct ib_grh grh = ibf_packet_grh(pkt);

		memcpy(frame, &grh, IB_GRH_BYTES);
		frame += IB_GRH_BYTES;
	}
	encode_transport(pkt, frame);
}

static bool decode_transport(struct ibf_packet *pkt, struct bth *bth, int len)
{
	if (len < IB_BTH_BYTES)
		return false;
	pkt->opcode = bth->opcode;
	len -= IB_BTH_BYTES + ibf_packet_extension_len(pkt) + FIELD_GET(BTH_PAD, bth->flags);
	if (len < 0 || len > IBF_MAX_MTU)
		return false;
	pkt->solicited = bth->flags & BTH_SOLICITED;
	pkt->pkey = be16_to_cpu(bth->pkey);
	pkt->dqpn = be32_to_cpu(bth->dqpn) & IBF_24_BITS;
	pkt->psn = be32_to_cpu(bth->ack_psn) & IBF_24_BITS;
	pkt->ack_request = be32_to_cpu(bth->ack_psn) & BTH_ACK_REQUEST;
	if (ibf_packet_is_datagram(pkt)) {
		pkt->qkey = be32_to_cpu(bth->deth.qkey);
		pkt->sqpn = be32_to_cpu(bth->deth.sqpn) & IBF_24_BITS;
	} else if (ibf_packet_has(pkt, IBF_OP_AETH)) {
		pkt->syndrome = be32_to_cpu(bth->aeth) >> 24;
		pkt->msn = be32_to_cpu(bth->aeth) & IBF_24_BITS;
	} else if (ibf_packet_has(pkt, IBF_OP_RETH)) {
		pkt->remote.address = be64_to_cpu(bth->reth.address);
		pkt->remote.key = be32_to_cpu(bth->reth.key);
		pkt->remote.length = be32_to_cpu(bth->reth.length);
	} else if (ibf_packet_has(pkt, IBF_OP_IETH)) {
		pkt->remote.key = be32_to_cpu(bth->ieth);
	}
	pkt->len = len;
	pkt->data = (void *)bth + IB_BTH_BYTES + ibf_packet_extension_len(pkt);
	return true;
}

/* The packet's payload stays in the frame. */
bool ibf_wire_decode(struct ibf_packet *pkt, void *frame, u32 len)
{
	int left = len - IB_LRH_BYTES - IB_ICRC_BYTES - IBF_VCRC_BYTES;
	struct lrh *lrh = frame;

	if (left < 0 || be16_to_cpu(lrh->words) * 4 + IBF_VCRC_BYTES != len)
		return false;
	*pkt = (struct ibf_packet) {
		.dlid = be16_to_cpu(lrh->dlid),
		.slid = be16_to_cpu(lrh->slid),
		.sl = FIELD_GET(LRH_SL, lrh->sl_next),
		.has_grh = FIELD_GET(LRH_NEXT, lrh->sl_next) == NEXT_IS_GRH,
	};
	frame += IB_LRH_BYTES;
	if (!pkt->has_grh)
		return decode_transport(pkt, frame, left);
	if (left < IB_GRH_BYTES)
		return false;
	memcpy(&pkt->grh, frame, IB_GRH_BYTES);
	return decode_transport(pkt, frame + IB_GRH_BYTES, left - IB_GRH_BYTES);
}

/* For the headers of a datagram whose payload is elsewhere. */
bool ibf_wire_decode_headers(struct ibf_packet *pkt, void *headers)
{
	struct lrh *lrh = headers;

	return ibf_wire_decode(pkt, headers, be16_to_cpu(lrh->words) * 4 + IBF_VCRC_BYTES);
}
