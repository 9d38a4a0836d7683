/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Which groups an interface wants: those in the stack's list, and those it sends to. */
#ifndef IPOIB_MULTICAST_H
#define IPOIB_MULTICAST_H

#include "sa/group.h"

int ipoib_groups_init(struct ipoib_groups *groups, struct ipoib_sa *sa, struct ipoib_ud *ud,
		      struct ipoib_task *owner);
void ipoib_groups_cleanup(struct ipoib_groups *groups);
void ipoib_groups_resume(struct ipoib_groups *groups, const struct ipoib_addr *broadcast);
void ipoib_groups_suspend(struct ipoib_groups *groups);
void ipoib_groups_retry(struct ipoib_groups *groups);
void ipoib_groups_leave_all(struct ipoib_groups *groups);
int ipoib_groups_park(struct ipoib_groups *groups);
bool ipoib_groups_lost_gid(const struct ipoib_groups *groups);
bool ipoib_groups_can_broadcast(const struct ipoib_groups *groups);
void ipoib_groups_list_changed(struct ipoib_groups *groups);
void ipoib_groups_set_umcast(struct ipoib_groups *groups, bool umcast);
void ipoib_multicast_send(struct ipoib_groups *groups, const struct ipoib_addr *addr,
			  struct sk_buff *skb);

#endif
