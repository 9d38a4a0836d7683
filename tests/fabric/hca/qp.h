/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Queue pairs: their state machine, and the transport that moves their messages. */
#ifndef IBF_QP_H
#define IBF_QP_H

#include "hca/rc.h"
#include "hca/rq.h"
#include "hca/sq.h"

/* What ib_core needs for its MADs, however few SGEs the HCA has been given. */
#define IBF_MAD_SGES 2

struct ibf_transport {
	/* Checks and copies what a work request holds for this transport. */
	int (*prepare)(struct ibf_qp *qp, struct ibf_send *send, const struct ib_send_wr *wr);
	/* Takes one turn at the send queue. Returns how many packets it sent. */
	unsigned int (*send)(struct ibf_qp *qp);
	void (*receive)(struct ibf_qp *qp, const struct ibf_packet *pkt);

	/* Optional, for a transport with state of its own */
	int (*init)(struct ibf_qp *qp);		/* sleeps */
	void (*start)(struct ibf_qp *qp);	/* from RTR to RTS */
	void (*flush)(struct ibf_qp *qp);	/* at every turn in ERR */
	void (*reset)(struct ibf_qp *qp);
	void (*free)(struct ibf_qp *qp);	/* sleeps; also if init failed or never ran */
};

/* mlx5's accelerated path splits a datagram QP into parts. Each is a QP here. */
enum ibf_role {
	IBF_WHOLE,
	IBF_UNDERLAY,	/* has the number and the keys, and no queues */
	IBF_SENDER,
	IBF_RECEIVER,
};

struct ibf_qp {
	struct ib_qp ibqp;
	struct ibf_hca *hca;
	struct ibf_nic *nic;		/* NULL until the QP has been given a port */
	struct ibf_owner *owner;
	const struct ibf_transport *transport;
	struct list_head list;
	struct hlist_node hash;
	u32 create_flags;
	bool signal_all;
	enum ibf_role role;
	u32 underlay;			/* the number of the QP for which a sender sends */

	enum ib_qp_state state;
	/* A provider hears of SQE and ERR only when it is asked to query the QP. */
	enum ib_qp_state cached_state;
	bool reached_rts;
	bool forgotten;			/* it is being destroyed, and polls no longer know it */
	struct ib_qp_attr attr;		/* its PSNs run free */

	struct ibf_sq sq;
	struct ibf_rq own_rq;
	struct ibf_rq *rq;		/* own_rq, or an SRQ's */
	struct ibf_requester requester;
	struct ibf_responder responder;
	struct ibf_job job;
	struct ibf_timer flush_timer;
	struct ibf_irq irq;
};

static inline struct ibf_qp *to_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct ibf_qp, ibqp);
}

static inline bool ibf_qp_is_mad(const struct ibf_qp *qp)
{
	return qp->ibqp.qp_type == IB_QPT_SMI || qp->ibqp.qp_type == IB_QPT_GSI;
}

static inline bool ibf_qp_can_fail(const struct ibf_qp *qp)
{
	return qp->state != IB_QPS_RESET && qp->state != IB_QPS_ERR;
}

static inline u32 ibf_qp_path_mtu(const struct ibf_qp *qp)
{
	return ib_mtu_enum_to_int(qp->attr.path_mtu);
}

static inline u32 ibf_qp_packets(const struct ibf_qp *qp, u32 message_len)
{
	return DIV_ROUND_UP(message_len, ibf_qp_path_mtu(qp)) ?: 1;
}

static inline u16 ibf_qp_pkey(const struct ibf_qp *qp)
{
	return qp->nic->port->pkeys[qp->attr.pkey_index];
}

static inline void ibf_qp_count(struct ibf_qp *qp, enum ibf_counter counter, u32 n)
{
	if (!ibf_qp_is_mad(qp))
		qp->nic->counters[counter] += n;
}

static inline void ibf_qp_count_arrival(struct ibf_qp *qp, const struct ibf_packet *pkt)
{
	ibf_qp_count(qp, IBF_RX_PACKETS, 1);
	ibf_qp_count(qp, IBF_RX_BYTES, pkt->len);
}

static inline void ibf_qp_drop(struct ibf_qp *qp, enum ibf_counter cause)
{
	qp->nic->counters[cause]++;
}

struct ibf_qp *ibf_qp_find(struct ibf_hca *hca, u32 qpn);
void ibf_qp_violation(struct ibf_qp *qp, enum ibf_rule rule, const char *what);
void ibf_qp_receive(struct ibf_qp *qp, const struct ibf_packet *pkt);
void ibf_qp_event(struct ibf_qp *qp, enum ib_event_type event);
void ibf_qp_fail(struct ibf_qp *qp);
void ibf_qp_reset(struct ibf_qp *qp);
bool ibf_qp_values_are_valid(struct ibf_qp *qp, const struct ib_qp_attr *attr, int mask);
void ibf_qp_move(struct ibf_qp *qp, enum ib_qp_state to, const struct ib_qp_attr *attr, int mask);

int ibf_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
int ibf_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int ibf_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		 struct ib_qp_init_attr *init);
int ibf_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);

#endif
