/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The datagram back end on plain verbs: one UD QP with a ring in each direction.
 *
 * The QP's number is part of the link address, so the QP lives as long as the interface,
 * unless one of its CQs fails, the rings outgrow it, or it will not give its receives back.
 */
#ifndef IPOIB_UD_QP_H
#define IPOIB_UD_QP_H

#include "queue/recvq.h"
#include "queue/sendq.h"
#include "ud/ud.h"

/**
 * struct ipoib_udqp_hw - the QP and its two CQs, which are made and replaced together
 * @qp: the datagram QP
 * @send_cq: the send CQ, on which only @qp sends
 * @recv_cq: the receive CQ
 * @capacity: the largest rings that they can serve
 * @max_sge: the most SGEs in a send
 * @last_recv_size: the size of the receive ring with which @qp last ran, or 0
 * @attachments: how many multicast groups @qp is attached to
 */
struct ipoib_udqp_hw {
	struct ib_qp *qp;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
	struct ipoib_ring_sizes capacity;
	unsigned int max_sge;
	unsigned int last_recv_size;
	unsigned int attachments;
};

/**
 * struct ipoib_udqp - the verbs back end
 * @ud: what every back end has
 * @channel: its transmit queue and CQs
 * @pmtu: takes packets that are too long
 * @sendq: the send ring. The transmit lock guards the next five fields.
 * @backlog: addressed packets that found the ring full or broken. The netdev
 *	queue is stopped while there are any, so they keep their place in line,
 *	and only a destination that releases its pending packets adds more than one.
 * @backlog_slots: the slots that they will take
 * @sending: @sendq takes packets
 * @sl: on an HCA that reorders, the SL of the packets in @sendq
 * @qkey: the broadcast group's Q_Key
 * @recvq: the receive ring
 * @recv_failed: a receive has failed, and the QP may have too; atomic
 * @recv_fault: receives are failing
 * @hw: the QP and the CQs. The mutex guards this and the rest; events read the QP without it.
 * @largest: the largest rings that the HCA takes, or zeroes until they have been probed
 * @config: as applied, while &ipoib_ud.started
 * @dirty: the QP may be out of RESET, so the HCA may be using the rings
 * @reflushes: how many repeated flushes in a row have failed to return the receives
 * @reset_needed: the QP must be reset; atomic
 * @drain_by: when to stop waiting for the flush after a failed send, or 0
 * @repair_backoff: paces repairs when the QP keeps failing
 * @watch: the watchdog, which checks for lost interrupts and a stalled send ring
 * @watched_tail: the send ring's tail at the last check
 * @stalled_checks: how many checks in a row have found packets stuck there
 * @watched_failures: the count of failed receives at the last check
 * @repaired_tail: the send ring's tail after the last repair
 * @qp_fault: fatal events keep coming
 * @send_fault: sends fail or stall
 */
struct ipoib_udqp {
	struct ipoib_ud ud;
	struct ipoib_channel *channel;
	struct ipoib_pmtu *pmtu;

	struct ipoib_sendq sendq;
	struct sk_buff_head backlog;
	unsigned int backlog_slots;
	bool sending;
	u8 sl;
	u32 qkey;

	struct ipoib_recvq recvq ____cacheline_aligned_in_smp;
	atomic_t recv_failed;
	struct ipoib_fault recv_fault;

	struct ipoib_udqp_hw hw;
	struct ipoib_ring_sizes largest;
	struct ipoib_ud_config config;
	bool dirty;
	unsigned int reflushes;
	atomic_t reset_needed;
	u64 drain_by;
	struct ipoib_backoff repair_backoff;
	struct ipoib_task watch;
	u32 watched_tail;
	unsigned int stalled_checks;
	u64 watched_failures;
	u32 repaired_tail;
	struct ipoib_fault qp_fault;
	struct ipoib_fault send_fault;
};

static inline struct ipoib_udqp *ipoib_udqp_of(struct ipoib_ud *ud)
{
	return container_of(ud, struct ipoib_udqp, ud);
}

/* ud/send.c */
void ipoib_udqp_flush(struct ipoib_ud *ud);
bool ipoib_udqp_congested(struct ipoib_ud *ud);
bool ipoib_udqp_can_segment(struct ipoib_ud *ud, const struct sk_buff *skb);
u32 ipoib_udqp_mark(struct ipoib_ud *ud);
bool ipoib_udqp_passed(struct ipoib_ud *ud, u32 mark);
void ipoib_udqp_sent(struct ipoib_ring *ring);
void ipoib_udqp_pause(struct ipoib_udqp *udqp);
void ipoib_udqp_resume(struct ipoib_udqp *udqp);
void ipoib_udqp_reclaim(struct ipoib_udqp *udqp);
void ipoib_udqp_purge(struct ipoib_udqp *udqp);

/* ud/recv.c */
void ipoib_udqp_receive(struct ipoib_ring *ring, const struct ib_wc *wc);

/* ud/qp.c */
int ipoib_udqp_start(struct ipoib_ud *ud, const struct ipoib_ud_config *config);
int ipoib_udqp_stop(struct ipoib_ud *ud);
void ipoib_udqp_stalled(struct ipoib_ud *ud);
bool ipoib_udqp_is_lost(struct ipoib_ud *ud);
void ipoib_udqp_event(struct ib_event *event, void *context);
void ipoib_udqp_watch(struct ipoib_task *task);
void ipoib_udqp_halt(struct ipoib_udqp *udqp);
void ipoib_udqp_released(struct ipoib_udqp *udqp);
int ipoib_udqp_drain(struct ipoib_udqp *udqp);

#endif
