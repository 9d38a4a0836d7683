/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Making, resetting and destroying QPs of either type. */
#ifndef IPOIB_QUEUE_QP_H
#define IPOIB_QUEUE_QP_H

#include "lib/port.h"

/*
 * An HCA's advertised queue sizes are only upper bounds: mlx5 counts blocks of 64 bytes, not
 * requests, and memory may be short. If @err is such a refusal, this halves *@size, but not
 * below @least. Returns whether to try again.
 */
static inline bool ipoib_try_smaller(int err, unsigned int *size, unsigned int least)
{
	if ((err != -ENOMEM && err != -EINVAL) || *size / 2 < least)
		return false;
	*size /= 2;
	return true;
}

struct ib_qp *ipoib_qp_create(const struct ipoib_hca *hca, struct ib_qp_init_attr *attr);
int ipoib_qp_destroy(struct ib_qp *qp, unsigned long timeout);
int ipoib_resets_register(void);
void ipoib_resets_unregister(void);
void ipoib_qp_begin_reset(struct ib_qp *qp);
void ipoib_qp_await_resets(void);
int ipoib_qp_move(struct ib_qp *qp, enum ib_qp_state state);
enum ib_qp_state ipoib_qp_state(struct ib_qp *qp);
const char *ipoib_qp_state_name(enum ib_qp_state state);
bool ipoib_qp_event_is_fatal(enum ib_event_type event);

#endif
