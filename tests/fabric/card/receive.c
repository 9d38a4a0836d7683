// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/mlx4/device.h>
#include <linux/mlx4/srq.h>

#include "card/puppeteer.h"
#include "card/qp.h"
#include "card/receive.h"

static struct ibf_qp *own_qp(struct ibf_rq *rq)
{
	return container_of(rq, struct ibf_qp, own_rq);
}

void ibf_card_announce_receives(struct ibf_rq *rq, u32 count)
{
	struct ibf_hca *hca = to_hca(rq->pd->device);

	rq->waiting += count;
	if (rq->host->shared)
		hca->count.srq_wrs += count;
	else
		ibf_qp_count(own_qp(rq), IBF_RECV_WRS, count);
}

void ibf_card_look_at_rq(struct ibf_rq *rq)
{
	struct ibf_work_queue *queue = rq->host;
	__be32 count;

	/* The provider clears the record only after the reset. */
	if (!queue->shared && own_qp(rq)->state == IB_QPS_RESET)
		return;
	if (!queue->record) {
		ibf_puppeteer_catch_up();
	} else if (ibf_card_dma(to_hca(rq->pd->device), queue->record, &count, sizeof(count),
				false)) {
		ibf_card_announce_receives(rq, (u16)(be32_to_cpu(count) - queue->announced));
		queue->announced = be32_to_cpu(count);
	}
}

/* The work request's ID is its offset in the queue. A list that is not full ends in a bad key. */
void ibf_card_fetch_recv(struct ibf_rq *rq)
{
	static struct ib_sge sges[IBF_CARD_SGES];
	struct ibf_card *card = to_card(rq->pd->device);
	struct ibf_work_queue *queue = rq->host;
	struct ib_recv_wr wr = { .wr_id = queue->next, .sg_list = sges };
	u32 len = min_t(u32, queue->next_len ?: U32_MAX, BIT(queue->shift));
	u32 offset = queue->shared ? IBF_SEGMENT_BYTES : card->model->receive_header;

	ibf_work_queue_read(card, queue, queue->next, len);
	for (; offset < len; offset += IBF_SEGMENT_BYTES) {
		const struct mlx4_wqe_data_seg *segment = (void *)card->wqe + offset;

		if (segment->lkey == cpu_to_be32(MLX4_INVALID_LKEY))
			break;
		sges[wr.num_sge++] = ibf_card_sge(card, segment);
	}
	rq->waiting--;
	card->model->next_receive(card, queue);
	ibf_rq_add(rq, &wr);
}

/* For the ConnectX cards, whose shared queues are linked lists and whose others are rings */
void ibf_card_next_receive(struct ibf_card *card, struct ibf_work_queue *queue)
{
	const struct mlx4_wqe_srq_next_seg *link = (const void *)card->wqe;
	u32 index = queue->shared ? be16_to_cpu(link->next_wqe_index) :
				    (queue->next >> queue->shift) + 1;

	queue->next = (index % queue->size) << queue->shift;
}

static void report(struct ib_event *event, void *card)
{
	ibf_card_object_event(card, event->event, to_srq(event->element.srq)->number);
}

static void destroy(struct ibf_card *card, struct ibf_card_srq *srq)
{
	xa_erase(&card->srqs, srq->srq.number);
	ibf_destroy_srq(&srq->srq.ibsrq, NULL);
	ibf_ring_destroy(card, &srq->rq.ring);
	kfree(srq);
}

enum ibf_status ibf_card_add_srq(struct ibf_card *card, u32 number,
				 const struct ibf_work_queue *queue)
{
	struct ib_srq_init_attr init = {
		.attr.max_wr = IBF_RECEIVE_WINDOW,
		.attr.max_sge = BIT(queue->shift) / IBF_SEGMENT_BYTES - 1,
	};
	struct ibf_card_srq *srq;
	int err;

	if (xa_load(&card->srqs, number))
		return IBF_BAD_STATE;
	srq = kzalloc(sizeof(*srq), GFP_KERNEL);
	if (!srq)
		return IBF_INTERNAL_ERROR;
	srq->rq = *queue;
	srq->rq.shared = true;
	srq->srq.number = number;
	srq->srq.rq.host = &srq->rq;
	srq->srq.rq.host_size = queue->size;
	srq->srq.ibsrq.device = &card->hca->ibdev;
	srq->srq.ibsrq.pd = &ibf_card_pd(card)->ibpd;
	srq->srq.ibsrq.event_handler = report;
	srq->srq.ibsrq.srq_context = card;
	err = ibf_create_srq(&srq->srq.ibsrq, &init, NULL);
	if (err) {
		kfree(srq);
		return ibf_status_of(err);
	}
	err = xa_insert(&card->srqs, number, srq, GFP_KERNEL);
	if (err)
		destroy(card, srq);
	return ibf_status_of(err);
}

enum ibf_status ibf_card_drop_srq(struct ibf_card *card, struct ibf_command *command)
{
	struct ibf_card_srq *srq = xa_load(&card->srqs, command->number);

	if (!srq || ibf_card_qps_use(card, &srq->srq.ibsrq))
		return IBF_BAD_STATE;
	destroy(card, srq);
	return IBF_OK;
}

void ibf_card_forget_srqs(struct ibf_card *card)
{
	struct ibf_card_srq *srq;
	unsigned long number;

	xa_for_each(&card->srqs, number, srq)
		destroy(card, srq);
}
