// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The decisions of lib/policy.h, tried in every state. */
#include <kunit/test.h>
#include <linux/module.h>
#include <linux/prandom.h>

#include "../../lib/policy.h"

#define GROUP_FLAGS	10
#define GROUP_STATES	(3 << GROUP_FLAGS)

static struct ipoib_group_facts group_state(unsigned int n)
{
	return (struct ipoib_group_facts){
		.full = n & BIT(0),
		.listening = n & BIT(1),
		.sending = n & BIT(2),
		.attached = n & BIT(3),
		.mlid_moved = n & BIT(4),
		.ah_current = n & BIT(5),
		.online = n & BIT(6),
		.may_join = n & BIT(7),
		.backing_off = n & BIT(8),
		.deaf = n & BIT(9),
		.membership = n >> GROUP_FLAGS,
	};
}

static bool group_step_is_safe(const struct ipoib_group_facts *f, enum ipoib_group_step step)
{
	bool granted = f->membership == IPOIB_MEMBER_GRANTED;
	bool member = f->membership != IPOIB_MEMBER_NONE;

	switch (step) {
	case IPOIB_GROUP_WAIT:
		return true;
	case IPOIB_GROUP_DETACH:
		return f->attached && !f->backing_off;
	case IPOIB_GROUP_LEAVE:
		return member && f->online;
	case IPOIB_GROUP_FREE:
		return !member && !f->attached && !f->listening && !f->sending;
	case IPOIB_GROUP_JOIN:
		return !member && f->online && f->may_join && !f->backing_off;
	case IPOIB_GROUP_SET_AH:
		return granted && !f->backing_off;
	case IPOIB_GROUP_ATTACH:
		return granted && f->full && f->listening && !f->attached && !f->backing_off;
	}
	return false;
}

static void group_steps_are_safe(struct kunit *test)
{
	unsigned int n;

	for (n = 0; n < GROUP_STATES; n++) {
		struct ipoib_group_facts f = group_state(n);

		KUNIT_ASSERT_TRUE_MSG(test, group_step_is_safe(&f, ipoib_group_next(&f)),
				      "state %#x", n);
	}
}

static void group_stays_attached_across_a_rejoin(struct kunit *test)
{
	unsigned int n;

	for (n = 0; n < GROUP_STATES; n++) {
		struct ipoib_group_facts f = group_state(n);

		if (f.listening && !f.deaf &&
		    (f.membership != IPOIB_MEMBER_GRANTED || !f.mlid_moved))
			KUNIT_ASSERT_NE_MSG(test, ipoib_group_next(&f), IPOIB_GROUP_DETACH,
					    "state %#x", n);
	}
}

/* Takes steps in a world where all succeed. Returns the last: WAIT or FREE. */
static enum ipoib_group_step group_settle(struct kunit *test, struct ipoib_group_facts *f)
{
	int steps;

	for (steps = 0; steps < 8; steps++) {
		enum ipoib_group_step step = ipoib_group_next(f);

		if (step == IPOIB_GROUP_DETACH) {
			f->attached = false;
		} else if (step == IPOIB_GROUP_LEAVE) {
			f->membership = IPOIB_MEMBER_NONE;
		} else if (step == IPOIB_GROUP_JOIN) {
			f->membership = IPOIB_MEMBER_JOINING;
			f->full = f->listening;
		} else if (step == IPOIB_GROUP_SET_AH) {
			f->ah_current = true;
		} else if (step == IPOIB_GROUP_ATTACH) {
			f->attached = true;
			f->mlid_moved = false;
			f->deaf = false;
		} else if (step == IPOIB_GROUP_WAIT && f->membership == IPOIB_MEMBER_JOINING) {
			f->membership = IPOIB_MEMBER_GRANTED;
			f->ah_current = false;
		} else {
			return step;
		}
	}
	KUNIT_FAIL(test, "the steps do not end");
	return IPOIB_GROUP_WAIT;
}

static void group_reaches_what_is_wanted(struct kunit *test)
{
	unsigned int n;

	for (n = 0; n < GROUP_STATES; n++) {
		struct ipoib_group_facts f = group_state(n);
		bool freed;

		if (!f.online || !f.may_join || f.backing_off)
			continue;
		freed = group_settle(test, &f) == IPOIB_GROUP_FREE;
		KUNIT_ASSERT_EQ_MSG(test, freed, !f.listening && !f.sending, "state %#x", n);
		KUNIT_ASSERT_EQ_MSG(test, f.attached, f.listening, "state %#x", n);
		KUNIT_ASSERT_TRUE_MSG(test, freed ||
				      (f.membership == IPOIB_MEMBER_GRANTED && f.ah_current),
				      "state %#x", n);
		KUNIT_ASSERT_TRUE_MSG(test, !f.listening || (f.full && !f.mlid_moved && !f.deaf),
				      "state %#x", n);
	}
}

static void backoff_doubles_to_its_cap(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, ipoib_backoff_ms(250, 8000, 0, 0), 250);
	KUNIT_EXPECT_EQ(test, ipoib_backoff_ms(250, 8000, 3, 0), 2000);
	KUNIT_EXPECT_EQ(test, ipoib_backoff_ms(250, 8000, 6, 0), 8000);
	KUNIT_EXPECT_EQ(test, ipoib_backoff_ms(250, 8000, UINT_MAX, 0), 8000);
}

static void backoff_jitter_spans_the_upper_half(struct kunit *test)
{
	unsigned int least = UINT_MAX, most = 0, i;
	struct rnd_state random;

	prandom_seed_state(&random, 1);
	for (i = 0; i < 10000; i++) {
		unsigned int ms = ipoib_backoff_ms(25, 8000, 2, prandom_u32_state(&random));

		least = min(least, ms);
		most = max(most, ms);
	}
	KUNIT_EXPECT_EQ(test, least, 50);
	KUNIT_EXPECT_EQ(test, most, 100);
	KUNIT_EXPECT_EQ(test, ipoib_backoff_ms(1, 100, 0, U32_MAX), 1);
}

static void the_sa_is_asked_at_most_a_third_more_often_for_jitter(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, ipoib_sa_backoff_ms(2000, 16000, 0, 0), 2000);
	KUNIT_EXPECT_EQ(test, ipoib_sa_backoff_ms(2000, 16000, 0, 1000), 1750);
	KUNIT_EXPECT_EQ(test, ipoib_sa_backoff_ms(2000, 16000, UINT_MAX, 8000), 14000);
}

static void ring_positions_survive_the_wrap(struct kunit *test)
{
	u32 tail, used, offset;

	for (tail = U32_MAX - 9; tail != 3; tail++)
		for (used = 0; used <= 8; used++)
			for (offset = -4; offset != 12; offset++)
				KUNIT_ASSERT_EQ(test,
						ipoib_ring_holds(tail, tail + used, tail + offset),
						(s32)offset >= 0 && offset < used);
}

static void receive_chains_leave_most_of_the_ring_posted(struct kunit *test)
{
	unsigned int size;

	for (size = 2; size <= 8192; size *= 2) {
		KUNIT_EXPECT_GE(test, ipoib_recv_chain(size), 1);
		KUNIT_EXPECT_LE(test, ipoib_recv_chain(size) - 1, size / 8);
		KUNIT_EXPECT_LE(test, ipoib_recv_chain(size), IPOIB_RECV_CHAIN);
	}
}

static void buffers_cover_every_mtu(struct kunit *test)
{
	unsigned int mtu;

	for (mtu = 256; mtu <= 4096; mtu *= 2) {
		KUNIT_EXPECT_GE(test, ipoib_buffer_size(mtu), mtu);
		KUNIT_EXPECT_EQ(test, SZ_4K % ipoib_buffer_size(mtu), 0);
	}
	KUNIT_EXPECT_EQ(test, ipoib_buffer_size(1024), 2048);
	KUNIT_EXPECT_EQ(test, ipoib_buffer_size(2048), 4096);
}

static void flooded_holds_leave_room_for_others(struct kunit *test)
{
	unsigned int total = 0, flooded, own;

	for (flooded = 0; flooded < 1000; flooded++) {
		if (flooded == 50)
			KUNIT_EXPECT_GE(test, ipoib_pending_limit(total), SZ_256K);
		for (own = SZ_4K; own <= ipoib_pending_limit(total); own += SZ_4K)
			total += SZ_4K;
	}
	KUNIT_EXPECT_EQ(test, total, SZ_32M);
}

/* Every connection sends all it may and none completes, until one at random does. */
static void connections_never_outspend_the_cq(struct kunit *test)
{
	const unsigned int window = 64, credits = 895, count = 400;
	u8 *used = kunit_kzalloc(test, count, GFP_KERNEL);
	unsigned int free = credits, round;
	struct rnd_state random;

	KUNIT_ASSERT_NOT_NULL(test, used);
	prandom_seed_state(&random, 1);
	for (round = 0; round < 20000; round++) {
		unsigned int i = prandom_u32_state(&random) % count;

		if (prandom_u32_state(&random) % 8 == 0) {
			free += used[i];
			used[i] = 0;
		}
		for (; used[i] < ipoib_rc_share(window, credits, free, true); used[i]++) {
			KUNIT_ASSERT_GT(test, free, 0);
			free--;
		}
		KUNIT_ASSERT_LE(test, used[i], window);
		KUNIT_ASSERT_GT_MSG(test, used[i], 0, "a connection is starved by the others");
	}
}

static void a_connection_earns_its_window(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, ipoib_rc_share(64, 895, 895, false), 1);
	KUNIT_EXPECT_EQ(test, ipoib_rc_share(64, 895, 895 - 63, true), 64);
	KUNIT_EXPECT_EQ(test, ipoib_rc_share(64, 895, 0, true), 0);
}

static void slots_cover_a_frame_at_any_page_size(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, ipoib_slot_pages(65524, SZ_4K, 31), 16);
	KUNIT_EXPECT_EQ(test, ipoib_slot_pages(65524, SZ_16K, 31), 4);
	KUNIT_EXPECT_EQ(test, ipoib_slot_pages(65524, SZ_64K, 31), 1);
	KUNIT_EXPECT_EQ(test, ipoib_slot_pages(65524, SZ_4K, 3), 3);
}

static void geometry_holds_for_4_16_and_64_kib_pages(struct kunit *test)
{
	unsigned int page, sges, port_mtu;

	for (page = SZ_4K; page <= SZ_64K; page *= 4) {
		for (port_mtu = 256; port_mtu <= 4096; port_mtu *= 2)
			KUNIT_EXPECT_EQ(test, page % ipoib_buffer_size(port_mtu), 0);
		for (sges = 1; sges <= 32; sges++) {
			unsigned int pages = ipoib_slot_pages(65524, page, sges);
			unsigned int mtu = ipoib_slot_mtu(pages, page, 65520);

			KUNIT_EXPECT_LE(test, pages, sges);
			/* The frame fits, and reaches into the last page. */
			KUNIT_EXPECT_LE(test, mtu + 4, pages * page);
			KUNIT_EXPECT_GT(test, mtu + 4, (pages - 1) * page);
			KUNIT_EXPECT_EQ(test, mtu == 65520, sges * page >= SZ_64K);
		}
	}
}

static void a_packet_takes_only_a_way_that_exists(struct kunit *test)
{
	unsigned int n;

	for (n = 0; n < (IPOIB_CONNECTOR_CONNECTED + 1) * 8; n++) {
		bool degraded = n & 1, has_path = n & 2, fits = n & 4;
		enum ipoib_connector_state state = n / 8;
		enum ipoib_tx_method method = ipoib_peer_tx_method(state, degraded, has_path, fits);

		KUNIT_EXPECT_EQ_MSG(test, method == IPOIB_VIA_CONNECTION,
				    state == IPOIB_CONNECTOR_CONNECTED, "state %#x", n);
		/* A long datagram lowers the path MTU, which only failures may do. */
		if (method == IPOIB_VIA_DATAGRAM)
			KUNIT_EXPECT_TRUE_MSG(test, has_path && (fits || degraded) &&
					      state != IPOIB_CONNECTOR_SWITCHING, "state %#x", n);
		if (state == IPOIB_CONNECTOR_CONNECTING && has_path && (fits || degraded))
			KUNIT_EXPECT_NE_MSG(test, method, IPOIB_VIA_PENDING, "state %#x", n);
	}
}

static void the_carrier_needs_everything_and_blames_the_first_lack(struct kunit *test)
{
	static const enum ipoib_blocker order[] = {
		IPOIB_BLOCKER_ADMIN_DOWN, IPOIB_BLOCKER_HCA, IPOIB_BLOCKER_PORT, IPOIB_BLOCKER_SM,
		IPOIB_BLOCKER_PKEY, IPOIB_BLOCKER_GID, IPOIB_BLOCKER_QP, IPOIB_BLOCKER_NONE,
	};
	unsigned int n;

	for (n = 0; n < BIT(7); n++) {
		struct ipoib_link_facts f = {
			.up = n & BIT(0),
			.hca_dead = !(n & BIT(1)),
			.trained = n & BIT(2),
			.active = (n & BIT(2)) && (n & BIT(3)),
			.has_pkey = n & BIT(4),
			.has_gid = n & BIT(5),
			.qp_lost = !(n & BIT(6)),
		};

		KUNIT_EXPECT_EQ_MSG(test, ipoib_link_blocker(&f), order[ffz(n)], "state %#x", n);
	}
}

/* How many such ends in a row it takes to fall back to datagrams, or 0 for never */
static unsigned int ends_until_hopeless(enum ipoib_conn_status end, bool proven, bool trusted)
{
	unsigned int count, failures = 0;

	for (count = 1; count < 100; count++) {
		failures = ipoib_conn_clears_failures(end, proven, trusted) ? 1 : failures + 1;
		if (ipoib_conn_should_fall_back(end, failures))
			return count;
	}
	return 0;
}

static void every_lasting_failure_ends_in_datagrams_but_no_single_one(struct kunit *test)
{
	enum ipoib_conn_status end;
	unsigned int n;

	for (end = IPOIB_CONN_DISCONNECTED; end <= IPOIB_CONN_FAILED; end++) {
		for (n = 0; n < 4; n++) {
			unsigned int count = ends_until_hopeless(end, n & 1, n & 2);
			bool works = n == 3 && end != IPOIB_CONN_TOO_LONG;

			KUNIT_EXPECT_TRUE_MSG(test, works ? !count : count > 1 && count <= 8,
					      "end %d, state %u: %u", end, n, count);
		}
	}
}

static void a_refusal_is_blamed_only_on_what_is_possible(struct kunit *test)
{
	static const int mtus[] = { 1024, 2048, 4096 }, speeds[] = { -1, 2500, 40000 };
	unsigned int n;

	for (n = 0; n < 4 * 3 * 3 * 3; n++) {
		struct ipoib_refusal_facts f = {
			.broadcast = n & 1,
			.solicited_node = n & 2,
			.group_mtu = mtus[n / 4 % 3],
			.group_mbps = 10000,
			.port_mtu = mtus[n / 12 % 3],
			.port_mbps = speeds[n / 36],
		};
		enum ipoib_refusal cause = ipoib_refusal_cause(&f);
		bool small = f.broadcast && f.port_mtu < f.group_mtu;

		KUNIT_EXPECT_EQ(test, cause == IPOIB_REFUSAL_MTU, small);
		KUNIT_EXPECT_EQ(test, cause == IPOIB_REFUSAL_RATE,
				f.broadcast && !small && f.port_mbps == 2500);
		KUNIT_EXPECT_EQ(test, cause == IPOIB_REFUSAL_IPV6_MLIDS,
				!f.broadcast && f.solicited_node);
		KUNIT_EXPECT_FALSE(test,
				   cause == IPOIB_REFUSAL_NO_GROUP_OR_MTU && f.port_mtu == 4096);
	}
}

static struct kunit_case policy_cases[] = {
	KUNIT_CASE(group_steps_are_safe),
	KUNIT_CASE(group_stays_attached_across_a_rejoin),
	KUNIT_CASE(group_reaches_what_is_wanted),
	KUNIT_CASE(backoff_doubles_to_its_cap),
	KUNIT_CASE(backoff_jitter_spans_the_upper_half),
	KUNIT_CASE(the_sa_is_asked_at_most_a_third_more_often_for_jitter),
	KUNIT_CASE(ring_positions_survive_the_wrap),
	KUNIT_CASE(receive_chains_leave_most_of_the_ring_posted),
	KUNIT_CASE(buffers_cover_every_mtu),
	KUNIT_CASE(flooded_holds_leave_room_for_others),
	KUNIT_CASE(connections_never_outspend_the_cq),
	KUNIT_CASE(a_connection_earns_its_window),
	KUNIT_CASE(slots_cover_a_frame_at_any_page_size),
	KUNIT_CASE(geometry_holds_for_4_16_and_64_kib_pages),
	KUNIT_CASE(a_packet_takes_only_a_way_that_exists),
	KUNIT_CASE(the_carrier_needs_everything_and_blames_the_first_lack),
	KUNIT_CASE(every_lasting_failure_ends_in_datagrams_but_no_single_one),
	KUNIT_CASE(a_refusal_is_blamed_only_on_what_is_possible),
	{}
};

static struct kunit_suite policy_suite = {
	.name = "ipoib_policy",
	.test_cases = policy_cases,
};

kunit_test_suite(policy_suite);

MODULE_DESCRIPTION("Unit tests of ib_ipoib");
MODULE_LICENSE("Dual BSD/GPL");
