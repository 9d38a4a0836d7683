/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sending and receiving datagrams. ud/qp.h looks after their QP. */
#ifndef IPOIB_IB_H
#define IPOIB_IB_H

#include "queue/recvq.h"
#include "queue/sendq.h"

/**
 * struct ipoib_ud - the datagram path
 * @sendq: the send ring
 * @backlog: addressed packets that found the ring full or broken. The netdev
 *	queue is stopped while there are any, so they keep their place in line
 *	and only a released hold adds more than one. Transmit lock.
 * @backlog_slots: the slots that they will take; transmit lock
 * @running: @sendq takes packets; transmit lock and mutex
 * @direct: and they need not pass through @backlog; transmit lock and mutex
 * @sls: on an HCA that reorders, a bit for each SL seen; transmit lock and mutex
 * @sl: there, that of the packets in @sendq; transmit lock
 * @qkey: the broadcast group's; transmit lock and mutex
 * @mtu: the longest frame, header included; transmit lock and mutex
 * @recvq: the receive ring
 * @recv_failed: a receive has failed, and the QP may have too; atomic
 * @recv_fault: receives are failing
 * @heard: is told, in the receive poll, the LID from which ARP or ND has come
 */
struct ipoib_ud {
	struct ipoib_sendq sendq;
	struct sk_buff_head backlog;
	unsigned int backlog_slots;
	bool running;
	bool direct;
	u32 sls;
	u8 sl;
	u32 qkey;
	unsigned int mtu;

	struct ipoib_recvq recvq ____cacheline_aligned_in_smp;
	atomic_t recv_failed;
	struct ipoib_fault recv_fault;
	void (*heard)(struct ipoib_iface *iface, const struct ipoib_addr *sender, u16 lid,
		      bool answer);
};

/* Rings that are ready to be put to use */
struct ipoib_ud_rings {
	struct ipoib_sendq sendq;
	struct ipoib_recvq recvq;
};

struct ipoib_ud_rings *ipoib_ud_rings_alloc(struct ipoib_iface *iface, unsigned int send_size,
					    unsigned int recv_size);
void ipoib_ud_rings_free(struct ipoib_ud_rings *rings);
void ipoib_ud_adopt(struct ipoib_iface *iface, struct ipoib_ud_rings *rings);
void ipoib_ud_free(struct ipoib_iface *iface);
void ipoib_ud_send(struct ipoib_iface *iface, struct sk_buff *skb,
		   struct ib_ah *ah, u32 qpn);
void ipoib_ud_expect_sl(struct ipoib_iface *iface, u8 sl);
void ipoib_ud_pause(struct ipoib_iface *iface);
void ipoib_ud_resume(struct ipoib_iface *iface);
void ipoib_ud_reclaim(struct ipoib_iface *iface);
void ipoib_ud_purge(struct ipoib_iface *iface);
u32 ipoib_ud_mark(struct ipoib_iface *iface);
bool ipoib_ud_passed(struct ipoib_iface *iface, u32 mark);

#endif
