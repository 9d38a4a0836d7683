/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Receiving on ConnectX-5's accelerated path. A packet for an underlay QP goes through flow
 * tables to a TIR, whose hash picks a receiver from a table, the RQT.
 */
#ifndef IBF_MLX5_STEERING_H
#define IBF_MLX5_STEERING_H

#include "hca/qp.h"

struct ibf_qp *ibf_mlx5_steer(struct ibf_qp *underlay, const struct ibf_packet *pkt);

#endif
