/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An HCA as ib_core sees it: its attributes, its ports and its table of verbs. */
#ifndef IBF_DEVICE_H
#define IBF_DEVICE_H

#include "hca/hca.h"

#define IBF_MAX_CQE	(BIT(22) - 1)
#define IBF_MAX_MESSAGE	BIT(30)
#define IBF_MAX_RD_ATOMIC 16

int ibf_device_register(struct ibf_hca *hca); /* sleeps */
void ibf_device_unregister(struct ibf_hca *hca); /* sleeps */

#endif
