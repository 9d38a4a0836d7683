// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Commits one bug on purpose when it is loaded, so that a test can show that
 * the lab notices: modprobe mischief bug=NAME [hca=NAME]
 */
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

static void post_to_new_qp(struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_UD,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct ib_qp *qp = ib_create_qp(pd, &attr);
	struct ib_ud_wr wr = { .wr.opcode = IB_WR_SEND };

	if (IS_ERR(qp))
		return;
	ib_post_send(qp, &wr.wr, NULL);
	ib_destroy_qp(qp);
}

static void send_in_reset(void)
{
	struct ib_cq *cq = ib_alloc_cq(device, NULL, 2, 0, IB_POLL_DIRECT);
	struct ib_pd *pd = ib_alloc_pd(device, 0);

	if (!IS_ERR(pd) && !IS_ERR(cq))
		post_to_new_qp(pd, cq);
	if (!IS_ERR(pd))
		ib_dealloc_pd(pd);
	if (!IS_ERR(cq))
		ib_free_cq(cq);
}

static const struct {
	const char *name;
	void (*commit)(void);
	bool needs_hca;
} bugs[] = {
	{ "warn", warn },
	{ "use_after_free", use_after_free },
	{ "shift_too_far", shift_too_far },
	{ "invert_locks", invert_locks },
	{ "sleep_in_atomic", sleep_in_atomic },
	{ "leak_memory", leak_memory },
	{ "leak_mapping", leak_mapping, true },
	{ "leak_pd", leak_pd, true },
	{ "send_in_reset", send_in_reset, true },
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
		bugs[i].commit();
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
