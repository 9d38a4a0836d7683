/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The reliable connected transport: the state of its two halves, and what they share. */
#ifndef IBF_RC_H
#define IBF_RC_H

#include "hca/rq.h"

#define IBF_AETH_KIND		0xe0
#define IBF_AETH_ACK		0x00
#define IBF_AETH_RNR		0x20
#define IBF_AETH_NAK		0x60
#define IBF_AETH_VALUE		0x1f
#define IBF_ACK			(IBF_AETH_ACK | IBF_AETH_VALUE)	/* with no credit count */
#define IBF_NAK_SEQUENCE	(IBF_AETH_NAK | 0)
#define IBF_NAK_INVALID		(IBF_AETH_NAK | 1)
#define IBF_NAK_ACCESS		(IBF_AETH_NAK | 2)
#define IBF_NAK_OPERATION	(IBF_AETH_NAK | 3)

/* A longer read is asked for in pieces, so that each can be answered at once. */
#define IBF_READ_PACKETS	8

struct ibf_send;

/* The PSNs run free, and are cut to 24 bits on the wire: unacked <= next_psn <= high_psn. */
struct ibf_requester {
	u32 next;	/* the send that next_psn belongs to */
	u32 unacked;
	u32 next_psn;	/* goes back for a retry */
	u32 high_psn;	/* the first that has never been sent */
	u8 retries;	/* used up since the last progress */
	u8 rnr_retries;
	bool rnr_wait;	/* the timer is the RNR timer, not the ACK timer */
	struct ibf_timer timer;
};

struct ibf_responder {
	bool established;
	bool refused;		/* a NAK is out: keep quiet until the expected PSN comes */
	u32 messages;
	bool receiving;		/* recv holds a buffer, filled up to offset */
	struct ibf_recv recv;
	u32 offset;
	struct ibf_range write;	/* what is left of an RDMA write */
	bool last_wqe_reached;
	struct ibf_timer last_wqe_timer;
};

extern const struct ibf_transport ibf_rc_transport;

/* How far a PSN from the wire is ahead of one of ours. */
static inline int ibf_psn_distance(u32 theirs, u32 ours)
{
	return sign_extend32(theirs - ours, 23);
}

void ibf_rc_transmit(struct ibf_qp *qp, struct ibf_packet *pkt);
int ibf_rc_prepare(struct ibf_qp *qp, struct ibf_send *send, const struct ib_send_wr *wr);
enum ib_wc_status ibf_rc_run_locally(struct ibf_qp *qp, const struct ibf_send *send);

void ibf_requester_init(struct ibf_qp *qp);
void ibf_requester_start(struct ibf_qp *qp);
unsigned int ibf_requester_send(struct ibf_qp *qp);
void ibf_requester_receive(struct ibf_qp *qp, const struct ibf_packet *pkt);

int ibf_responder_init(struct ibf_qp *qp); /* sleeps */
void ibf_responder_receive(struct ibf_qp *qp, const struct ibf_packet *pkt);
void ibf_responder_flush(struct ibf_qp *qp);
void ibf_responder_reset(struct ibf_qp *qp);

#endif
