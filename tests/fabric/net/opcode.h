/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the opcode of an RC packet says about it. None of this needs the lock. */
#ifndef IBF_OPCODE_H
#define IBF_OPCODE_H

#include <linux/bits.h>
#include <linux/types.h>

enum ibf_trait {
	IBF_OP_SEND	= BIT(0),
	IBF_OP_WRITE	= BIT(1),
	IBF_OP_READ	= BIT(2),
	IBF_OP_RESPONSE	= BIT(3),	/* to a read */
	IBF_OP_ACK	= BIT(4),
	IBF_OP_FIRST	= BIT(5),
	IBF_OP_LAST	= BIT(6),
	IBF_OP_ONLY	= IBF_OP_FIRST | IBF_OP_LAST,

	/* The extension header, if there is one */
	IBF_OP_IETH	= BIT(7),
	IBF_OP_RETH	= BIT(8),
	IBF_OP_AETH	= BIT(9),
};

unsigned int ibf_opcode_traits(u8 opcode);
u8 ibf_opcode(unsigned int traits, bool first, bool last);

#endif
