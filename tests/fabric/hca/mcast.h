/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An HCA's multicast attach table. */
#ifndef IBF_MCAST_H
#define IBF_MCAST_H

#include "hca/hca.h"

struct ibf_member {
	struct ibf_owner *owner;
	u32 qpn;
	bool blocks_loopback;
	bool deaf;	/* the QP has been reset since it was attached */
};

bool ibf_mcast_deliver(struct ibf_nic *nic, const struct ibf_packet *pkt, bool looped_back);
void ibf_mcast_deafen(struct ibf_hca *hca, u32 qpn);
void ibf_mcast_show(struct ibf_hca *hca, struct seq_file *file);
void ibf_mcast_forget(struct ibf_hca *hca, bool leaked);

/* These sleep. */
int ibf_mcast_add(struct ibf_hca *hca, const union ib_gid *mgid, u16 mlid,
		  const struct ibf_member *member);
int ibf_mcast_remove(struct ibf_hca *hca, const union ib_gid *mgid,
		     const struct ibf_member *member);

int ibf_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid);
int ibf_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid);

#endif
