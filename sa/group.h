/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One multicast group: its membership at the SA, its address handle and the
 * QP's attachment. As the only owner of that attachment it keeps it across
 * rejoins, and no late detach can undo a newer attach.
 *
 * A group that has been left is dormant: it keeps only its last record, which
 * serves if the group is wanted again while the SA cannot be had.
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

/* What the SA's callback last said, under &ipoib_groups.answer_lock */
struct ipoib_group_answer {
	bool fresh;
	int status;
	struct ib_sa_mcmember_rec rec;
};

/**
 * struct ipoib_group - guarded by the mutex, except where it says otherwise
 * @entry: in &ipoib_groups.table
 * @mgid: the key
 * @ah: see ud/ah.h
 * @last_used: in jiffies; written by senders under no lock
 * @pending: packets that wait for @ah; its own lock
 * @groups: the table that it is in
 * @task: takes the steps that ipoib_group_next() gives
 * @created: in jiffies
 * @listed_in: the last reading of the stack's list that had it
 * @listening: the stack wants its packets
 * @send_idle: no longer needed for sending
 * @member: the core's handle, unless @membership is IPOIB_MEMBER_NONE
 * @membership: how far the join has got
 * @join_state: what it asked for
 * @member_gid: the GID that it asked for
 * @sa_user: its turn to ask
 * @fall_back: the SA has refused to let us only send, so ask as a full member
 * @answer: the latch for the SA's callback
 * @rec: the record that was granted last
 * @rec_valid: the link has lasted since then, so @rec may still be true
 * @ah_current: @ah was made from @rec
 * @attached_mlid: the MLID given to the attach, or 0 while detached
 * @wait_until: when to stop waiting for a join and use @rec, in 64-bit jiffies, or 0
 * @used_before_event: @last_used as it was at the last port event
 * @backoff: of the step that failed last
 * @failed_action: what that step was
 * @fault: it keeps failing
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
	u64 wait_until;
	unsigned long used_before_event;
	struct ipoib_backoff backoff;
	const char *failed_action;
	struct ipoib_fault fault;
};

/**
 * struct ipoib_groups - an interface's groups; guarded by the mutex
 * @table: by MGID
 * @ctx: the interface's context
 * @sa: whether the SA answers
 * @ud: sends to the groups, and attaches to them
 * @broadcast_mgid: changes only while the carrier is off
 * @listening: how many groups are; also read by senders
 * @broadcast: the broadcast group, if it is wanted and has been made
 * @inherited: its latest record, which gives the link and other groups their
 *	parameters; zeroes until the first join
 * @owner: is kicked when anything about the broadcast group changes
 * @enabled: the stack's list is being followed
 * @online: the port can reach the SA
 * @list_current: the stack's list has been derived from @broadcast_mgid
 * @umcast: listed groups that another user of the port has joined are left to it;
 *	changed under the RTNL too
 * @fallbacks: senders in a row that the SA took only as full members
 * @answer_lock: guards each group's answer
 * @sync: follows the stack's list
 * @sync_backoff: paces it while memory is short
 * @reading: counts readings of the list
 * @malformed: how many entries of the last reading were not IPoIB groups
 * @trim: evicts groups that are not listened to, when there are many
 * @full: there are too many of those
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
	bool list_current;
	bool umcast;
	unsigned int fallbacks;
	spinlock_t answer_lock;	/* taken in any context */
	struct ipoib_task sync;
	struct ipoib_backoff sync_backoff;
	unsigned int reading;
	unsigned int malformed;
	struct ipoib_task trim;
	struct ipoib_fault full;
};

/* NULL while there is none. It stays valid under the mutex, or with bottom halves off. */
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
int ipoib_group_release_qp(struct ipoib_group *group);
void ipoib_group_suspend(struct ipoib_group *group, enum ipoib_counter cause);
bool ipoib_group_remove(struct ipoib_group *group, enum ipoib_counter cause);
bool ipoib_group_free(struct ipoib_group *group);
bool ipoib_group_refused(const struct ipoib_group *group);
const char *ipoib_group_explain(const struct ipoib_group *group, char *why);

#endif
