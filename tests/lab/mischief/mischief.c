// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Commits one bug on purpose when it is loaded, so that a test can show that
 * the lab notices: modprobe mischief bug=NAME [hca=NAME]
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <rdma/ib_verbs.h>

static char *bug = "", *hca = "";
module_param(bug, charp, 0);
module_param(hca, charp, 0);

static struct ib_device *device;

static void warn(void)
{
	WARN(true, "mischief");
}

static void use_after_free(void)
{
	int *object = kzalloc(sizeof(*object), GFP_KERNEL), *stale = object;

	if (!object)
		return;
	OPTIMIZER_HIDE_VAR(stale);
	kfree(object);
	READ_ONCE(*stale);
}

static void shift_too_far(void)
{
	unsigned int bits = 40;

	OPTIMIZER_HIDE_VAR(bits);
	pr_info("mischief: %u\n", 1U << bits);
}

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static void invert_locks(void)
{
	static DEFINE_MUTEX(one);
	static DEFINE_MUTEX(other);

	lock_both(&one, &other);
	lock_both(&other, &one);
}

static void sleep_in_atomic(void)
{
	preempt_disable();
	might_sleep();
	preempt_enable();
}

/* Many, because a stale pointer on some stack can hide one. */
static void leak_memory(void)
{
	for (int i = 0; i < 16; i++) {
		void *object = kmalloc(100, GFP_KERNEL);

		if (object)
			memset(object, 0x5a, 100);
		barrier_data(object);
	}
}

static void leak_mapping(void)
{
	struct page *page = alloc_page(GFP_KERNEL);

	if (page && ib_dma_mapping_error(device, ib_dma_map_page(device, page, 0, PAGE_SIZE,
								 DMA_TO_DEVICE)))
		__free_page(page);
}

static void leak_pd(void)
{
	if (IS_ERR(ib_alloc_pd(device, 0)))
		pr_err("mischief: no PD\n");
}

static void use_new_qp(struct ib_pd *pd, struct ib_cq *cq, void (*use)(struct ib_qp *qp))
{
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct ib_qp *qp = ib_create_qp(pd, &attr);

	if (IS_ERR(qp))
		return;
	use(qp);
	ib_destroy_qp(qp);
}

static void with_qp(void (*use)(struct ib_qp *qp))
{
	struct ib_cq *cq = ib_alloc_cq(device, NULL, 2, 0, IB_POLL_DIRECT);
	struct ib_pd *pd = ib_alloc_pd(device, 0);

	if (!IS_ERR(pd) && !IS_ERR(cq))
		use_new_qp(pd, cq, use);
	if (!IS_ERR(pd))
		ib_dealloc_pd(pd);
	if (!IS_ERR(cq))
		ib_free_cq(cq);
}

static void send_in_reset(struct ib_qp *qp)
{
	struct ib_ud_wr wr = { .wr.opcode = IB_WR_SEND };

	ib_post_send(qp, &wr.wr, NULL);
}

static int start_qp(struct ib_qp *qp)
{
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT, .port_num = 1 };
	struct ib_qp_attr rtr = { .qp_state = IB_QPS_RTR }, rts = { .qp_state = IB_QPS_RTS };

	return ib_modify_qp(qp, &init, IB_QP_STATE | IB_QP_PORT | IB_QP_PKEY_INDEX | IB_QP_QKEY) ?:
	       ib_modify_qp(qp, &rtr, IB_QP_STATE) ?:
	       ib_modify_qp(qp, &rts, IB_QP_STATE | IB_QP_SQ_PSN);
}

/* Sends a datagram from the QP to itself, and waits until it has arrived or failed. */
static void loop_back(struct ib_qp *qp, u64 from, u64 to)
{
	struct rdma_ah_attr address = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1 };
	struct ib_sge source = { from, 64, qp->pd->local_dma_lkey };
	struct ib_sge sink = { to, PAGE_SIZE, qp->pd->local_dma_lkey };
	struct ib_recv_wr recv = { .sg_list = &sink, .num_sge = 1 };
	struct ib_ud_wr send = {
		.wr = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED, .sg_list = &source,
			.num_sge = 1 },
		.remote_qpn = qp->qp_num,
	};
	struct ib_port_attr port;
	struct ib_wc wc;

	if (ib_query_port(device, 1, &port))
		return;
	rdma_ah_set_dlid(&address, port.lid);
	send.ah = rdma_create_ah(qp->pd, &address, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(send.ah))
		return;
	/* The fabric delivers a datagram before it completes its send. */
	if (!start_qp(qp) && !ib_post_recv(qp, &recv, NULL) && !ib_post_send(qp, &send.wr, NULL))
		while (!ib_poll_cq(qp->send_cq, 1, &wc))
			fsleep(USEC_PER_MSEC);
	rdma_destroy_ah(send.ah, RDMA_DESTROY_AH_SLEEPABLE);
}

/* Uses one page at both ends. */
static void loop_page(struct ib_qp *qp, enum dma_data_direction direction, bool unmap_early)
{
	struct page *page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	u64 address;

	if (!page)
		return;
	address = ib_dma_map_page(device, page, 0, PAGE_SIZE, direction);
	if (!ib_dma_mapping_error(device, address)) {
		if (!unmap_early)
			loop_back(qp, address, address);
		ib_dma_unmap_page(device, address, PAGE_SIZE, direction);
		if (unmap_early)
			loop_back(qp, address, address);
	}
	__free_page(page);
}

/* This is no bug, and shows that only their mappings are wrong with the next two. */
static void use_mapping_well(struct ib_qp *qp)
{
	loop_page(qp, DMA_BIDIRECTIONAL, false);
}

static void send_unmapped(struct ib_qp *qp)
{
	loop_page(qp, DMA_BIDIRECTIONAL, true);
}

static void receive_into_send_buffer(struct ib_qp *qp)
{
	loop_page(qp, DMA_TO_DEVICE, false);
}

static void leak_cq(void)
{
	if (IS_ERR(ib_alloc_cq(device, NULL, 2, 0, IB_POLL_DIRECT)))
		pr_err("mischief: no CQ\n");
}

static const struct {
	const char *name;
	void (*commit)(void);
	bool needs_hca;
	void (*commit_on_qp)(struct ib_qp *qp);
} bugs[] = {
	{ "warn", warn },
	{ "use_after_free", use_after_free },
	{ "shift_too_far", shift_too_far },
	{ "invert_locks", invert_locks },
	{ "sleep_in_atomic", sleep_in_atomic },
	{ "leak_memory", leak_memory },
	{ "leak_mapping", leak_mapping, true },
	{ "leak_cq", leak_cq, true },
	{ "leak_pd", leak_pd, true },
	{ "send_in_reset", NULL, true, send_in_reset },
	{ "use_mapping_well", NULL, true, use_mapping_well },
	{ "send_unmapped", NULL, true, send_unmapped },
	{ "receive_into_send_buffer", NULL, true, receive_into_send_buffer },
};

static int notice_hca(struct ib_device *candidate)
{
	if (!strcmp(dev_name(&candidate->dev), hca))
		device = candidate;
	return 0;
}

static struct ib_client client = { .name = "mischief", .add = notice_hca };

static int commit_bug(void)
{
	for (int i = 0; i < ARRAY_SIZE(bugs); i++) {
		if (strcmp(bugs[i].name, bug))
			continue;
		if (bugs[i].needs_hca && !device)
			return -ENODEV;
		if (bugs[i].commit)
			bugs[i].commit();
		else
			with_qp(bugs[i].commit_on_qp);
		return 0;
	}
	return -EINVAL;
}

static int __init mischief_init(void)
{
	int err = ib_register_client(&client);

	if (err)
		return err;
	err = commit_bug();
	ib_unregister_client(&client);
	return err;
}
module_init(mischief_init);

static void __exit mischief_exit(void)
{
}
module_exit(mischief_exit);

MODULE_DESCRIPTION("Deliberate bugs for the lab's guards to catch");
MODULE_LICENSE("Dual BSD/GPL");
