/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The unreliable datagram transport, which QP0 and QP1 use too. */
#ifndef IBF_UD_H
#define IBF_UD_H

#include "hca/qp.h"

extern const struct ibf_transport ibf_ud_transport;

void ibf_ud_revoke_ah(struct ibf_hca *hca, const struct ib_ah *ah);

#endif
