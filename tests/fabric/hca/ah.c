// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/ah.h"
#include "hca/memory.h"
#include "hca/ud.h"

/* The copy holds no reference to ib_core's GID entry, and may outlive it. */
void ibf_address_copy(struct rdma_ah_attr *to, const struct rdma_ah_attr *from)
{
	*to = *from;
	to->grh.sgid_attr = NULL;
}

void ibf_address_packet(struct ibf_packet *pkt, const struct ibf_port *port,
			const struct rdma_ah_attr *address)
{
	const struct ib_global_route *route = rdma_ah_read_grh(address);

	pkt->dlid = rdma_ah_get_dlid(address);
	pkt->slid = port->lid | ibf_port_path_bits(port, rdma_ah_get_path_bits(address));
	if (pkt->dlid == IBF_PERMISSIVE_LID)
		pkt->slid = IBF_PERMISSIVE_LID;
	pkt->sl = rdma_ah_get_sl(address) & 0xf;
	pkt->has_grh = rdma_ah_get_ah_flags(address) & IB_AH_GRH;
	if (!pkt->has_grh)
		return;
	pkt->grh = (struct ib_grh) {
		.version_tclass_flow = cpu_to_be32(IBF_GRH_VERSION | route->traffic_class << 20 |
						   (route->flow_label & IB_GRH_FLOWLABEL_MASK)),
		.next_hdr = IBF_GRH_NEXT_HEADER,
		.hop_limit = route->hop_limit,
		.sgid = ibf_port_gid(port, route->sgid_index),
		.dgid = route->dgid,
	};
}

static int enter(struct ib_ah *ibah, enum ibf_verb verb, bool may_sleep)
{
	struct ibf_owner *owner = to_pd(ibah->pd)->owner;
	struct ibf_hca *hca = to_hca(ibah->device);

	return may_sleep ? ibf_verb_enter(hca, verb, owner) :
			   ibf_verb_enter_atomic(hca, verb, owner);
}

int ibf_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct ibf_port *port = &to_hca(ibah->device)->ports[init->ah_attr->port_num];
	int err = enter(ibah, IBF_CREATE_AH, init->flags & RDMA_CREATE_AH_SLEEPABLE);
	unsigned long flags;

	if (err)
		return err;
	ibf_address_copy(&to_ah(ibah)->attr, init->ah_attr);
	spin_lock_irqsave(&ibf_lock, flags);
	to_ah(ibah)->mtu = rounddown_pow_of_two(ibf_port_mtu(port));
	spin_unlock_irqrestore(&ibf_lock, flags);
	ibf_object_created(to_pd(ibah->pd)->owner, IBF_OBJ_AH);
	return 0;
}

int ibf_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ibah)->attr;
	return 0;
}

int ibf_destroy_ah(struct ib_ah *ibah, u32 destroy_flags)
{
	int err = enter(ibah, IBF_DESTROY_AH, destroy_flags & RDMA_DESTROY_AH_SLEEPABLE);
	struct ibf_hca *hca = to_hca(ibah->device);
	unsigned long flags;

	if (err)
		return err;
	if (hca->profile.late_ah) {
		spin_lock_irqsave(&ibf_lock, flags);
		ibf_ud_revoke_ah(hca, ibah);
		spin_unlock_irqrestore(&ibf_lock, flags);
	}
	ibf_object_destroyed(to_pd(ibah->pd)->owner, IBF_OBJ_AH);
	return 0;
}
