/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An HCA's multicast attach table. */
#ifndef IBF_MCAST_H
#define IBF_MCAST_H

#include "hca/hca.h"

bool ibf_mcast_deliver(struct ibf_nic *nic, const struct ibf_packet *pkt, bool looped_back);
void ibf_mcast_show(struct ibf_hca *hca, struct seq_file *file);
void ibf_mcast_forget(struct ibf_hca *hca);

int ibf_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid);
int ibf_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid);

#endif
