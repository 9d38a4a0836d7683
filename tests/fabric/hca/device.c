// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include <linux/platform_device.h>

#include "hca/ah.h"
#include "hca/cq.h"
#include "hca/device.h"
#include "hca/mcast.h"
#include "hca/memory.h"
#include "hca/mr.h"
#include "hca/qp.h"
#include "hca/srq.h"
#include "net/sma.h"

#define IBF_MAX_OBJECTS		65536
#define IBF_ACK_DELAY		15

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	const struct ibf_profile *profile = &to_hca(ibdev)->profile;

	*attr = (struct ib_device_attr) {
		.fw_ver = profile->firmware,
		.sys_image_guid = ibdev->node_guid,
		.vendor_id = IB_OPENIB_OUI,
		.device_cap_flags = IB_DEVICE_PORT_ACTIVE_EVENT | IB_DEVICE_SYS_IMAGE_GUID |
				    IB_DEVICE_CURR_QP_STATE_MOD | IB_DEVICE_RC_RNR_NAK_GEN,
		.max_qp = IBF_MAX_OBJECTS,
		.max_cq = IBF_MAX_OBJECTS,
		.max_mr = IBF_MAX_OBJECTS,
		.max_pd = IBF_MAX_OBJECTS,
		.max_ah = IBF_MAX_OBJECTS,
		.max_qp_wr = profile->max_wr,
		.max_send_sge = profile->max_sge,
		.max_recv_sge = profile->max_sge,
		.max_sge_rd = profile->max_sge,
		.max_cqe = IBF_MAX_CQE,
		.max_qp_rd_atom = IBF_MAX_RD_ATOMIC,
		.max_qp_init_rd_atom = IBF_MAX_RD_ATOMIC,
		.max_mcast_grp = profile->max_groups,
		.max_mcast_qp_attach = profile->max_group_qps,
		.max_total_mcast_qp_attach = profile->max_groups * profile->max_group_qps,
		.max_pkeys = IBF_PKEYS,
		.local_ca_ack_delay = IBF_ACK_DELAY,
	};
	if (profile->max_srq_sge) {
		attr->max_srq = IBF_MAX_OBJECTS;
		attr->max_srq_wr = profile->max_wr;
		attr->max_srq_sge = profile->max_srq_sge;
	}
	if (profile->fast_registration) {
		attr->device_cap_flags |= IB_DEVICE_MEM_MGT_EXTENSIONS;
		attr->max_fast_reg_page_list_len = IBF_MAX_MR_PAGES;
		attr->max_mr_size = U64_MAX;
		attr->page_size_cap = PAGE_MASK;
	}
	if (profile->checksum)
		attr->device_cap_flags |= IB_DEVICE_UD_IP_CSUM;
	if (profile->create_flags & IB_QP_CREATE_IPOIB_UD_LSO)
		attr->kernel_cap_flags |= IBK_UD_TSO;
	if (profile->create_flags & IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK)
		attr->kernel_cap_flags |= IBK_BLOCK_MULTICAST_LOOPBACK;
	if (profile->create_flags & IB_QP_CREATE_NETIF_QP)
		attr->device_cap_flags |= IB_DEVICE_MANAGED_FLOW_STEERING;
	if (profile->moderation)
		attr->cq_caps = (struct ib_cq_caps) { U16_MAX, U16_MAX };
	return 0;
}

static void get_firmware(struct ib_device *ibdev, char *text)
{
	u64 version = to_hca(ibdev)->profile.firmware;

	snprintf(text, IB_FW_VERSION_NAME_MAX, "%u.%u.%u", upper_32_bits(version),
		 upper_16_bits(version), lower_16_bits(version));
}

static int get_port_immutable(struct ib_device *ibdev, u32 number,
			      struct ib_port_immutable *immutable)
{
	bool opa = to_hca(ibdev)->profile.opa_mtu;

	immutable->pkey_tbl_len = IBF_PKEYS;
	immutable->gid_tbl_len = IBF_GUIDS;
	immutable->core_cap_flags = opa ? RDMA_CORE_PORT_INTEL_OPA : RDMA_CORE_PORT_IBA_IB;
	immutable->max_mad_size = opa ? OPA_MGMT_MAD_SIZE : IB_MGMT_MAD_SIZE;
	return 0;
}

static int query_port(struct ib_device *ibdev, u32 number, struct ib_port_attr *attr)
{
	struct ibf_port *port = &to_hca(ibdev)->ports[number];
	int err = ibf_verb_enter(to_hca(ibdev), IBF_QUERY_PORT, NULL);

	if (err)
		return err;
	spin_lock_irq(&ibf_lock);
	*attr = (struct ib_port_attr) {
		.subnet_prefix = be64_to_cpu(port->prefix),
		.state = port->state,
		.phys_state = ibf_port_phys_state(port),
		.max_mtu = port->node->mtu_cap,
		.active_mtu = port->mtu,
		.phys_mtu = port->node->opa_mtu,
		.gid_tbl_len = IBF_GUIDS,
		.pkey_tbl_len = IBF_PKEYS,
		.port_cap_flags = port->capabilities,
		.max_msg_sz = IBF_MAX_MESSAGE,
		.lid = port->lid,
		.lmc = port->lmc,
		.sm_lid = port->sm_lid,
		.sm_sl = port->sm_sl,
		.subnet_timeout = port->subnet_timeout,
		.max_vl_num = 1,
		.active_width = IB_WIDTH_4X,
		.active_speed = ibf_port_speed(port),
	};
	spin_unlock_irq(&ibf_lock);
	return 0;
}

static int query_pkey(struct ib_device *ibdev, u32 number, u16 index, u16 *pkey)
{
	int err = ibf_verb_enter(to_hca(ibdev), IBF_QUERY_PKEY, NULL);

	if (err || index >= IBF_PKEYS)
		return err ?: -EINVAL;
	spin_lock_irq(&ibf_lock);
	*pkey = to_hca(ibdev)->ports[number].pkeys[index];
	spin_unlock_irq(&ibf_lock);
	return 0;
}

static int query_gid(struct ib_device *ibdev, u32 number, int index, union ib_gid *gid)
{
	int err = ibf_verb_enter(to_hca(ibdev), IBF_QUERY_GID, NULL);

	if (err || index < 0 || index >= IBF_GUIDS)
		return err ?: -EINVAL;
	spin_lock_irq(&ibf_lock);
	*gid = ibf_port_gid(&to_hca(ibdev)->ports[number], index);
	spin_unlock_irq(&ibf_lock);
	return 0;
}

static int modify_port(struct ib_device *ibdev, u32 number, int mask, struct ib_port_modify *props)
{
	struct ibf_nic *nic = ibf_hca_nic(to_hca(ibdev), number);
	int err = ibf_verb_enter(nic->hca, IBF_MODIFY_PORT, NULL);

	if (err || mask)
		return err ?: -EOPNOTSUPP;
	spin_lock_irq(&ibf_lock);
	ibf_nic_set_capabilities(nic, (nic->port->capabilities | props->set_port_cap_mask) &
				      ~props->clr_port_cap_mask);
	spin_unlock_irq(&ibf_lock);
	return 0;
}

static bool is_for_agent(const struct ib_smp *smp)
{
	return ibf_mad_class_is_smp(smp->mgmt_class) && ibf_smp_is_request(smp) &&
	       smp->attr_id != IB_SMP_ATTR_SM_INFO;
}

static int process_mad(struct ib_device *ibdev, int mad_flags, u32 number, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	struct ib_smp *smp = (struct ib_smp *)out;
	struct ibf_hca *hca = to_hca(ibdev);
	unsigned long flags;

	if (!is_for_agent((const struct ib_smp *)in))
		return IB_MAD_RESULT_SUCCESS;
	if (READ_ONCE(hca->health) != IBF_ALIVE)
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED;

	*out = *in;
	spin_lock_irqsave(&ibf_lock, flags);
	ibf_sma_respond(smp, ibf_sma_attribute(&hca->ports[number], smp));
	spin_unlock_irqrestore(&ibf_lock, flags);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

/* There are no user contexts, but ib_core moves to another namespace only an HCA that has this. */
static void disassociate_ucontext(struct ib_ucontext *context)
{
}

static ssize_t hca_type_show(struct device *dev, struct device_attribute *attr, char *text)
{
	struct ibf_hca *hca = rdma_device_to_drv_device(dev, struct ibf_hca, ibdev);

	return sysfs_emit(text, "ibfabric-%s\n", hca->profile.name);
}
static DEVICE_ATTR_RO(hca_type);

static struct attribute *device_attributes[] = { &dev_attr_hca_type.attr, NULL };
static const struct attribute_group device_group = { .attrs = device_attributes };

static const struct ib_device_ops common_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.device_group = &device_group,

	.query_device = query_device,
	.get_dev_fw_str = get_firmware,
	.get_port_immutable = get_port_immutable,
	.query_port = query_port,
	.query_pkey = query_pkey,
	.query_gid = query_gid,
	.modify_port = modify_port,
	.process_mad = process_mad,
	.disassociate_ucontext = disassociate_ucontext,

	.alloc_pd = ibf_alloc_pd,
	.dealloc_pd = ibf_dealloc_pd,
	.get_dma_mr = ibf_get_dma_mr,
	.reg_user_mr = ibf_reg_user_mr,
	.dereg_mr = ibf_dereg_mr,
	.create_ah = ibf_create_ah,
	.query_ah = ibf_query_ah,
	.destroy_ah = ibf_destroy_ah,
	.create_cq = ibf_create_cq,
	.destroy_cq = ibf_destroy_cq,
	.poll_cq = ibf_poll_cq,
	.req_notify_cq = ibf_req_notify_cq,
	.create_qp = ibf_create_qp,
	.modify_qp = ibf_modify_qp,
	.query_qp = ibf_query_qp,
	.destroy_qp = ibf_destroy_qp,
	.post_send = ibf_post_send,
	.post_recv = ibf_post_recv,
	.attach_mcast = ibf_attach_mcast,
	.detach_mcast = ibf_detach_mcast,

	INIT_RDMA_OBJ_SIZE(ib_pd, ibf_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_ah, ibf_ah, ibah),
	INIT_RDMA_OBJ_SIZE(ib_cq, ibf_cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_qp, ibf_qp, ibqp),
};

static const struct ib_device_ops moderation_ops = {
	.modify_cq = ibf_modify_cq,
};

static const struct ib_device_ops registration_ops = {
	.alloc_mr = ibf_alloc_mr,
	.map_mr_sg = ibf_map_mr_sg,
};

static const struct ib_device_ops srq_ops = {
	.create_srq = ibf_create_srq,
	.modify_srq = ibf_modify_srq,
	.query_srq = ibf_query_srq,
	.destroy_srq = ibf_destroy_srq,
	.post_srq_recv = ibf_post_srq_recv,

	INIT_RDMA_OBJ_SIZE(ib_srq, ibf_srq, ibsrq),
};

static int register_below(struct ibf_hca *hca, struct device *parent)
{
	struct ib_device *ibdev = &hca->ibdev;

	ibdev->node_type = hca->node.type;
	ibdev->node_guid = cpu_to_be64(hca->node.guid);
	memcpy(ibdev->node_desc, hca->node.description, sizeof(ibdev->node_desc));
	ibdev->phys_port_cnt = hca->node.num_ports;
	ibdev->num_comp_vectors = hca->profile.comp_vectors;
	ibdev->dev.parent = parent;

	ib_set_device_ops(ibdev, &common_ops);
	if (hca->profile.moderation)
		ib_set_device_ops(ibdev, &moderation_ops);
	if (hca->profile.fast_registration)
		ib_set_device_ops(ibdev, &registration_ops);
	if (hca->profile.max_srq_sge)
		ib_set_device_ops(ibdev, &srq_ops);
	ibdev->ops.driver_id = hca->profile.driver_id;
	return ib_register_device(ibdev, hca->name, hca->profile.virtual_dma ? NULL : parent);
}

int ibf_device_register(struct ibf_hca *hca)
{
	const struct platform_device_info info = {
		.name = KBUILD_MODNAME,
		.id = PLATFORM_DEVID_AUTO,
		.dma_mask = DMA_BIT_MASK(64),
	};
	struct platform_device *pdev = platform_device_register_full(&info);
	int err;

	if (IS_ERR(pdev))
		return PTR_ERR(pdev);
	strscpy(hca->parent_name, dev_name(&pdev->dev), sizeof(hca->parent_name));
	err = register_below(hca, &pdev->dev);
	if (err)
		platform_device_unregister(pdev);
	return err;
}

void ibf_device_unregister(struct ibf_hca *hca)
{
	ib_unregister_device(&hca->ibdev);
	platform_device_unregister(to_platform_device(hca->ibdev.dev.parent));
}
