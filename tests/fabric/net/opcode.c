// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <rdma/ib_pack.h>

#include "net/opcode.h"

static const u16 table[] = {
	[IB_OPCODE_RC_SEND_FIRST] = IBF_OP_SEND | IBF_OP_FIRST,
	[IB_OPCODE_RC_SEND_MIDDLE] = IBF_OP_SEND,
	[IB_OPCODE_RC_SEND_LAST] = IBF_OP_SEND | IBF_OP_LAST,
	[IB_OPCODE_RC_SEND_ONLY] = IBF_OP_SEND | IBF_OP_ONLY,
	[IB_OPCODE_RC_RDMA_WRITE_FIRST] = IBF_OP_WRITE | IBF_OP_FIRST | IBF_OP_RETH,
	[IB_OPCODE_RC_RDMA_WRITE_MIDDLE] = IBF_OP_WRITE,
	[IB_OPCODE_RC_RDMA_WRITE_LAST] = IBF_OP_WRITE | IBF_OP_LAST,
	[IB_OPCODE_RC_RDMA_WRITE_ONLY] = IBF_OP_WRITE | IBF_OP_ONLY | IBF_OP_RETH,
	[IB_OPCODE_RC_RDMA_READ_REQUEST] = IBF_OP_READ | IBF_OP_ONLY | IBF_OP_RETH,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST] = IBF_OP_RESPONSE | IBF_OP_FIRST | IBF_OP_AETH,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_MIDDLE] = IBF_OP_RESPONSE,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_LAST] = IBF_OP_RESPONSE | IBF_OP_LAST | IBF_OP_AETH,
	[IB_OPCODE_RC_RDMA_READ_RESPONSE_ONLY] = IBF_OP_RESPONSE | IBF_OP_ONLY | IBF_OP_AETH,
	[IB_OPCODE_RC_ACKNOWLEDGE] = IBF_OP_ACK | IBF_OP_AETH,
	[IB_OPCODE_RC_SEND_LAST_WITH_INVALIDATE] = IBF_OP_SEND | IBF_OP_LAST | IBF_OP_IETH,
	[IB_OPCODE_RC_SEND_ONLY_WITH_INVALIDATE] = IBF_OP_SEND | IBF_OP_ONLY | IBF_OP_IETH,
};

/* 0 for a datagram, and for what the fabric does not implement. */
unsigned int ibf_opcode_traits(u8 opcode)
{
	return opcode < ARRAY_SIZE(table) ? table[opcode] : 0;
}

/* The opcode for one packet of an operation. The RETH and the AETH follow from the rest. */
u8 ibf_opcode(unsigned int traits, bool first, bool last)
{
	u8 opcode = 0;

	traits |= (first ? IBF_OP_FIRST : 0) | (last ? IBF_OP_LAST : 0);
	while (opcode < ARRAY_SIZE(table) &&
	       (table[opcode] & ~(IBF_OP_RETH | IBF_OP_AETH)) != traits)
		opcode++;
	return opcode;
}
