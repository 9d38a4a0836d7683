/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Send queues. */
#ifndef IBF_SQ_H
#define IBF_SQ_H

#include "hca/memory.h"
#include "hca/mr.h"

#define IBF_LSO_HEADER_MAX 124

struct ibf_ud_send {
	struct rdma_ah_attr address;
	const struct ib_ah *ah;		/* only to compare with; NULL once it has been revoked */
	u32 qpn;
	u32 qkey;
	u16 pkey_index;
	bool port_was_active;		/* at the post */
	u16 mss;
	u8 header_len;
	u8 header[IBF_LSO_HEADER_MAX];
};

struct ibf_rc_send {
	u32 psn;			/* of its first packet */
	u32 packets;			/* of a read, those that answer it; 0 for local work */
	enum ib_wc_status status;	/* if it has failed and awaits its turn to say so */
	union {
		struct ibf_range remote;	/* its length is the list's */
		struct ibf_registration registration;
	};
};

struct ibf_send {
	u64 wr_id;
	enum ib_wr_opcode opcode;
	unsigned int flags;
	struct ibf_sgl sgl;
	union {
		struct ibf_ud_send ud;
		struct ibf_rc_send rc;
	};
};

/* The indices run free: tail <= done <= head. */
struct ibf_sq {
	struct ibf_send *ring;
	struct ib_sge *sges;
	u32 size;
	u32 max_sge;
	u32 head;	/* posted */
	u32 done;	/* finished by the HCA */
	u32 tail;	/* known to the consumer to be finished */

	/* Only on a card: the size of the queue in host memory, and what has yet to be fetched */
	u32 host_size;
	u32 waiting;
};

static inline struct ibf_send *ibf_sq_slot(const struct ibf_sq *sq, u32 index)
{
	return &sq->ring[index & (sq->size - 1)];
}

int ibf_sq_init(struct ibf_sq *sq, u32 size, u32 max_sge); /* sleeps */
void ibf_sq_free(struct ibf_sq *sq); /* sleeps */
int ibf_sq_add(struct ibf_qp *qp, const struct ib_send_wr *wr);
bool ibf_sq_fetch(struct ibf_qp *qp);
void ibf_sq_complete(struct ibf_qp *qp, enum ib_wc_status status);
void ibf_sq_flush(struct ibf_qp *qp);

int ibf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);

#endif
