// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An HCA whose queues are those of the kernel's own rdmavt, as on hfi1 and qib.
 * It has one port and no subnet, and only receives. Its parameters steer it.
 */
#include <linux/module.h>
#include <linux/pci.h>
#include <rdma/rdma_vt.h>
#include <rdma/rdmavt_qp.h>

#define STUB_GUID	0x0011750000000001
#define STUB_CANARIES	8192
#define STUB_PATTERN	0x5a

static struct rvt_dev_info *stub;
static struct rvt_ibport stub_port;
static u16 stub_pkeys[16] = { 0xffff };
static struct page *stub_canaries[STUB_CANARIES];
static bool stub_unplugged;

/* Guards the datagram QP. */
static DEFINE_MUTEX(stub_lock);
static struct rvt_qp *stub_qp;

static int (*stub_rvt_modify_qp)(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
				 struct ib_udata *udata);

static bool eager;
module_param(eager, bool, 0644);
MODULE_PARM_DESC(eager, "A datagram arrives in the instant that a QP becomes ready to receive");

/* What hfi1_ud_rcv() does with a frame of an EtherType that nobody wants */
static void stub_fill(struct rvt_qp *qp)
{
	static u8 frame[1000] = { 0x88, 0xb5 };
	struct ib_wc wc = {
		.opcode = IB_WC_RECV,
		.byte_len = sizeof(struct ib_grh) + sizeof(frame),
		.qp = &qp->ibqp,
		.src_qp = 77,
		.slid = 9,
	};

	if (rvt_get_rwqe(qp, false) <= 0)
		return;
	rvt_skip_sge(&qp->r_sge, sizeof(struct ib_grh), true);
	rvt_copy_sge(qp, &qp->r_sge, frame, sizeof(frame), true, false);
	rvt_put_ss(&qp->r_sge);
	clear_bit(RVT_R_WRID_VALID, &qp->r_aflags);
	wc.wr_id = qp->r_wr_id;
	rvt_recv_cq(qp, &wc, false);
}

/* With interrupts off, so that on one CPU nothing is reposted during a burst. */
static void stub_receive(struct rvt_qp *qp, unsigned int count)
{
	spin_lock_irq(&qp->r_lock);
	while (count--)
		stub_fill(qp);
	spin_unlock_irq(&qp->r_lock);
}

static int stub_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	int err = stub_rvt_modify_qp(qp, attr, mask, udata);

	if (!err && READ_ONCE(eager) && (mask & IB_QP_STATE) && attr->qp_state == IB_QPS_RTR)
		stub_receive(ibqp_to_rvtqp(qp), 1);
	return err;
}

static int stub_set_receive(const char *text, const struct kernel_param *param)
{
	unsigned int count;
	int err = kstrtouint(text, 0, &count);

	mutex_lock(&stub_lock);
	if (!err && stub_qp)
		stub_receive(stub_qp, count);
	mutex_unlock(&stub_lock);
	return err;
}

static int stub_get_receive(char *text, const struct kernel_param *param)
{
	u32 ready = 0;

	mutex_lock(&stub_lock);
	if (stub_qp && READ_ONCE(stub_qp->state) == IB_QPS_RTS) {
		struct rvt_rq *rq = &stub_qp->r_rq;

		ready = rvt_get_rq_count(rq, READ_ONCE(rq->kwq->head), READ_ONCE(rq->kwq->tail));
	}
	mutex_unlock(&stub_lock);
	return sysfs_emit(text, "%u\n", ready);
}

module_param_call(receive, stub_set_receive, stub_get_receive, NULL, 0600);
MODULE_PARM_DESC(receive, "Write: a burst of so many datagrams arrives. Read: the buffers in RTS");

static int stub_set_cable(const char *text, const struct kernel_param *param)
{
	struct ib_event event = { .element.port_num = 1 };
	bool plugged;

	if (!stub || kstrtobool(text, &plugged))
		return -EINVAL;
	WRITE_ONCE(stub_unplugged, !plugged);
	event.device = &stub->ibdev;
	event.event = plugged ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR;
	ib_dispatch_event(&event);
	return 0;
}

module_param_call(cable, stub_set_cable, NULL, NULL, 0200);
MODULE_PARM_DESC(cable, "Whether it is plugged in");

/* No sanitizer objects to a write to a freed page once that has a new owner. So be that owner. */
static int stub_set_canaries(const char *text, const struct kernel_param *param)
{
	for (int i = 0; i < STUB_CANARIES; i++) {
		stub_canaries[i] = stub_canaries[i] ?: alloc_page(GFP_KERNEL);
		if (!stub_canaries[i])
			return -ENOMEM;
		memset(page_address(stub_canaries[i]), STUB_PATTERN, PAGE_SIZE);
	}
	return 0;
}

static int stub_get_canaries(char *text, const struct kernel_param *param)
{
	unsigned int spoilt = 0;

	for (int i = 0; i < STUB_CANARIES && stub_canaries[i]; i++)
		spoilt += !!memchr_inv(page_address(stub_canaries[i]), STUB_PATTERN, PAGE_SIZE);
	return sysfs_emit(text, "%u\n", spoilt);
}

module_param_call(canaries, stub_set_canaries, stub_get_canaries, NULL, 0600);
MODULE_PARM_DESC(canaries, "Write: take the pages that were freed last. Read: those overwritten");

static void *stub_qp_made(struct rvt_dev_info *rdi, struct rvt_qp *qp)
{
	return NULL;
}

/* The datagram QP is the one that was last given a state. It cannot receive before that. */
static void stub_qp_modified(struct rvt_qp *qp, struct ib_qp_attr *attr, int mask,
			     struct ib_udata *udata)
{
	if (qp->ibqp.qp_type == IB_QPT_UD && qp->state != IB_QPS_RESET)
		WRITE_ONCE(stub_qp, qp);
}

static void stub_qp_gone(struct rvt_dev_info *rdi, struct rvt_qp *qp)
{
	mutex_lock(&stub_lock);
	if (stub_qp == qp)
		stub_qp = NULL;
	mutex_unlock(&stub_lock);
}

static int stub_query_port(struct rvt_dev_info *rdi, u32 port, struct ib_port_attr *attr)
{
	bool unplugged = READ_ONCE(stub_unplugged);

	attr->state = unplugged ? IB_PORT_DOWN : IB_PORT_ACTIVE;
	attr->phys_state = unplugged ? IB_PORT_PHYS_STATE_POLLING : IB_PORT_PHYS_STATE_LINK_UP;
	attr->lid = 1;
	attr->gid_tbl_len = 1;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_4096;
	return 0;
}

static int stub_get_guid(struct rvt_dev_info *rdi, struct rvt_ibport *port, int index, __be64 *guid)
{
	*guid = cpu_to_be64(STUB_GUID);
	return 0;
}

static struct pci_dev *stub_get_pci_dev(struct rvt_dev_info *rdi)
{
	return to_pci_dev(rdi->ibdev.dev.parent);
}

/* rdmavt insists on the rest, for which an HCA that never sends has no use. */
static void stub_ignore_qp(struct rvt_qp *qp)
{
}

static bool stub_schedule_send(struct rvt_qp *qp)
{
	return true;
}

static void stub_restart_rc(struct rvt_qp *qp, u32 psn, int wait)
{
}

static unsigned int stub_free_all_qps(struct rvt_dev_info *rdi)
{
	return 0;
}

static void stub_capabilities_changed(struct rvt_dev_info *rdi, u32 port)
{
}

static int stub_shut_down_port(struct rvt_dev_info *rdi, u32 port)
{
	return 0;
}

static int stub_modify_device(struct ib_device *device, int mask, struct ib_device_modify *modify)
{
	return 0;
}

static int stub_pmtu_from_attr(struct rvt_dev_info *rdi, struct rvt_qp *qp, struct ib_qp_attr *attr)
{
	return ib_mtu_enum_to_int(attr->path_mtu);
}

static u32 stub_mtu_from_qp(struct rvt_dev_info *rdi, struct rvt_qp *qp, u32 pmtu)
{
	return pmtu;
}

static int stub_mtu_to_path_mtu(u32 mtu)
{
	return ib_mtu_int_to_enum(mtu);
}

static const struct rvt_driver_provided stub_functions = {
	.get_pci_dev = stub_get_pci_dev,
	.query_port_state = stub_query_port,
	.get_guid_be = stub_get_guid,
	.cap_mask_chg = stub_capabilities_changed,
	.shut_down_port = stub_shut_down_port,
	.qp_priv_alloc = stub_qp_made,
	.qp_priv_free = stub_qp_gone,
	.modify_qp = stub_qp_modified,
	.free_all_qps = stub_free_all_qps,
	.notify_qp_reset = stub_ignore_qp,
	.notify_error_qp = stub_ignore_qp,
	.flush_qp_waiters = stub_ignore_qp,
	.stop_send_queue = stub_ignore_qp,
	.quiesce_qp = stub_ignore_qp,
	.do_send = stub_ignore_qp,
	.schedule_send = stub_schedule_send,
	.schedule_send_no_lock = stub_schedule_send,
	.notify_restart_rc = stub_restart_rc,
	.get_pmtu_from_attr = stub_pmtu_from_attr,
	.mtu_from_qp = stub_mtu_from_qp,
	.mtu_to_path_mtu = stub_mtu_to_path_mtu,
};

/* The sizes of queues are hfi1's defaults. */
static const struct rvt_driver_params stub_limits = {
	.props = {
		.max_qp = 1024,
		.max_cq = 1024,
		.max_pd = 1024,
		.max_ah = 1024,
		.max_srq = 1024,
		.max_qp_wr = 0x3fff,
		.max_cqe = 0x2fffff,
		.max_send_sge = 0x60,
		.max_recv_sge = 0x60,
		.max_srq_wr = 0x1ffff,
		.max_srq_sge = 128,
		.max_pkeys = ARRAY_SIZE(stub_pkeys),
		.max_mcast_grp = 16,
		.max_mcast_qp_attach = 16,
		.max_total_mcast_qp_attach = 16 * 16,
	},
	.qp_table_size = 256,
	.qpn_start = 2,
	.qpn_inc = 1,
	.qpn_res_start = 0x800000,
	.qpn_res_end = 0x8000ff,
	.lkey_table_size = 16,
	.nports = 1,
	.npkeys = ARRAY_SIZE(stub_pkeys),
	.max_rdma_atomic = 16,
	.psn_mask = 0xffffff,
	.psn_modify_mask = 0xffffff,
	.core_cap_flags = RDMA_CORE_CAP_PROT_IB,
};

static const struct rvt_operation_params stub_operations[RVT_OPERATION_MAX] = {
	[IB_WR_SEND] = {
		.length = sizeof(struct ib_send_wr),
		.qpt_support = BIT(IB_QPT_UD) | BIT(IB_QPT_RC),
	},
};

static int stub_register(struct rvt_dev_info *rdi, struct pci_dev *parent)
{
	static const struct attribute_group *no_groups[] = { NULL };

	rdi->ibdev.ops.driver_id = RDMA_DRIVER_HFI1;
	rdi->ibdev.ops.port_groups = no_groups;
	rdi->ibdev.ops.modify_device = stub_modify_device;
	rdi->ibdev.phys_port_cnt = 1;
	rdi->ibdev.dev.parent = &parent->dev;
	rdi->driver_f = stub_functions;
	rdi->dparms = stub_limits;
	rdi->post_parms = stub_operations;
	stub_port.gid_prefix = cpu_to_be64(0xfe80000000000000ULL);
	return dev_set_name(&rdi->ibdev.dev, "rvt_0") ?:
	       rvt_init_port(rdi, &stub_port, 0, stub_pkeys) ?: rvt_register_device(rdi);
}

static int __init stub_init(void)
{
	/* rdmavt names a PCI device in its messages. Any will do. */
	struct pci_dev *parent = pci_get_device(PCI_ANY_ID, PCI_ANY_ID, NULL);
	struct rvt_dev_info *rdi = parent ? rvt_alloc_device(sizeof(*rdi), 1) : NULL;
	int err = rdi ? stub_register(rdi, parent) : -ENODEV;

	if (err) {
		if (rdi)
			rvt_dealloc_device(rdi);
		pci_dev_put(parent);
		return err;
	}
	stub_rvt_modify_qp = rdi->ibdev.ops.modify_qp;
	rdi->ibdev.ops.modify_qp = stub_modify_qp;
	stub = rdi;
	return 0;
}

static void __exit stub_exit(void)
{
	struct pci_dev *parent = stub_get_pci_dev(stub);

	rvt_unregister_device(stub);
	rvt_dealloc_device(stub);
	pci_dev_put(parent);
	for (int i = 0; i < STUB_CANARIES && stub_canaries[i]; i++)
		__free_page(stub_canaries[i]);
}

module_init(stub_init);
module_exit(stub_exit);

MODULE_DESCRIPTION("A receive-only HCA on rdmavt");
MODULE_LICENSE("Dual BSD/GPL");
