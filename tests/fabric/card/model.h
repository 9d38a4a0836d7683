/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How the kinds of card differ. */
#ifndef IBF_MODEL_H
#define IBF_MODEL_H

#include <linux/mlx4/qp.h>

#include "card/event.h"
#include "card/puppet.h"
#include "hca/profile.h"

#define IBF_PCI_VENDOR_MELLANOX	0x15b3
/* Where the providers are told to look for a catastrophic error, in BAR 0 */
#define IBF_CATAS_OFFSET	0x1f020
#define IBF_CATAS_WORDS		16
#define IBF_DOORBELL_BAR	2
#define IBF_CARD_SGES		64

/* The provider keeps its consumers within a card's limits, so the HCA behind has wide ones. */
#define IBF_CARD_PROFILE .max_wr = U16_MAX, .max_sge = IBF_CARD_SGES, .max_ud_sge = IBF_CARD_SGES, \
			 .max_lso_sge = IBF_CARD_SGES, .max_srq_sge = IBF_CARD_SGES - 1, \
			 .max_groups = 8192, .max_group_qps = 248, .comp_vectors = IBF_CARD_EQS

struct ibf_card_qp;
struct ibf_cqe;
struct ibf_work_queue;

/* The fields of a QP's primary path that moved between the models */
struct ibf_card_path {
	const struct mlx4_av *address;	/* but for its port, PD and SL */
	u8 port;			/* 0 if it is not given */
	u8 sl;
	u8 pkey_index;
	u8 timeout;
	u8 rnr_retry;
};

/* A send that has been copied into the card's buffer */
struct ibf_card_send {
	u64 id;
	u32 len;
	u8 opcode;
};

/* What cards with one kind of command interface share. All need the lock, unless they sleep. */
struct ibf_family {
	u8 entry_bytes;		/* that matter in a CQE or an EQE; the last holds the owner */
	u8 owner_bit;
	bool full_cqs;		/* the provider initialises a CQ, and may use every entry */

	void (*power_on)(struct ibf_card *card);	/* optional */
	void (*recovered)(struct ibf_card *card);	/* optional: a reset has ended */
	/* Returns false if the write was not to the command interface. */
	bool (*written)(struct ibf_card *card, const struct puppet_write *write);
	void (*run)(struct ibf_card *card, struct ibf_command *command); /* sleeps */
	/* Hands the HCA the send that is in the card's buffer. Returns false if it is bad. */
	bool (*post)(struct ibf_card_qp *qp, const struct ibf_card_send *send);
	void (*cq_event)(struct ibf_card *card, u32 eq, u32 cqn);
	/* For a QP, a CQ or an SRQ. The type is one of mlx4's, which mlx5 has kept. */
	void (*object_event)(struct ibf_card *card, u8 type, u32 number);
	void (*port_event)(struct ib_event *event);
};

struct ibf_model {
	const struct ibf_family *family;
	struct ibf_profile profile;	/* its name is the model's */
	struct puppet_identity identity;
	bool owner_flips;	/* an entry's owner bit is its lap's parity, and is never reset */
	bool plain_keys;	/* a key is a region's index, and not that rotated */
	bool points_at_addresses;	/* a datagram does not hold its address vector */
	bool can_lack_srqs;
	bool reports_changes;	/* of a port's settings; if not, the provider watches the SMPs */
	bool lacks_acceleration;
	u8 receive_header;	/* the bytes before the segments of a QP's receive */
	const struct ibf_handler *commands;	/* tried before the common ones */

	/* A write to a card that is running, other than to its command interface */
	void (*doorbell)(struct ibf_card *card, const struct puppet_write *write);
	/* These two read mlx4's QP context. This one fills in the queues and the PD, or fails. */
	bool (*find_queues)(struct ibf_card_qp *qp, const struct mlx4_qp_context *context);
	struct ibf_card_path (*path)(const struct mlx4_qp_context *context);
	/* Copies the oldest waiting send into the card's buffer, and moves on. */
	struct ibf_card_send (*next_send)(struct ibf_card_qp *qp);
	/* Moves on from the receive that is in the card's buffer. */
	void (*next_receive)(struct ibf_card *card, struct ibf_work_queue *queue);
	/* Fills in a zeroed CQE. Returns false if the completion needs none. */
	bool (*encode)(struct ibf_card_qp *qp, const struct ibf_cqe *cqe, u8 syndrome, void *entry);
};

extern const struct ibf_family ibf_hcr_family;
extern const struct ibf_model ibf_connectx5, ibf_connectx5_plain;
extern const struct ibf_model ibf_connectx3, ibf_arbel, ibf_tavor;

#endif
