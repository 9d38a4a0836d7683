// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Calls that create, change and destroy objects. A handle is an index, and is never reused. */

#include "selftest.h"

#define COMPLETION_EVENT 100

static struct object objects[512];
static unsigned int last_handle;

static DEFINE_SPINLOCK(events_lock);
static struct {
	unsigned int handle, event;
	bool in_hardirq;
} events[1024];
static unsigned int num_events;

struct object *take_object(struct call *call, enum kind kind)
{
	u64 handle = take(call);

	return handle <= last_handle && objects[handle].kind == kind ? &objects[handle] : NULL;
}

/* The slot that the object being created will get. */
static struct object *next_object(void)
{
	return &objects[last_handle + 1];
}

static int created(enum kind kind, struct ib_device *device, const void *result)
{
	if (IS_ERR(result))
		return PTR_ERR(result);
	next_object()->kind = kind;
	next_object()->device = device;
	reply("%u ", ++last_handle);
	return 0;
}

static void record(const struct object *object, unsigned int event)
{
	unsigned long flags;

	spin_lock_irqsave(&events_lock, flags);
	if (num_events < ARRAY_SIZE(events)) {
		events[num_events].handle = object - objects;
		events[num_events].event = event;
		events[num_events++].in_hardirq = in_hardirq();
	}
	spin_unlock_irqrestore(&events_lock, flags);
}

static void on_device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	record(container_of(handler, struct object, handler), event->event);
}

static void on_event(struct ib_event *event, void *object)
{
	record(object, event->event);
}

static void on_completion(struct ib_cq *cq, void *object)
{
	record(object, COMPLETION_EVENT);
}

static int list_events(struct call *call)
{
	u64 handle = take(call);

	spin_lock_irq(&events_lock);
	for (unsigned int i = 0; i < num_events; i++)
		if (events[i].handle == handle)
			reply("%u %d\n", events[i].event, events[i].in_hardirq);
	spin_unlock_irq(&events_lock);
	return 0;
}

static int open_device(struct ib_device *device)
{
	INIT_IB_EVENT_HANDLER(&next_object()->handler, device, on_device_event);
	ib_register_event_handler(&next_object()->handler);
	created(DEVICE, device, NULL);
	reply("%d %d %d %d", !!device->dma_device, device->attrs.max_send_sge,
	      device->attrs.max_srq_sge, !!(device->attrs.device_cap_flags & IB_DEVICE_UD_IP_CSUM));
	return 0;
}

static int create_pd(struct ib_device *device)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);

	next_object()->pd = pd;
	return created(PD, device, pd);
}

static int create_cq(struct ib_pd *pd, struct call *call)
{
	struct ib_cq_init_attr attr = { .cqe = take(call) };
	struct ib_cq *cq = ib_create_cq(pd->device, on_completion, on_event, next_object(), &attr);

	next_object()->cq = cq;
	if (created(CQ, pd->device, cq))
		return PTR_ERR(cq);
	reply("%d", cq->cqe);
	return 0;
}

static int create_srq(struct ib_pd *pd, struct call *call)
{
	struct ib_srq_init_attr init = { .event_handler = on_event, .srq_context = next_object() };

	init.attr.max_wr = take(call);
	init.attr.max_sge = take(call);
	next_object()->srq = ib_create_srq(pd, &init);
	return created(SRQ, pd->device, next_object()->srq);
}

static int create_qp(struct ib_pd *pd, struct call *call)
{
	struct object *send_cq = take_object(call, CQ), *recv_cq = take_object(call, CQ);
	struct object *srq = take_object(call, SRQ);
	struct ib_qp_init_attr init = {
		.event_handler = on_event,
		.qp_context = next_object(),
		.send_cq = send_cq ? send_cq->cq : NULL,
		.recv_cq = recv_cq ? recv_cq->cq : NULL,
		.srq = srq ? srq->srq : NULL,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
	};
	struct ib_qp *qp;

	init.qp_type = take(call);
	init.create_flags = take(call);
	init.cap.max_send_wr = take(call);
	init.cap.max_recv_wr = take(call);
	init.cap.max_send_sge = take(call);
	init.cap.max_recv_sge = init.cap.max_send_sge;
	init.cap.max_inline_data = take(call);
	qp = ib_create_qp(pd, &init);
	next_object()->qp = qp;
	if (created(QP, pd->device, qp))
		return PTR_ERR(qp);
	reply("%u %u %u", qp->qp_num, init.cap.max_send_wr, init.cap.max_recv_wr);
	return 0;
}

static void take_address(struct call *call, struct rdma_ah_attr *attr)
{
	union ib_gid dgid;

	attr->type = RDMA_AH_ATTR_TYPE_IB;
	rdma_ah_set_port_num(attr, take(call));
	rdma_ah_set_dlid(attr, take(call));
	if (take_bytes(call, &dgid, sizeof(dgid)) == sizeof(dgid))
		rdma_ah_set_grh(attr, &dgid, 0, 0, 1, 0);
}

static int create_ah(struct ib_pd *pd, struct call *call)
{
	struct rdma_ah_attr attr = {};

	take_address(call, &attr);
	next_object()->ah = rdma_create_ah(pd, &attr, 0);
	return created(AH, pd->device, next_object()->ah);
}

static int create_buffer(struct ib_pd *pd, struct call *call)
{
	u32 size = take(call);
	/* Two mappings may not share a cache line. */
	u8 *bytes = kzalloc(L1_CACHE_ALIGN(size), GFP_KERNEL);
	u64 dma;

	if (!bytes)
		return -ENOMEM;
	dma = ib_dma_map_single(pd->device, bytes, size, DMA_BIDIRECTIONAL);
	if (ib_dma_mapping_error(pd->device, dma)) {
		kfree(bytes);
		return -ENOMEM;
	}
	next_object()->buffer.bytes = bytes;
	next_object()->buffer.size = size;
	next_object()->buffer.dma = dma;
	created(BUFFER, pd->device, NULL);
	reply("%llu %u", dma, pd->local_dma_lkey);
	return 0;
}

/* A region that is mapped to part of a buffer, and not yet registered. */
static int create_mr(struct ib_pd *pd, struct call *call)
{
	struct object *object = take_object(call, BUFFER);
	struct scatterlist sg;
	struct ib_mr *mr;

	if (!object)
		return -EBADMSG;
	sg_init_table(&sg, 1);
	sg_dma_address(&sg) = object->buffer.dma + take(call);
	sg_dma_len(&sg) = take(call);
	mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, take(call));
	next_object()->mr = mr;
	if (created(MR, pd->device, mr))
		return PTR_ERR(mr);
	ib_map_mr_sg(mr, &sg, 1, NULL, PAGE_SIZE);
	reply("%llu %llu %u", mr->iova, mr->length, mr->rkey);
	return 0;
}

static int attach(struct ib_pd *pd, struct call *call)
{
	struct object *qp = take_object(call, QP), *new = next_object();

	if (!qp || take_bytes(call, &new->attach.mgid, sizeof(union ib_gid)) < 0)
		return -EBADMSG;
	new->attach.qp = qp->qp;
	new->attach.mlid = take(call);
	return ib_attach_mcast(qp->qp, &new->attach.mgid, new->attach.mlid) ?:
	       created(ATTACH, pd->device, NULL);
}

static int create(struct call *call)
{
	static int (*const in_pd[])(struct ib_pd *pd, struct call *call) = {
		[CQ] = create_cq, [SRQ] = create_srq, [QP] = create_qp, [AH] = create_ah,
		[BUFFER] = create_buffer, [ATTACH] = attach, [MR] = create_mr,
	};
	u64 kind = take(call);
	struct object *pd;

	if (last_handle == ARRAY_SIZE(objects) - 1)
		return -ENOSPC;
	if (kind == DEVICE || kind == PD) {
		struct ib_device *device = find_device(call->text);

		if (!device)
			return -ENODEV;
		return kind == PD ? create_pd(device) : open_device(device);
	}
	pd = take_object(call, PD);
	if (!pd || kind >= ARRAY_SIZE(in_pd) || !in_pd[kind])
		return -EBADMSG;
	return in_pd[kind](pd->pd, call);
}

static int modify_qp(struct call *call)
{
	struct object *qp = take_object(call, QP);
	struct ib_qp_attr attr = {};
	int mask = take(call);

	attr.qp_state = take(call);
	attr.cur_qp_state = take(call);
	attr.pkey_index = take(call);
	attr.qkey = take(call);
	attr.sq_psn = take(call);
	attr.rq_psn = take(call);
	attr.dest_qp_num = take(call);
	attr.path_mtu = take(call);
	attr.timeout = take(call);
	attr.retry_cnt = take(call);
	attr.rnr_retry = take(call);
	attr.min_rnr_timer = take(call);
	attr.qp_access_flags = take(call);
	take_address(call, &attr.ah_attr);
	attr.max_rd_atomic = take(call);
	attr.max_dest_rd_atomic = take(call);
	attr.port_num = attr.ah_attr.port_num;
	return qp ? ib_modify_qp(qp->qp, &attr, mask) : -EBADMSG;
}

static int query_qp(struct call *call)
{
	struct object *qp = take_object(call, QP);
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;
	int err = qp ? ib_query_qp(qp->qp, &attr, IB_QP_STATE, &init) : -EBADMSG;

	if (!err)
		reply("%d", attr.qp_state);
	return err;
}

static int moderate(struct call *call)
{
	struct object *cq = take_object(call, CQ);
	u16 count = take(call);

	return cq ? rdma_set_cq_moderation(cq->cq, count, take(call)) : -EBADMSG;
}

static int limit_srq(struct call *call)
{
	struct object *srq = take_object(call, SRQ);
	struct ib_srq_attr attr = { .srq_limit = take(call) };

	return srq ? ib_modify_srq(srq->srq, &attr, IB_SRQ_LIMIT) : -EBADMSG;
}

/* Names another MLID than the attach did, which the HCA has to ignore. */
static int detach(struct object *object)
{
	int err = ib_detach_mcast(object->attach.qp, &object->attach.mgid, object->attach.mlid ^ 1);

	/* Take back the use that ib_core counted for a second attach, or the QP could never go. */
	if (err == -EINVAL) {
		atomic_dec(&object->attach.qp->usecnt);
		object->kind = NONE;
	}
	return err;
}

static int release(struct object *object)
{
	switch (object->kind) {
	case DEVICE:
		ib_unregister_event_handler(&object->handler);
		return 0;
	case PD:
		return ib_dealloc_pd_user(object->pd, NULL);
	case CQ:
		return ib_destroy_cq_user(object->cq, NULL);
	case SRQ:
		return ib_destroy_srq_user(object->srq, NULL);
	case QP:
		return ib_destroy_qp(object->qp);
	case AH:
		return rdma_destroy_ah_user(object->ah, 0, NULL);
	case BUFFER:
		ib_dma_unmap_single(object->device, object->buffer.dma, object->buffer.size,
				    DMA_BIDIRECTIONAL);
		kfree(object->buffer.bytes);
		return 0;
	case MR:
		return ib_dereg_mr(object->mr);
	case ATTACH:
		return detach(object);
	default:
		return -EBADMSG;
	}
}

static int destroy_object(struct object *object)
{
	int err = release(object);

	if (!err)
		object->kind = NONE;
	return err;
}

static int destroy(struct call *call)
{
	u64 handle = take(call);

	return handle <= last_handle ? destroy_object(&objects[handle]) : -EBADMSG;
}

void destroy_objects(struct ib_device *device)
{
	static const enum kind order[] = { ATTACH, QP, MR, AH, SRQ, CQ, BUFFER, PD, DEVICE };

	for (int i = 0; i < ARRAY_SIZE(order); i++)
		for (unsigned int handle = 1; handle <= last_handle; handle++)
			if (objects[handle].kind == order[i] && objects[handle].device == device)
				destroy_object(&objects[handle]);
}

const struct command object_commands[] = {
	{ "create", create },
	{ "destroy", destroy },
	{ "modify_qp", modify_qp },
	{ "query_qp", query_qp },
	{ "moderate", moderate },
	{ "limit_srq", limit_srq },
	{ "events", list_events },
	{}
};
