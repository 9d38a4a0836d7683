/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Applies the link's addresses and MTU to the netdev. That needs the RTNL, which tasks must
 * not take, so it is done by a separate work item that nobody waits for under the RTNL.
 */
#ifndef IPOIB_SYNC_H
#define IPOIB_SYNC_H

#include "lib/context.h"
#include "lib/wire.h"

/**
 * struct ipoib_identity - the link as the stack sees it
 * @addr: our link address
 * @broadcast: the link's broadcast address, which contains @pkey
 * @group_mtu: the longest IP packet that a datagram can carry
 * @pkey: the partition
 */
struct ipoib_identity {
	struct ipoib_addr addr;
	struct ipoib_addr broadcast;
	u16 group_mtu;
	u16 pkey;
};

/**
 * struct ipoib_sync - the netdev's pending and applied settings; guarded by the mutex
 * @ctx: the interface's context
 * @work: brings the netdev up to date
 * @owner: is kicked after each update
 * @wanted: what the netdev should have
 * @applied: what the netdev has; changed under the RTNL too. ipoib_synced_pkey() reads its P_Key
 *	without a lock.
 * @busy: @applied is still being applied to the netdev
 * @announce: gratuitous ARP and ND are to be sent
 * @admin_mtu: the MTU last requested, which @applied may cap; guarded by the RTNL alone
 */
struct ipoib_sync {
	struct ipoib_ctx *ctx;
	struct work_struct work;
	struct ipoib_task *owner;
	struct ipoib_identity wanted;
	struct ipoib_identity applied;
	bool busy;
	bool announce;
	unsigned int admin_mtu;
};

void ipoib_sync_init(struct ipoib_sync *sync, struct ipoib_ctx *ctx, struct ipoib_task *owner,
		     const struct ipoib_identity *identity);
void ipoib_sync_cleanup(struct ipoib_sync *sync);
bool ipoib_sync_request(struct ipoib_sync *sync, const struct ipoib_identity *identity);
void ipoib_sync_now(struct ipoib_sync *sync);
void ipoib_sync_notify_peers(struct ipoib_sync *sync);
u16 ipoib_synced_pkey(const struct ipoib_sync *sync);
unsigned int ipoib_allowed_mtu(const struct ipoib_sync *sync);
void ipoib_sync_mtu(struct ipoib_sync *sync);

#endif
