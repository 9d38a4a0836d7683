/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The command register, and the commands that come through it. */
#ifndef IBF_COMMAND_H
#define IBF_COMMAND_H

#include <linux/mlx4/cmd.h>

#include "card/puppet.h"

#define IBF_LOG_COMMANDS	4	/* that a provider may have outstanding */
#define IBF_COMMANDS		BIT(IBF_LOG_COMMANDS)

struct ibf_card;

enum ibf_status {
	IBF_OK = 0x00,
	IBF_INTERNAL_ERROR = 0x01,
	IBF_BAD_OP = 0x02,
	IBF_BAD_PARAM = 0x03,
	IBF_EXCEEDS_LIMIT = 0x08,
	IBF_BAD_STATE = 0x09,
	IBF_BAD_QP_STATE = 0x10,
	IBF_NO_LOCAL_MEMORY = 0x22,
};

struct ibf_hcr {
	__be64 in;
	__be32 number;
	__be64 out;
	__be16 token;
	__be16 reserved;
	__be32 control;
} __packed;

struct ibf_command {
	u64 in;		/* these two are the addresses of mailboxes, or values */
	u64 out;
	u32 number;	/* the input modifier */
	u16 op;
	u8 variant;	/* the opcode modifier */
	__be16 token;
	u32 control;
	void *box;	/* holds the input, or zeros, and takes the output */
};

/* A table of these ends with one that has no op. */
struct ibf_handler {
	u16 op;
	enum ibf_status (*run)(struct ibf_card *card, struct ibf_command *command); /* sleeps */
	bool has_input;
	u16 output_bytes;
};

/* The answers to QUERY_FW and QUERY_DEV_CAP, where the models agree */
struct ibf_firmware_info {
	__be16 pages;		/* of host memory that it needs */
	__be16 major;
	__be16 patch;
	__be16 minor;
	u8 reserved1[2];
	__be16 interface;
	u8 reserved2[3];
	u8 log_commands;
	u8 reserved3[0x10];
	__be64 model_specific[2];
	__be64 catas_offset;
	__be32 catas_words;
	u8 reserved4[4];
	__be64 eq_arm;		/* these two only on mem-free InfiniHost */
	__be64 eq_consumed;
} __packed;

/* Byte offsets. Counts are logarithms; those of reserved objects may be in the high nibble. */
enum ibf_limit {
	IBF_LIMIT_SRQ_ENTRIES = 0x10,
	IBF_LIMIT_QP_ENTRIES = 0x11,
	IBF_LIMIT_RESERVED_QPS = 0x12,
	IBF_LIMIT_QPS = 0x13,
	IBF_LIMIT_RESERVED_SRQS = 0x14,
	IBF_LIMIT_SRQS = 0x15,
	IBF_LIMIT_CQ_ENTRIES = 0x19,
	IBF_LIMIT_RESERVED_CQS = 0x1a,
	IBF_LIMIT_CQS = 0x1b,
	IBF_LIMIT_REGIONS = 0x1d,
	IBF_LIMIT_RESERVED_EQS = 0x1e,
	IBF_LIMIT_EQS = 0x1f,
	IBF_LIMIT_RESERVED_MTTS = 0x20,
	IBF_LIMIT_RESERVED_REGIONS = 0x22,
	IBF_LIMIT_ADDRESS_VECTORS = 0x27,
	IBF_LIMIT_READS_OUT = 0x29,
	IBF_LIMIT_READS_IN = 0x2b,
	IBF_LIMIT_LSO_BYTES = 0x2d,
	IBF_LIMIT_READS = 0x2f,
	IBF_LIMIT_ACK_DELAY = 0x35,
	IBF_LIMIT_MTU_WIDTHS = 0x36,
	IBF_LIMIT_LANES_PORTS = 0x37,
	IBF_LIMIT_MESSAGE_BYTES = 0x38,
	IBF_LIMIT_GIDS = 0x3b,
	IBF_LIMIT_RATES = 0x3c,			/* 16 bits */
	IBF_LIMIT_PKEYS = 0x3f,
	IBF_LIMIT_FEATURES = 0x40,		/* 64 bits */
	IBF_LIMIT_RESERVED_UARS = 0x48,
	IBF_LIMIT_UAR_MIB = 0x49,
	IBF_LIMIT_PAGE_BYTES = 0x4b,
	IBF_LIMIT_SEND_SGES = 0x51,
	IBF_LIMIT_SEND_BYTES = 0x52,		/* 16 bits */
	IBF_LIMIT_RECV_SGES = 0x55,
	IBF_LIMIT_RECV_BYTES = 0x56,		/* 16 bits */
	IBF_LIMIT_GROUP_QPS = 0x61,
	IBF_LIMIT_GROUPS = 0x63,
	IBF_LIMIT_RESERVED_PDS = 0x64,
	IBF_LIMIT_PDS = 0x65,
	IBF_LIMIT_IPOIB_STEERING = 0x74,
	IBF_LIMIT_MANAGED_STEERING = 0x76,
	IBF_LIMIT_RULE_QPS = 0x77,
	IBF_LIMIT_CONTEXT_BYTES = 0x80,		/* ten kinds of context, 16 bits each */
	IBF_LIMIT_MEMORY_FEATURES = 0x94,	/* 32 bits */
	IBF_LIMIT_RESERVED_LKEY = 0x98,		/* 32 bits */
	IBF_LIMIT_ICM_TIB = 0xa2,
	IBF_LIMITS_SIZE = 0x100,
};

/* The limits that are wider than a byte */
struct ibf_wide_limits {
	u64 features;
	u16 rates;
	u16 send_bytes;
	u16 recv_bytes;
	u16 context_bytes[10];
};

void ibf_command_describe_firmware(struct ibf_card *card, struct ibf_firmware_info *info);
void ibf_command_describe_limits(struct ibf_card *card, void *box, const u8 *limits,
				 const struct ibf_wide_limits *wide);
enum ibf_status ibf_status_of(int err);

#endif
