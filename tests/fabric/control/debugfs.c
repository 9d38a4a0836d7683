// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Every file that can be read has one record to a line, made of key=value words. */

#include <linux/debugfs.h>

#include "control/control.h"
#include "control/debugfs.h"
#include "hca/cq.h"
#include "hca/mad.h"
#include "hca/mcast.h"
#include "hca/qp.h"
#include "hca/srq.h"
#include "net/capture.h"
#include "net/switch.h"
#include "net/uplink.h"

#define MAX_COMMAND SZ_32K

static struct dentry *root, *hcas_directory;

static void show_hca_list(struct seq_file *file)
{
	static const char *const healths[] = {
		[IBF_ALIVE] = "alive", [IBF_HUNG] = "hung", [IBF_DEAD] = "dead",
		[IBF_RESETTING] = "resetting",
	};
	struct ibf_hca *hca;

	list_for_each_entry(hca, &ibf_hcas, list)
		seq_printf(file, "name=%s profile=%s ports=%u guid=%#llx health=%s parent=%s\n",
			   hca->name, hca->profile.name, hca->node.num_ports, hca->node.guid,
			   healths[hca->health], hca->parent_name);
}

static void show_ports(struct ibf_hca *hca, struct seq_file *file)
{
	static const char *const states[] = {
		[IB_PORT_DOWN] = "DOWN", [IB_PORT_INIT] = "INIT",
		[IB_PORT_ARMED] = "ARMED", [IB_PORT_ACTIVE] = "ACTIVE",
	};

	for (int number = 1; number <= hca->node.num_ports; number++) {
		const struct ibf_port *port = &hca->ports[number];
		union ib_gid gid = ibf_port_gid(port, 0);

		seq_printf(file, "port=%d guid=%#llx gid=%pI6 lid=%u sm_lid=%u ", number,
			   be64_to_cpu(port->guids[0]), &gid, port->lid, port->sm_lid);
		seq_printf(file, "activated_ms=%lld ", ktime_to_ms(port->activated));
		seq_printf(file, "state=%s mtu=%u switch_port=%u\n", states[port->state],
			   ibf_port_mtu(port), port->peer ? port->peer->number : 0);
	}
}

static void show_port_counters(struct ibf_hca *hca, struct seq_file *file)
{
	for (int number = 1; number <= hca->node.num_ports; number++)
		ibf_nic_show_counters(ibf_hca_nic(hca, number), file);
}

static void show_counters(struct ibf_hca *hca, struct seq_file *file)
{
	seq_printf(file, "attaches=%llu detaches=%llu verb_faults=%llu lost_interrupts=%llu ",
		   hca->count.attaches, hca->count.detaches, hca->count.verb_faults,
		   hca->count.lost_interrupts);
	seq_printf(file, "srq_posts=%llu srq_wrs=%llu lost_last_wqes=%llu failed_polls=%llu ",
		   hca->count.srq_posts, hca->count.srq_wrs, hca->count.lost_last_wqes,
		   hca->count.failed_polls);
	seq_printf(file, "commands=%llu mmio_writes=%llu\n", hca->count.commands,
		   hca->count.mmio_writes);
}

static void show_connection(struct ibf_qp *qp, struct seq_file *file)
{
	const struct ib_qp_attr *attr = &qp->attr;

	seq_printf(file, " srq=%u access=%#x dlid=%u dest_qpn=%#x path_mtu=%u sq_psn=%u rq_psn=%u",
		   qp->ibqp.srq ? to_srq(qp->ibqp.srq)->number : 0, attr->qp_access_flags,
		   rdma_ah_get_dlid(&attr->ah_attr), attr->dest_qp_num,
		   attr->path_mtu ? ibf_qp_path_mtu(qp) : 0, attr->sq_psn & IBF_24_BITS,
		   attr->rq_psn & IBF_24_BITS);
	seq_printf(file, " timeout=%u retry_count=%u rnr_retry=%u min_rnr_timer=%u", attr->timeout,
		   attr->retry_cnt, attr->rnr_retry, attr->min_rnr_timer);
}

static void show_qp(struct ibf_qp *qp, struct seq_file *file)
{
	static const char *const types[] = {
		[IB_QPT_SMI] = "SMI", [IB_QPT_GSI] = "GSI", [IB_QPT_RC] = "RC", [IB_QPT_UD] = "UD",
	};
	static const char *const roles[] = {
		[IBF_UNDERLAY] = "underlay", [IBF_SENDER] = "SQ", [IBF_RECEIVER] = "RQ",
	};
	static const char *const states[] = {
		[IB_QPS_RESET] = "RESET", [IB_QPS_INIT] = "INIT", [IB_QPS_RTR] = "RTR",
		[IB_QPS_RTS] = "RTS", [IB_QPS_SQE] = "SQE", [IB_QPS_ERR] = "ERR",
	};

	seq_printf(file, "qpn=%#x type=%s state=%s owner=%s port=%u ", qp->ibqp.qp_num,
		   roles[qp->role] ?: types[qp->ibqp.qp_type], states[qp->state], qp->owner->name,
		   qp->nic ? qp->nic->port->number : 0);
	seq_printf(file, "qkey=%#x pkey_index=%u pkey=%#x send_cq=%u recv_cq=%u ", qp->attr.qkey,
		   qp->attr.pkey_index, qp->nic ? ibf_qp_pkey(qp) : 0,
		   to_cq(qp->ibqp.send_cq)->number, to_cq(qp->ibqp.recv_cq)->number);
	seq_printf(file, "create_flags=%#x ", qp->create_flags);
	seq_printf(file, "sq_size=%u sq_used=%u rq_size=%u rq_ready=%u",
		   qp->sq.host_size ?: qp->sq.size, qp->sq.head - qp->sq.tail + qp->sq.waiting,
		   qp->rq->host_size ?: qp->rq->size, ibf_rq_posted(qp->rq));
	if (qp->ibqp.qp_type == IB_QPT_RC)
		show_connection(qp, file);
	seq_putc(file, '\n');
}

static void show_qps(struct ibf_hca *hca, struct seq_file *file)
{
	struct ibf_qp *qp;

	list_for_each_entry(qp, &hca->qps, list)
		show_qp(qp, file);
}

static void show_cqs(struct ibf_hca *hca, struct seq_file *file)
{
	struct ibf_cq *cq;

	list_for_each_entry(cq, &hca->cqs, list) {
		seq_printf(file, "cqn=%u owner=%s size=%d used=%u armed=%d dead=%d ", cq->number,
			   cq->owner->name, cq->ibcq.cqe, ibf_cq_used(cq), !!cq->armed,
			   cq->dead);
		seq_printf(file, "vector=%u moderation_count=%u moderation_us=%u\n", cq->vector,
			   cq->moderation_count, cq->moderation_us);
	}
}

static void show_srqs(struct ibf_hca *hca, struct seq_file *file)
{
	struct ibf_srq *srq;

	list_for_each_entry(srq, &hca->srqs, list)
		seq_printf(file, "srqn=%u owner=%s size=%u max_sge=%u ready=%u limit=%u dead=%d\n",
			   srq->number, srq->owner->name, srq->rq.host_size ?: srq->rq.size,
			   srq->rq.max_sge, ibf_rq_posted(&srq->rq), srq->limit, srq->dead);
}

/* Both kinds of listing run under the lock. */
static const struct {
	const char *name;
	void (*show)(struct seq_file *file);
} fabric_files[] = {
	{ "hca_list", show_hca_list },
	{ "mad_rules", ibf_mad_rules_show },
	{ "switch_counters", ibf_switch_show_counters },
	{ "uplink_counters", ibf_uplink_show },
	{ "capture_counters", ibf_capture_show },
};

static const struct {
	const char *name;
	void (*show)(struct ibf_hca *hca, struct seq_file *file);
} hca_files[] = {
	{ "ports", show_ports },
	{ "port_counters", show_port_counters },
	{ "counters", show_counters },
	{ "qps", show_qps },
	{ "cqs", show_cqs },
	{ "srqs", show_srqs },
	{ "groups", ibf_mcast_show },
};

static int listing_show(struct seq_file *file, void *unused)
{
	const char *name = file_dentry(file->file)->d_name.name;
	struct ibf_hca *hca = file->private;

	spin_lock_irq(&ibf_lock);
	for (int i = 0; !hca && i < ARRAY_SIZE(fabric_files); i++)
		if (!strcmp(fabric_files[i].name, name))
			fabric_files[i].show(file);
	for (int i = 0; hca && i < ARRAY_SIZE(hca_files); i++)
		if (!strcmp(hca_files[i].name, name))
			hca_files[i].show(hca, file);
	spin_unlock_irq(&ibf_lock);
	return 0;
}

DEFINE_SHOW_ATTRIBUTE(listing);
DEFINE_SHOW_ATTRIBUTE(ibf_violations);
DEFINE_SHOW_ATTRIBUTE(ibf_objects);

static ssize_t control_write(struct file *file, const char __user *text, size_t len, loff_t *pos)
{
	char *line;
	int err;

	if (len > MAX_COMMAND)
		return -E2BIG;
	line = memdup_user_nul(text, len);
	if (IS_ERR(line))
		return PTR_ERR(line);
	err = ibf_control(line);
	kfree(line);
	return err ?: len;
}

static const struct file_operations control_fops = {
	.owner = THIS_MODULE,
	.write = control_write,
};

void ibf_debugfs_add_hca(struct ibf_hca *hca)
{
	hca->debugfs = debugfs_create_dir(hca->name, hcas_directory);
	for (int i = 0; i < ARRAY_SIZE(hca_files); i++)
		debugfs_create_file(hca_files[i].name, 0444, hca->debugfs, hca, &listing_fops);
}

void ibf_debugfs_remove_hca(struct ibf_hca *hca)
{
	debugfs_remove(hca->debugfs);
}

void ibf_debugfs_init(void)
{
	root = debugfs_create_dir(KBUILD_MODNAME, NULL);
	hcas_directory = debugfs_create_dir("hcas", root);
	for (int i = 0; i < ARRAY_SIZE(fabric_files); i++)
		debugfs_create_file(fabric_files[i].name, 0444, root, NULL, &listing_fops);
	debugfs_create_file("violations", 0444, root, NULL, &ibf_violations_fops);
	debugfs_create_file("objects", 0444, root, NULL, &ibf_objects_fops);
	debugfs_create_file("capture.pcap", 0400, root, NULL, &ibf_capture_fops);
	debugfs_create_file("uplink", 0600, root, NULL, &ibf_uplink_fops);
	debugfs_create_file("control", 0200, root, NULL, &control_fops);
}

void ibf_debugfs_exit(void)
{
	debugfs_remove(root);
}
