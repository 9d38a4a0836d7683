/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One multicast group: its membership at the SA, its address handle and the QP's attachment.
 * Only the group attaches and detaches, so the attachment survives a rejoin, and a late
 * detach cannot undo a newer attach.
 *
 * A group that has been left is dormant: it keeps only its last member record, which is used
 * if the group is needed again while the SA is unavailable.
 */
#ifndef IPOIB_GROUP_H
#define IPOIB_GROUP_H

#include <rdma/ib_sa.h>

#include "lib/pending.h"
#include "lib/policy.h"
#include "lib/table.h"
#include "sa/explain.h"
#include "sa/sa.h"
#include "ud/ud.h"

/* The latest result of the join callback; guarded by &ipoib_groups.answer_lock */
struct ipoib_group_answer {
	bool fresh;
	int status;
	struct ib_sa_mcmember_rec rec;
};

/**
 * struct ipoib_group - a multicast group; guarded by the mutex unless noted
 * @entry: in &ipoib_groups.table
 * @mgid: the key
 * @ah: the address handle; read it with ipoib_group_ah()
 * @last_used: in jiffies; written by senders under no lock
 * @pending: packets that wait for @ah; has its own lock
 * @groups: the table that it is in
 * @task: takes the steps that ipoib_group_next() gives
 * @created: in jiffies
 * @listed_in: the last &ipoib_groups.generation in which the multicast list had the group
 * @listening: the stack wants its packets
 * @send_idle: no longer needed for sending
 * @member: ib_core's handle, unless @membership is IPOIB_MEMBER_NONE
 * @membership: how far the join has got
 * @join_state: the JoinState of the last join
 * @member_gid: the port GID of the last join
 * @sa_user: waits for permission to send a join
 * @fall_back: the SA refused a send-only join, so the next join is a full one
 * @answer: passes the join callback's result to @task
 * @rec: the record that was granted last
 * @rec_valid: the link has stayed up since @rec was granted, so @rec may still be right
 * @ah_current: @ah was made from @rec
 * @attached_mlid: the MLID given to the attach, or 0 while detached
 * @parked_mlid: the MLID to attach to again when the QP has been restarted, or 0
 * @deaf: the HCA would not detach before the QP was reset, so the attachment must be renewed
 * @wait_until: when to stop waiting for a join and use @rec, in 64-bit jiffies, or 0
 * @used_before_event: @last_used as it was at the last port event
 * @backoff: paces retries of the step that failed last
 * @failed_verb: what the verb of that step was to do, or NULL if the step was the join
 * @fault: limits the logging of repeated failures
 */
struct ipoib_group {
	struct ipoib_entry entry;
	union ib_gid mgid;
	struct ipoib_ah __rcu *ah;
	unsigned long last_used;
	struct ipoib_pending pending;

	struct ipoib_groups *groups;
	struct ipoib_task task;
	unsigned long created;
	unsigned int listed_in;
	bool listening;
	bool send_idle;
	struct ib_sa_multicast *member;
	enum ipoib_membership membership;
	u8 join_state;
	union ib_gid member_gid;
	struct ipoib_sa_user sa_user;
	bool fall_back;
	struct ipoib_group_answer answer;
	struct ib_sa_mcmember_rec rec;
	bool rec_valid;
	bool ah_current;
	u16 attached_mlid;
	u16 parked_mlid;
	bool deaf;
	u64 wait_until;
	unsigned long used_before_event;
	struct ipoib_backoff backoff;
	const char *failed_verb;
	struct ipoib_fault fault;
};

/**
 * struct ipoib_groups - an interface's groups; guarded by the mutex
 * @table: by MGID
 * @ctx: the interface's context
 * @sa: whether the SA answers
 * @ud: sends to the groups, and attaches to them
 * @broadcast_mgid: changes only while the carrier is off
 * @listening: the number of groups that are listened to; senders read it without the mutex
 * @broadcast: the broadcast group, or NULL while it is not wanted or not yet created
 * @inherited: the broadcast group's latest record, which gives the link and the other groups
 *	their parameters; zeroes until the first join
 * @owner: is kicked when anything about the broadcast group changes
 * @enabled: the netdev's multicast list is being followed
 * @online: the port can reach the SA
 * @parked: groups are waiting for the QP to be restarted, to attach again
 * @list_current: the netdev's multicast list is based on the current @broadcast_mgid
 * @umcast: listed groups that another user of the port has joined are left to it;
 *	changed under the RTNL too
 * @fallbacks: how many send-only joins in a row succeeded only when retried as full joins
 * @answer_lock: guards each group's answer
 * @sync: scans the netdev's multicast list
 * @sync_backoff: paces @sync while memory is short
 * @generation: counts the scans
 * @malformed: how many entries of the last scan were not groups of this link
 * @trim: evicts groups that are not listened to, when there are many
 * @full: the limit on such groups has been reached
 * @room_wanted: it has cost a packet since the last trim; set without the mutex
 */
struct ipoib_groups {
	struct ipoib_table table;
	struct ipoib_ctx *ctx;
	struct ipoib_sa *sa;
	struct ipoib_ud *ud;
	union ib_gid broadcast_mgid;
	unsigned int listening;
	struct ipoib_group *broadcast;
	struct ib_sa_mcmember_rec inherited;
	struct ipoib_task *owner;
	bool enabled;
	bool online;
	bool parked;
	bool list_current;
	bool umcast;
	unsigned int fallbacks;
	spinlock_t answer_lock;	/* taken in any context */
	struct ipoib_task sync;
	struct ipoib_backoff sync_backoff;
	unsigned int generation;
	unsigned int malformed;
	struct ipoib_task trim;
	struct ipoib_fault full;
	bool room_wanted;
};

static inline bool ipoib_group_is_broadcast(const struct ipoib_group *group)
{
	return group == group->groups->broadcast;
}

static inline const char *ipoib_group_kind(const struct ipoib_group *group)
{
	if (ipoib_group_is_broadcast(group))
		return "broadcast group";
	return group->listening ? "group" : "send-only group";
}

static inline bool ipoib_group_join_is_failing(const struct ipoib_group *group)
{
	return group->backoff.failures && !group->failed_verb;
}

/* Names the step that failed last, for messages. */
static inline const char *ipoib_group_failed_action(const struct ipoib_group *group)
{
	return group->failed_verb ?: "join";
}

/* The address handle, or NULL. It stays valid under the mutex, or with bottom halves off. */
static inline struct ipoib_ah *ipoib_group_ah(const struct ipoib_group *group)
{
	return rcu_dereference_bh_check(group->ah, ipoib_is_locked(group->groups->ctx));
}

static inline bool ipoib_group_is_dormant(const struct ipoib_group *group)
{
	return group->send_idle && !group->listening && !ipoib_group_ah(group) &&
	       !group->attached_mlid && group->membership == IPOIB_MEMBER_NONE &&
	       !ipoib_pending_len(&group->pending);
}

struct ipoib_group *ipoib_group_create(struct ipoib_groups *groups, const union ib_gid *mgid);
void ipoib_group_reconcile(struct ipoib_group *group);
bool ipoib_group_send(struct ipoib_group *group, struct sk_buff *skb);
int ipoib_group_park(struct ipoib_group *group);
void ipoib_group_unpark(struct ipoib_group *group);
void ipoib_group_suspend(struct ipoib_group *group, enum ipoib_counter cause);
bool ipoib_group_remove(struct ipoib_group *group, enum ipoib_counter cause);
bool ipoib_group_free(struct ipoib_group *group);

#endif
