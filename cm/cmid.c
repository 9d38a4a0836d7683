// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/slab.h>

#include "cm/cmid.h"
#include "lib/port.h"

/* Requests that may wait in one inbox: a whole cluster may start one job at once. */
#define IPOIB_MAX_REQUESTS	4096
/* New requests are refused while more released IDs than this await destruction. */
#define IPOIB_MAX_DYING		65536

static DEFINE_SPINLOCK(ipoib_cmid_lock);
static struct workqueue_struct *ipoib_cmid_wq;
static atomic_t ipoib_cmids_dying;

int ipoib_cmids_register(void)
{
	ipoib_cmid_wq = alloc_workqueue("ipoib_cm", WQ_UNBOUND, 16);
	return ipoib_cmid_wq ? 0 : -ENOMEM;
}

void ipoib_cmids_unregister(void)
{
	destroy_workqueue(ipoib_cmid_wq);
}

/**
 * ipoib_cmids_drain() - wait for released IDs, which must not outlive their HCA
 *
 * Context: may sleep for as long as the HCA takes, so never under the RTNL.
 */
void ipoib_cmids_drain(void)
{
	flush_workqueue(ipoib_cmid_wq);
}

static int ipoib_cmid_event(struct ib_cm_id *id, const struct ib_cm_event *event)
{
	struct ipoib_cmid *cmid = id->context;
	unsigned long flags;

	spin_lock_irqsave(&ipoib_cmid_lock, flags);
	cmid->state.events |= BIT(event->event);
	if (event->event == IB_CM_REJ_RECEIVED)
		cmid->state.reason = event->param.rej_rcvd.reason;
	if (event->event == IB_CM_REP_RECEIVED)
		memcpy(&cmid->state.data, event->private_data, sizeof(cmid->state.data));
	if (cmid->owner)
		ipoib_task_kick(cmid->owner);
	spin_unlock_irqrestore(&ipoib_cmid_lock, flags);
	return 0;
}

static bool ipoib_cm_inbox_put(struct ipoib_cmid *listener, struct ipoib_cmid *cmid)
{
	struct ipoib_cm_inbox *inbox = listener->inbox;

	lockdep_assert_held(&ipoib_cmid_lock);
	if (!inbox)
		return false;
	ipoib_task_kick(inbox->owner);
	if (!cmid || inbox->count == IPOIB_MAX_REQUESTS ||
	    atomic_read(&ipoib_cmids_dying) > IPOIB_MAX_DYING) {
		inbox->refused++;
		return false;
	}

	/* A new ID starts with the handler and the context of its listener. */
	cmid->id->cm_handler = ipoib_cmid_event;
	cmid->id->context = cmid;
	list_add_tail(&cmid->node, &inbox->requests);
	inbox->count++;
	return true;
}

static struct ipoib_cmid *ipoib_cmid_of_request(struct ib_cm_id *id,
						const struct ib_cm_event *event)
{
	const struct ib_cm_req_event_param *param = &event->param.req_rcvd;
	struct ipoib_cmid *cmid = kzalloc(sizeof(*cmid), GFP_NOIO | __GFP_NOWARN);

	if (!cmid)
		return NULL;
	cmid->id = id;
	cmid->request.gid = param->primary_path->dgid;
	/* ib_cm takes this from the packet's header, not from what the request says. */
	cmid->request.lid = be32_to_cpu(sa_path_get_dlid(param->primary_path));
	cmid->request.pkey = be16_to_cpu(param->primary_path->pkey);
	cmid->request.port = param->port;
	cmid->request.type = param->qp_type;
	memcpy(&cmid->state.data, event->private_data, sizeof(cmid->state.data));
	return cmid;
}

/* A REQ and a SIDR REQ each come with a new ID, which ib_cm destroys if this returns an error. */
static int ipoib_cmid_request(struct ib_cm_id *id, const struct ib_cm_event *event)
{
	bool connection = event->event == IB_CM_REQ_RECEIVED;
	struct ipoib_cmid *cmid;
	unsigned long flags;
	bool taken;

	if (!connection && event->event != IB_CM_SIDR_REQ_RECEIVED)
		return 0;
	cmid = connection ? ipoib_cmid_of_request(id, event) : NULL;

	spin_lock_irqsave(&ipoib_cmid_lock, flags);
	taken = ipoib_cm_inbox_put(id->context, cmid);
	spin_unlock_irqrestore(&ipoib_cmid_lock, flags);
	if (taken)
		return 0;

	kfree(cmid);
	if (connection)
		ib_send_cm_rej(id, IB_CM_REJ_NO_RESOURCES, NULL, 0, NULL, 0);
	return -EBUSY;
}

/* Dequeues the oldest request, or returns NULL. Adds the count of refused ones to *@refused. */
struct ipoib_cmid *ipoib_cm_inbox_take(struct ipoib_cm_inbox *inbox, unsigned int *refused)
{
	struct ipoib_cmid *cmid;

	spin_lock_irq(&ipoib_cmid_lock);
	*refused += inbox->refused;
	inbox->refused = 0;
	cmid = list_first_entry_or_null(&inbox->requests, struct ipoib_cmid, node);
	if (cmid) {
		list_del(&cmid->node);
		inbox->count--;
	}
	spin_unlock_irq(&ipoib_cmid_lock);
	return cmid;
}

static struct ipoib_cmid *ipoib_cmid_alloc(struct ib_device *device, ib_cm_handler handler)
{
	struct ipoib_cmid *cmid = kzalloc(sizeof(*cmid), GFP_KERNEL);
	struct ib_cm_id *id;

	if (!cmid)
		return ERR_PTR(-ENOMEM);
	id = ib_create_cm_id(device, handler, cmid);
	if (IS_ERR(id)) {
		kfree(cmid);
		return ERR_CAST(id);
	}
	cmid->id = id;
	return cmid;
}

struct ipoib_cmid *ipoib_cmid_create(struct ib_device *device, struct ipoib_task *owner)
{
	struct ipoib_cmid *cmid = ipoib_cmid_alloc(device, ipoib_cmid_event);

	if (!IS_ERR(cmid))
		cmid->owner = owner;
	return cmid;
}

struct ipoib_cmid *ipoib_cmid_listen(struct ib_device *device, __be64 service_id,
				     struct ipoib_cm_inbox *inbox)
{
	struct ipoib_cmid *cmid = ipoib_cmid_alloc(device, ipoib_cmid_request);
	int err;

	if (IS_ERR(cmid))
		return cmid;
	cmid->inbox = inbox;
	err = ib_cm_listen(cmid->id, service_id);
	if (!err)
		return cmid;
	ipoib_cmid_release(cmid);
	return ERR_PTR(err);
}

/* Sets the task to kick. Events may have come already, so @owner must check ipoib_cmid_state(). */
void ipoib_cmid_adopt(struct ipoib_cmid *cmid, struct ipoib_task *owner)
{
	spin_lock_irq(&ipoib_cmid_lock);
	cmid->owner = owner;
	spin_unlock_irq(&ipoib_cmid_lock);
}

struct ipoib_cm_state ipoib_cmid_state(struct ipoib_cmid *cmid)
{
	struct ipoib_cm_state state;

	spin_lock_irq(&ipoib_cmid_lock);
	state = cmid->state;
	spin_unlock_irq(&ipoib_cmid_lock);
	return state;
}

/* Takes @qp from RESET to RTS, as negotiated, but granting no remote access. */
int ipoib_cmid_ready_qp(struct ipoib_cmid *cmid, struct ib_qp *qp, u32 rq_psn)
{
	enum ib_qp_state state;
	int mask, err = 0;

	for (state = IB_QPS_INIT; !err && state <= IB_QPS_RTS; state++) {
		struct ib_qp_attr attr = { .qp_state = state };

		err = ib_cm_init_qp_attr(cmid->id, &attr, &mask);
		if (err)
			break;
		attr.qp_access_flags = 0;
		attr.max_dest_rd_atomic = 0;
		attr.max_rd_atomic = 0;
		attr.rq_psn = rq_psn;
		attr.alt_ah_attr.static_rate = ipoib_usable_rate(attr.alt_ah_attr.static_rate);
		/* ib_cm's choice would make a sender wait 655 ms for a buffer. */
		attr.min_rnr_timer = IB_RNR_TIMER_000_64;
		err = ib_modify_qp(qp, &attr, mask);
	}
	return err;
}

static void ipoib_cmid_destroy(struct work_struct *work)
{
	struct ipoib_cmid *cmid = container_of(work, struct ipoib_cmid, destroy);

	ib_destroy_cm_id(cmid->id);
	kfree(cmid);
	atomic_dec(&ipoib_cmids_dying);
}

/* Queues @cmid for destruction, at which ib_cm sends any REJ, DREQ or DREP that is due. */
void ipoib_cmid_release(struct ipoib_cmid *cmid)
{
	if (!cmid)
		return;
	spin_lock_irq(&ipoib_cmid_lock);
	cmid->owner = NULL;
	cmid->inbox = NULL;
	spin_unlock_irq(&ipoib_cmid_lock);

	atomic_inc(&ipoib_cmids_dying);
	INIT_WORK(&cmid->destroy, ipoib_cmid_destroy);
	queue_work(ipoib_cmid_wq, &cmid->destroy);
}
