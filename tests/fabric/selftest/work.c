// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Calls of the data path. Work requests are staged one by one, then posted as a chain. */

#include "selftest.h"

#define MAX_CHAIN	32
#define MAX_SGES	(MAX_WORDS / 3)

static struct {
	union {
		struct ib_ud_wr send;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
	};
	struct ib_recv_wr recv;
	struct ib_sge sges[MAX_SGES];
	u8 header[256];
} chain[MAX_CHAIN];
static int chain_len;

/* Stages a request in both forms; the post decides which is used. */
static int stage(struct call *call)
{
	struct ib_ud_wr *send;
	struct ib_sge *sge;
	struct object *ah;

	if (chain_len == MAX_CHAIN)
		return -ENOSPC;
	send = &chain[chain_len].send;
	*send = (struct ib_ud_wr) { .wr.sg_list = chain[chain_len].sges };
	send->wr.wr_id = take(call);
	send->wr.opcode = take(call);
	send->wr.send_flags = take(call);
	ah = take_object(call, AH);
	send->ah = ah ? ah->ah : NULL;
	send->remote_qpn = take(call);
	send->remote_qkey = take(call);
	send->mss = take(call);
	send->header = chain[chain_len].header;
	send->hlen = take_bytes(call, send->header, sizeof(chain[0].header));
	for (sge = send->wr.sg_list; call->taken < call->count; sge++, send->wr.num_sge++) {
		sge->addr = take(call);
		sge->length = take(call);
		sge->lkey = take(call);
	}
	chain[chain_len].recv = (struct ib_recv_wr) {
		.wr_id = send->wr.wr_id,
		.sg_list = send->wr.sg_list,
		.num_sge = send->wr.num_sge,
	};
	if (chain_len++) {
		chain[chain_len - 2].send.wr.next = &send->wr;
		chain[chain_len - 2].recv.next = &chain[chain_len - 1].recv;
	}
	return 0;
}

/* Gives the request that was staged last what its opcode needs to name a region. */
static int aim(struct call *call)
{
	struct object *mr = take_object(call, MR);
	u32 key = take(call);
	int last = chain_len - 1;

	if (last < 0)
		return -EBADMSG;
	if (mr) {
		chain[last].reg.mr = mr->mr;
		chain[last].reg.key = key;
		chain[last].reg.access = take(call);
	} else {
		chain[last].rdma.wr.ex.invalidate_rkey = key;
		chain[last].rdma.rkey = key;
		chain[last].rdma.remote_addr = take(call);
	}
	return 0;
}

/* A refused post is a reply, not an error: its errno, and the request that was refused. */
static int posted(int err, u64 bad_wr_id)
{
	reply("%d %llu\n", -err, bad_wr_id);
	/* What the HCA needs later it must have copied by now. */
	memset(chain, 0xee, chain_len * sizeof(chain[0]));
	chain_len = 0;
	return 0;
}

static int post_send(struct call *call)
{
	struct object *qp = take_object(call, QP);
	const struct ib_send_wr *bad;
	int err;

	if (!qp || !chain_len)
		return -EBADMSG;
	err = ib_post_send(qp->qp, &chain[0].send.wr, &bad);
	return posted(err, err ? bad->wr_id : 0);
}

static int post_recv(struct call *call)
{
	struct object *qp = take_object(call, QP), *srq = take_object(call, SRQ);
	const struct ib_recv_wr *bad;
	int err;

	if ((!qp && !srq) || !chain_len)
		return -EBADMSG;
	err = qp ? ib_post_recv(qp->qp, &chain[0].recv, &bad) :
		   ib_post_srq_recv(srq->srq, &chain[0].recv, &bad);
	return posted(err, err ? bad->wr_id : 0);
}

static int poll(struct call *call)
{
	struct object *cq = take_object(call, CQ);
	struct ib_wc wc;

	if (!cq)
		return -EBADMSG;
	for (u64 left = take(call); left && ib_poll_cq(cq->cq, 1, &wc) == 1; left--)
		reply("%llu %u %u %u %u %u %u %u %u\n", wc.wr_id, wc.status, wc.qp->qp_num,
		      wc.vendor_err, wc.opcode, wc.byte_len, wc.wc_flags, wc.src_qp, wc.slid);
	return 0;
}

static int arm(struct call *call)
{
	struct object *cq = take_object(call, CQ);

	if (!cq)
		return -EBADMSG;
	reply("%d", ib_req_notify_cq(cq->cq, take(call)));
	return 0;
}

static int write_buffer(struct call *call)
{
	struct object *object = take_object(call, BUFFER);

	if (!object || take_bytes(call, object->buffer.bytes, object->buffer.size) < 0)
		return -EBADMSG;
	if (take(call))
		ib_dma_sync_single_for_device(object->device, object->buffer.dma,
					      object->buffer.size, DMA_BIDIRECTIONAL);
	return 0;
}

static int read_buffer(struct call *call)
{
	struct object *object = take_object(call, BUFFER);
	const u32 step = 64;	/* the most that %*ph prints */

	if (!object)
		return -EBADMSG;
	if (take(call))
		ib_dma_sync_single_for_cpu(object->device, object->buffer.dma, object->buffer.size,
					   DMA_BIDIRECTIONAL);
	for (u32 at = 0; at < object->buffer.size; at += step)
		reply("%*phN", (int)min(step, object->buffer.size - at), object->buffer.bytes + at);
	return 0;
}

const struct command work_commands[] = {
	{ "stage", stage },
	{ "aim", aim },
	{ "post_send", post_send },
	{ "post_recv", post_recv },
	{ "poll", poll },
	{ "arm", arm },
	{ "write", write_buffer },
	{ "read", read_buffer },
	{}
};
