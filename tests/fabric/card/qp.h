/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A card's queue pairs. */
#ifndef IBF_CARD_QP_H
#define IBF_CARD_QP_H

#include "card/card.h"
#include "hca/qp.h"

enum ibf_transition {
	IBF_RST2INIT, IBF_INIT2INIT, IBF_INIT2RTR, IBF_RTR2RTS, IBF_RTS2RTS, IBF_SQERR2RTS
};

/* What steering has learned of the packet that a receiver is about to complete */
struct ibf_arrival {
	u32 underlay;
	u32 hash;
	u8 hash_type;
	__sum16 sum;
};

struct ibf_card_qp {
	struct ibf_qp qp;
	struct ibf_card *card;
	u32 number;		/* the card's, which differs for QP0 and QP1 */
	u32 pd;
	bool signal_all;
	u32 send_bytes;		/* of its longest request */
	struct ibf_work_queue sq;
	struct ibf_work_queue rq;

	/* Only on InfiniHost */
	u32 first_send;		/* its offset in the ring */
	u8 next_opcode;		/* of the oldest send that is waiting ... */
	bool next_starts_chain;	/* ... and whether a doorbell named it */
	bool send_failed;	/* the latest completion of a send was an error */

	/* Only on ConnectX-5 */
	bool offloads;		/* its sends have a segment for them */
	bool blocks_loopback;
	u32 root;		/* an underlay's first flow table */
	struct ibf_arrival arrival;
};

static inline struct ibf_card_qp *to_card_qp(struct ibf_qp *qp)
{
	return container_of(qp, struct ibf_card_qp, qp);
}

static inline struct ibf_card_qp *ibf_card_qp_of(struct ibf_card *card,
						 const struct ibf_command *command)
{
	return xa_load(&card->qps, command->number & IBF_24_BITS);
}

/* A command names the port only if it is to change, and ConnectX-3 only on the way to RTR. */
static inline u8 ibf_card_qp_port(const struct ibf_card_qp *qp, u8 named)
{
	return named ?: qp->qp.nic ? qp->qp.nic->port->number : 1;
}

/* These sleep. */
bool ibf_card_find_neighbours(struct ibf_card_qp *qp, u32 send_cqn, u32 recv_cqn, u32 srqn);
enum ibf_status ibf_card_install_qp(struct ibf_card_qp *qp, u32 port);
void ibf_card_free_qp(struct ibf_card_qp *qp);
enum ibf_status ibf_card_change_qp(struct ibf_card_qp *qp, enum ibf_transition transition,
				   const struct ib_qp_attr *attr, u32 changes);
enum ibf_status ibf_card_fail_qp(struct ibf_card *card, struct ibf_command *command);
enum ibf_status ibf_card_drop_qp(struct ibf_card *card, struct ibf_command *command);
bool ibf_card_qps_use(struct ibf_card *card, const void *cq_or_srq);
void ibf_card_forget_qps(struct ibf_card *card);

#endif
