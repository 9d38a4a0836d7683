// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/bitfield.h>
#include <linux/mlx4/cq.h>

#include "card/cq.h"
#include "card/puppeteer.h"
#include "card/qp.h"

#define DOORBELL_SEQUENCE	GENMASK(29, 28)
#define DOORBELL_OP		GENMASK(27, 24)
#define OP_ARM_SOLICITED	1
#define UNKNOWN_SYNDROME	0xff

static struct ibf_card_cq *to_card_cq(struct ibf_cq *cq)
{
	return container_of(cq, struct ibf_card_cq, cq);
}

/* The consumer's index may be cut to 24 bits. */
static u32 polled_up_to(const struct ibf_cq *cq, __be32 index)
{
	return cq->head - ((cq->head - be32_to_cpu(index)) & IBF_24_BITS);
}

/* The provider counts events. An arming from before it had heard of the last one is void. */
void ibf_card_arm_cq(struct ibf_card *card, u32 number, __be32 order, __be32 polled)
{
	struct ibf_card_cq *cq = xa_load(&card->cqs, number);
	u32 head = be32_to_cpu(order);
	bool solicited = FIELD_GET(DOORBELL_OP, head) == OP_ARM_SOLICITED;

	if (!cq || (cq->sequence_spent && cq->sequence == FIELD_GET(DOORBELL_SEQUENCE, head)))
		return;
	cq->sequence = FIELD_GET(DOORBELL_SEQUENCE, head);
	cq->sequence_spent = false;
	ibf_cq_arm(&cq->cq, solicited ? IB_CQ_SOLICITED : IB_CQ_NEXT_COMP,
		   polled_up_to(&cq->cq, polled));
}

void ibf_card_cq_doorbell(struct ibf_card *card, const struct puppet_write *write)
{
	ibf_card_arm_cq(card, be24_to_cpu(write->words[0]), write->words[0], write->words[1]);
}

void ibf_card_look_at_cq(struct ibf_cq *cq)
{
	u64 record = to_card_cq(cq)->layout.record;
	__be32 index;

	if (!record)
		ibf_puppeteer_catch_up();
	else if (ibf_card_dma(cq->hca, record, &index, sizeof(index), false))
		cq->tail = polled_up_to(cq, index);
}

static u8 syndrome(enum ib_wc_status status)
{
	static const u8 syndromes[] = {
		[IB_WC_LOC_LEN_ERR] = MLX4_CQE_SYNDROME_LOCAL_LENGTH_ERR,
		[IB_WC_LOC_QP_OP_ERR] = MLX4_CQE_SYNDROME_LOCAL_QP_OP_ERR,
		[IB_WC_LOC_PROT_ERR] = MLX4_CQE_SYNDROME_LOCAL_PROT_ERR,
		[IB_WC_WR_FLUSH_ERR] = MLX4_CQE_SYNDROME_WR_FLUSH_ERR,
		[IB_WC_MW_BIND_ERR] = MLX4_CQE_SYNDROME_MW_BIND_ERR,
		[IB_WC_BAD_RESP_ERR] = MLX4_CQE_SYNDROME_BAD_RESP_ERR,
		[IB_WC_LOC_ACCESS_ERR] = MLX4_CQE_SYNDROME_LOCAL_ACCESS_ERR,
		[IB_WC_REM_INV_REQ_ERR] = MLX4_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
		[IB_WC_REM_ACCESS_ERR] = MLX4_CQE_SYNDROME_REMOTE_ACCESS_ERR,
		[IB_WC_REM_OP_ERR] = MLX4_CQE_SYNDROME_REMOTE_OP_ERR,
		[IB_WC_RETRY_EXC_ERR] = MLX4_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
		[IB_WC_RNR_RETRY_EXC_ERR] = MLX4_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
		[IB_WC_REM_ABORT_ERR] = MLX4_CQE_SYNDROME_REMOTE_ABORTED_ERR,
	};

	if (!status)
		return 0;
	return (status < ARRAY_SIZE(syndromes) ? syndromes[status] : 0) ?: UNKNOWN_SYNDROME;
}

bool ibf_card_complete(struct ibf_cq *cq, const struct ibf_cqe *cqe)
{
	const struct ibf_cq_layout *layout = &to_card_cq(cq)->layout;
	struct ibf_card_qp *qp = to_card_qp(to_qp(cqe->wc.qp));
	struct ibf_card *card = cq->hca->card;
	u8 entry[2 * IBF_ENTRY_BYTES] __aligned(8) = {};
	bool needed = card->model->encode(qp, cqe, syndrome(cqe->wc.status), entry);

	if (cqe->is_send)
		qp->send_failed = cqe->wc.status;
	if (needed)
		ibf_card_produce(card, &layout->ring, layout->size, cq->head, entry);
	return needed;
}

static void interrupt(struct ib_cq *ibcq, void *context)
{
	struct ibf_card_cq *cq = to_card_cq(to_cq(ibcq));
	struct ibf_card *card = context;

	cq->sequence_spent = true;
	card->model->family->cq_event(card, cq->layout.eq, cq->cq.number);
}

static void report(struct ib_event *event, void *card)
{
	ibf_card_object_event(card, event->event, to_cq(event->element.cq)->number);
}

static void destroy(struct ibf_card *card, struct ibf_card_cq *cq)
{
	xa_erase(&card->cqs, cq->cq.number);
	ibf_destroy_cq(&cq->cq.ibcq, NULL);
	ibf_ring_destroy(card, &cq->layout.ring);
	kfree(cq);
}

enum ibf_status ibf_card_add_cq(struct ibf_card *card, u32 number,
				const struct ibf_cq_layout *layout)
{
	struct ib_cq_init_attr attr = { .cqe = layout->size - 1 ?: 1, .comp_vector = layout->eq };
	struct ibf_card_cq *cq;
	int err;

	if (xa_load(&card->cqs, number))
		return IBF_BAD_STATE;
	cq = kzalloc(sizeof(*cq), GFP_KERNEL);
	if (!cq)
		return IBF_INTERNAL_ERROR;
	cq->layout = *layout;
	cq->layout.ring.wide = card->wide_cqes;
	cq->cq.number = number;
	cq->cq.moderation_count = layout->moderation_count;
	cq->cq.moderation_us = layout->moderation_us;
	cq->cq.ibcq.device = &card->hca->ibdev;
	cq->cq.ibcq.res.kern_name = ibf_card_pd(card)->owner->name;
	cq->cq.ibcq.comp_handler = interrupt;
	cq->cq.ibcq.event_handler = report;
	cq->cq.ibcq.cq_context = card;
	err = ibf_create_cq(&cq->cq.ibcq, &attr, NULL);
	if (err) {
		kfree(cq);
		return ibf_status_of(err);
	}
	cq->cq.ibcq.cqe = layout->size - !card->model->family->full_cqs;
	ibf_card_own_ring(card, &cq->layout.ring, layout->size);
	err = xa_insert(&card->cqs, number, cq, GFP_KERNEL);
	if (err)
		destroy(card, cq);
	return ibf_status_of(err);
}

enum ibf_status ibf_card_drop_cq(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_cq *cq = xa_load(&card->cqs, command->number);

	if (!cq || ibf_card_qps_use(card, &cq->cq.ibcq))
		return IBF_BAD_STATE;
	destroy(card, cq);
	return IBF_OK;
}

void ibf_card_forget_cqs(struct ibf_card *card)
{
	struct ibf_card_cq *cq;
	unsigned long number;

	xa_for_each(&card->cqs, number, cq)
		destroy(card, cq);
}
