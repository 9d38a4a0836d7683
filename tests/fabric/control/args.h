/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The key=value arguments of a command. */
#ifndef IBF_ARGS_H
#define IBF_ARGS_H

#include <linux/bits.h>
#include <linux/types.h>

enum ibf_key {
	IBF_KEY_ACTION,
	IBF_KEY_ATTRIBUTE,
	IBF_KEY_CARD,
	IBF_KEY_COUNT,
	IBF_KEY_CQN,
	IBF_KEY_DATA,
	IBF_KEY_DELAY_MS,
	IBF_KEY_DGID,
	IBF_KEY_DLID,
	IBF_KEY_ERRNO,
	IBF_KEY_EVENT,
	IBF_KEY_FATAL,
	IBF_KEY_HCA,
	IBF_KEY_ID,
	IBF_KEY_LOUDLY,
	IBF_KEY_MATCH0,
	IBF_KEY_MATCH1,
	IBF_KEY_MATCH2,
	IBF_KEY_MATCH3,
	IBF_KEY_MAX_ENTRIES,
	IBF_KEY_MAX_GROUPS,
	IBF_KEY_MAX_SGE,
	IBF_KEY_MAX_SRQ_SGE,
	IBF_KEY_METHOD,
	IBF_KEY_MGMT_CLASS,
	IBF_KEY_MTU,
	IBF_KEY_NAME,
	IBF_KEY_ON,
	IBF_KEY_OPA_MTU,
	IBF_KEY_PATCH,
	IBF_KEY_PKEY,
	IBF_KEY_PLUGGED,
	IBF_KEY_PORT,
	IBF_KEY_PORTS,
	IBF_KEY_POSITION,
	IBF_KEY_PROFILE,
	IBF_KEY_QKEY,
	IBF_KEY_QPN,
	IBF_KEY_SGID,
	IBF_KEY_SIZE,
	IBF_KEY_SKIP,
	IBF_KEY_SLID,
	IBF_KEY_SMPS,
	IBF_KEY_SOURCE_QPN,
	IBF_KEY_SRQN,
	IBF_KEY_STATE,
	IBF_KEY_STATUS,
	IBF_KEYS
};

struct ibf_args {
	u64 given;		/* a bit for each key */
	char *text[IBF_KEYS];	/* NULL if not given */
	s64 number[IBF_KEYS];	/* in range, or the key's default if not given */
};

int ibf_args_parse(struct ibf_args *args, char *words);
int ibf_args_hex(const char *text, void *to, size_t room);

#endif
