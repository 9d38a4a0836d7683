// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The entry points of ud/: creating, resizing and replacing the verbs back end, and its ops. */
#include "lib/params.h"
#include "queue/qp.h"
#include "ud/qp.h"

/* A command that fails after this long has had no answer. */
#define IPOIB_COMMAND_TIMED_OUT	(30 * HZ)
#define IPOIB_MUTE_TIME		(600 * HZ)

/* Rings that have been allocated, and are not in use yet */
struct ipoib_udqp_rings {
	struct ipoib_sendq sendq;
	struct ipoib_recvq recvq;
};

static int ipoib_udqp_hw_create_qp(struct ipoib_udqp *udqp, struct ipoib_udqp_hw *hw)
{
	const struct ipoib_hca *hca = &udqp->ud.ctx->hca;
	struct ib_qp_init_attr attr = {
		.event_handler = ipoib_udqp_event,
		.qp_context = udqp,
		.send_cq = hw->send_cq,
		.recv_cq = hw->recv_cq,
		.cap.max_send_wr = hw->capacity.send,
		.cap.max_recv_wr = hw->capacity.recv,
		.cap.max_send_sge = IPOIB_SEND_SGES,
		.cap.max_recv_sge = ipoib_hca_datagram_buffers(hca) + 1,
		.qp_type = IB_QPT_UD,
	};
	struct ib_qp *qp;

	if (hca->lso) {
		attr.create_flags |= IB_QP_CREATE_IPOIB_UD_LSO;
		attr.cap.max_send_sge = min(attr.cap.max_send_sge, hca->max_lso_sge);
	}
	if (hca->device->attrs.kernel_cap_flags & IBK_BLOCK_MULTICAST_LOOPBACK)
		attr.create_flags |= IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	/* On mlx4 only such a QP can be the target of flow steering. */
	if (hca->device->attrs.device_cap_flags & IB_DEVICE_MANAGED_FLOW_STEERING)
		attr.create_flags |= IB_QP_CREATE_NETIF_QP;
	qp = ipoib_qp_create(hca, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	hw->qp = qp;
	hw->max_sge = attr.cap.max_send_sge;
	return 0;
}

/* Fails only if the HCA refuses to destroy the QP, which may have been reset by then. */
static int ipoib_udqp_hw_destroy(struct ipoib_udqp *udqp, struct ipoib_udqp_hw *hw)
{
	int err = ipoib_qp_destroy(hw->qp, HZ);

	if (err)
		return err;
	ipoib_cq_destroy(&udqp->channel->send_cq, hw->send_cq);
	ipoib_cq_destroy(&udqp->channel->recv_cq, hw->recv_cq);
	*hw = (struct ipoib_udqp_hw){};
	return 0;
}

/* Lets go of an abandoned QP and its CQs. Their events are ignored from now on. */
static void ipoib_udqp_hw_disown(struct ipoib_udqp_hw *hw)
{
	ipoib_cq_disown(hw->send_cq);
	ipoib_cq_disown(hw->recv_cq);
	*hw = (struct ipoib_udqp_hw){};
}

/* Destroys a QP that was never installed. Nothing would retry, so a failure abandons it. */
static void ipoib_udqp_hw_discard(struct ipoib_udqp *udqp, struct ipoib_udqp_hw *hw)
{
	int err = ipoib_udqp_hw_destroy(udqp, hw);

	if (!err)
		return;
	ipoib_abandon(udqp->ud.ctx, "a spare datagram QP", err);
	ipoib_udqp_hw_disown(hw);
}

/*
 * Each CQ has room for every request of its ring, because an error completes them all, and the
 * receive CQ also for a marker. HCAs add an entry to a CQ and then round it up to a power of
 * two, so the send ring leaves one slot unused, which halves its CQ.
 */
static int ipoib_udqp_hw_create(struct ipoib_udqp *udqp, struct ipoib_udqp_hw *hw,
				struct ipoib_ring_sizes capacity)
{
	struct ipoib_channel *channel = udqp->channel;
	int err;

	*hw = (struct ipoib_udqp_hw){ .capacity = capacity };
	err = ipoib_cq_create(&channel->send_cq, capacity.send - 1, &hw->send_cq) ?:
	      ipoib_cq_create(&channel->recv_cq, capacity.recv + 1, &hw->recv_cq) ?:
	      ipoib_udqp_hw_create_qp(udqp, hw);
	if (err)
		ipoib_udqp_hw_destroy(udqp, hw);
	return err;
}

/* Points the data path at @hw. */
static void ipoib_udqp_hw_install(struct ipoib_udqp *udqp, const struct ipoib_udqp_hw *hw)
{
	udqp->hw = *hw;
	udqp->ud.mute_until = 0;
	if (!ipoib_ud_is_accelerated(&udqp->ud))
		udqp->ud.qpn = hw->qp->qp_num;
	ipoib_cq_install(&udqp->channel->send_cq, hw->send_cq);
	ipoib_cq_install(&udqp->channel->recv_cq, hw->recv_cq);
	udqp->sendq.qp = hw->qp;
	WRITE_ONCE(udqp->sendq.max_sge, hw->max_sge);
}

/*
 * ib_core refuses to destroy a QP for which a detach has never succeeded. In the reset
 * state such a QP touches no buffer, so it is left there with its CQs.
 */
static int ipoib_udqp_hw_abandon(struct ipoib_udqp *udqp)
{
	int err = ipoib_qp_move(udqp->hw.qp, IB_QPS_RESET);

	if (err)
		return err;
	ipoib_warn(udqp->ud.ctx,
		   "the HCA will not detach datagram QP %#x from its groups; abandoning the QP",
		   udqp->ud.qpn);
	ipoib_pin(udqp->ud.ctx);
	ipoib_cq_install(&udqp->channel->send_cq, NULL);
	ipoib_cq_install(&udqp->channel->recv_cq, NULL);
	ipoib_udqp_hw_disown(&udqp->hw);
	return 0;
}

/* Destroys or abandons the installed QP. On success the HCA no longer uses the rings. */
static int ipoib_udqp_hw_remove(struct ipoib_udqp *udqp)
{
	int err;

	ipoib_udqp_halt(udqp);
	ipoib_cq_detach(&udqp->channel->send_cq, &udqp->sendq.ring);
	ipoib_recvq_stop(&udqp->recvq);
	err = udqp->hw.attachments ? ipoib_udqp_hw_abandon(udqp) :
				     ipoib_udqp_hw_destroy(udqp, &udqp->hw);
	if (err)
		return err;
	ipoib_udqp_released(udqp);
	ipoib_recvq_forget(&udqp->recvq);
	udqp->reflushes = 0;
	return 0;
}

/* The new QP is created before the old one is destroyed, so its number always differs. */
static int ipoib_udqp_replace(struct ipoib_udqp *udqp, struct ipoib_ring_sizes capacity)
{
	struct ipoib_ud *ud = &udqp->ud;
	struct ipoib_udqp_hw hw;
	int err;

	ipoib_assert_locked(ud->ctx);
	err = ipoib_udqp_hw_create(udqp, &hw, capacity);
	if (err)
		return err;
	err = ud->client->release_qp(ud) ?: ipoib_udqp_hw_remove(udqp);
	if (err) {
		ipoib_udqp_hw_discard(udqp, &hw);
		return err;
	}
	ipoib_udqp_hw_install(udqp, &hw);
	ipoib_count(ud->ctx, IPOIB_QP_REBUILDS);
	if (!ipoib_ud_is_accelerated(ud))
		ipoib_info(ud->ctx, "the datagram QP is now %#x", ud->qpn);
	return 0;
}

static int ipoib_udqp_rebuild(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);

	return ipoib_udqp_replace(udqp, udqp->hw.capacity);
}

static int ipoib_udqp_try(struct ipoib_udqp *udqp, struct ipoib_ring_sizes sizes)
{
	struct ipoib_udqp_hw hw;
	int err = ipoib_udqp_hw_create(udqp, &hw, sizes);

	if (!err)
		ipoib_udqp_hw_discard(udqp, &hw);
	return err;
}

/* Lowers @sizes to what the HCA takes, one ring at a time: a refusal does not say which. */
static int ipoib_udqp_fit(struct ipoib_udqp *udqp, struct ipoib_ring_sizes *sizes,
			  struct ipoib_ring_sizes least)
{
	struct ipoib_ring_sizes trial = { sizes->send, least.recv };
	int err;

	do {
		err = ipoib_udqp_try(udqp, trial);
	} while (ipoib_try_smaller(err, &trial.send, least.send));
	if (err)
		return err;
	trial.recv = sizes->recv;
	do {
		err = ipoib_udqp_try(udqp, trial);
	} while (ipoib_try_smaller(err, &trial.recv, least.recv));
	if (!err)
		*sizes = trial;
	return err;
}

/*
 * Only creating a QP shows the limits, and that briefly takes megabytes, so do it once, on
 * demand.
 */
static struct ipoib_ring_sizes ipoib_udqp_largest(struct ipoib_ud *ud, bool may_ask)
{
	unsigned int most = ipoib_hca_ring_size(&ud->ctx->hca, IPOIB_MAX_RING);
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	struct ipoib_ring_sizes sizes = { most, most };

	if (udqp->largest.send)
		return udqp->largest;
	if (!may_ask || ipoib_udqp_fit(udqp, &sizes, udqp->hw.capacity))
		return udqp->hw.capacity;
	udqp->largest = sizes;
	return sizes;
}

static void ipoib_udqp_rings_discard(struct ipoib_udqp_rings *rings)
{
	if (!rings)
		return;
	ipoib_recvq_free(&rings->recvq);
	ipoib_sendq_free(&rings->sendq);
	kfree(rings);
}

static struct ipoib_udqp_rings *ipoib_udqp_rings_alloc(struct ipoib_channel *channel,
						       struct ipoib_ring_sizes sizes)
{
	unsigned int buffers = ipoib_hca_datagram_buffers(&channel->ctx->hca);
	struct ipoib_udqp_rings *rings = kzalloc(sizeof(*rings), GFP_KERNEL);

	if (rings && !ipoib_sendq_alloc(&rings->sendq, channel, &channel->send_cq, sizes.send) &&
	    !ipoib_recvq_alloc(&rings->recvq, &channel->recv_cq, sizes.recv, buffers, true))
		return rings;
	ipoib_udqp_rings_discard(rings);
	return NULL;
}

/* Consumes @rings. The send ring keeps its positions, which retired address handles refer to. */
static void ipoib_udqp_rings_install(struct ipoib_udqp *udqp, struct ipoib_udqp_rings *rings)
{
	ipoib_sendq_move(&udqp->sendq, &rings->sendq);
	ipoib_recvq_move(&udqp->recvq, &rings->recvq);
	kfree(rings);
	udqp->sendq.ring.finish = ipoib_udqp_sent;
	udqp->recvq.ring.complete = ipoib_udqp_receive;
}

/* Frees the rings, unless the HCA may still use them. */
static bool ipoib_udqp_rings_free(struct ipoib_udqp *udqp)
{
	if (udqp->dirty || !ipoib_recvq_is_empty(&udqp->recvq))
		return false;
	ipoib_recvq_stop(&udqp->recvq);
	ipoib_recvq_free(&udqp->recvq);
	/* On the accelerated path the queue's byte limit is the provider's. */
	if (udqp->sendq.slots && !ipoib_ud_is_accelerated(&udqp->ud))
		netdev_tx_reset_queue(udqp->ud.txq);
	ipoib_sendq_free(&udqp->sendq);
	return true;
}

/* Replaces the QP if rings of @sizes cannot be used with it. */
static int ipoib_udqp_make_room(struct ipoib_udqp *udqp, struct ipoib_ring_sizes sizes)
{
	struct ipoib_ring_sizes capacity = udqp->hw.capacity;

	if (sizes.send <= capacity.send && sizes.recv <= capacity.recv &&
	    (!udqp->ud.ctx->hca.stale_recv_count || sizes.recv >= udqp->hw.last_recv_size))
		return 0;
	capacity.send = max(capacity.send, sizes.send);
	capacity.recv = max(capacity.recv, sizes.recv);
	return ipoib_udqp_replace(udqp, capacity);
}

static int ipoib_udqp_resize(struct ipoib_ud *ud, struct ipoib_ring_sizes sizes)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	struct ipoib_udqp_rings *rings = NULL;
	int err;

	if (netif_running(ud->ctx->dev) && !ipoib_ud_is_accelerated(ud)) {
		rings = ipoib_udqp_rings_alloc(udqp->channel, sizes);
		if (!rings)
			return -ENOMEM;
	}
	err = ipoib_udqp_make_room(udqp, sizes) ?: ipoib_udqp_drain(udqp);
	if (err) {
		ipoib_udqp_rings_discard(rings);
		return err;
	}
	ud->sizes = sizes;
	ipoib_udqp_rings_free(udqp);
	if (rings)
		ipoib_udqp_rings_install(udqp, rings);
	return 0;
}

static int ipoib_udqp_open(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	struct ipoib_udqp_rings *rings;

	/* The rings still exist if the HCA did not release them at the last close. */
	if (!udqp->sendq.slots) {
		rings = ipoib_udqp_rings_alloc(udqp->channel, ud->sizes);
		if (!rings)
			return -ENOMEM;
		ipoib_udqp_rings_install(udqp, rings);
	}
	ud->qpn = udqp->hw.qp->qp_num;
	return 0;
}

static void ipoib_udqp_close(struct ipoib_ud *ud)
{
	int err = ipoib_udqp_stop(ud);

	if (!ipoib_udqp_rings_free(ipoib_udqp_of(ud)))
		ipoib_warn(ud->ctx,
			   "cannot reset the datagram QP (%pe); its buffers stay with the HCA for now",
			   ERR_PTR(err ?: -ETIMEDOUT));
	ipoib_ah_reap_now(ud);
}

static int ipoib_udqp_attach(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid)
{
	struct ipoib_udqp_hw *hw = &ipoib_udqp_of(ud)->hw;
	int err = ib_attach_mcast(hw->qp, mgid, mlid);

	hw->attachments += !err;
	return err;
}

static int ipoib_udqp_detach(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid)
{
	struct ipoib_udqp_hw *hw = &ipoib_udqp_of(ud)->hw;
	int err = ib_detach_mcast(hw->qp, mgid, mlid);

	hw->attachments -= !err;
	return err;
}

/* mthca takes two minutes to fail a detach on a dead card, and there may be thousands to do. */
int ipoib_ud_detach(struct ipoib_ud *ud, union ib_gid *mgid, u16 mlid)
{
	u64 slow_from = get_jiffies_64() + IPOIB_COMMAND_TIMED_OUT;
	int err;

	if (ud->mute_until && !ipoib_is_due(ud->mute_until))
		return -ETIMEDOUT;
	err = ud->ops->detach(ud, mgid, mlid);
	ud->mute_until = err && ipoib_is_due(slow_from) ? get_jiffies_64() + IPOIB_MUTE_TIME : 0;
	return err;
}

static struct ipoib_ud_usage ipoib_udqp_usage(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);

	return (struct ipoib_ud_usage){
		.state = ipoib_qp_state_name(ipoib_qp_state(udqp->hw.qp)),
		.sends = ipoib_sendq_used(&udqp->sendq),
		.receives = ipoib_recvq_posted(&udqp->recvq),
	};
}

static void ipoib_udqp_destroy(struct ipoib_ud *ud)
{
	struct ipoib_udqp *udqp = ipoib_udqp_of(ud);
	int err = ipoib_udqp_hw_remove(udqp);

	if (err) {
		ipoib_abandon(ud->ctx, "the datagram QP", err);
		ipoib_udqp_hw_disown(&udqp->hw);
	}
	ipoib_udqp_rings_free(udqp);
	ipoib_ah_reap_now(ud);
}

static const struct ipoib_ud_ops ipoib_udqp_ops = {
	.flush		= ipoib_udqp_flush,
	.congested	= ipoib_udqp_congested,
	.can_segment	= ipoib_udqp_can_segment,
	.timeout	= ipoib_udqp_stalled,
	.open		= ipoib_udqp_open,
	.close		= ipoib_udqp_close,
	.start		= ipoib_udqp_start,
	.stop		= ipoib_udqp_stop,
	.attach		= ipoib_udqp_attach,
	.detach		= ipoib_udqp_detach,
	.mark		= ipoib_udqp_mark,
	.passed		= ipoib_udqp_passed,
	.is_lost	= ipoib_udqp_is_lost,
	.rebuild	= ipoib_udqp_rebuild,
	.resize		= ipoib_udqp_resize,
	.largest	= ipoib_udqp_largest,
	.usage		= ipoib_udqp_usage,
	.destroy	= ipoib_udqp_destroy,
};

/* The driver computes checksums and segments in software where the HCA cannot. */
static netdev_features_t ipoib_udqp_features(const struct ipoib_hca *hca)
{
	netdev_features_t features = hca->rx_csum ? NETIF_F_RXCSUM : 0;

	features |= hca->tx_csum ? NETIF_F_IP_CSUM | NETIF_F_IPV6_CSUM : NETIF_F_HW_CSUM;
	if (ipoib_hca_ring_size(hca, IPOIB_MIN_SEND_RING) > IPOIB_MAX_SEGMENTS)
		return features | IPOIB_SEGMENTATION;
	return hca->lso ? features | NETIF_F_TSO : features;
}

/* Smaller rings than were asked for are better than no interface. */
static int ipoib_udqp_create_first(struct ipoib_udqp *udqp)
{
	struct ipoib_ring_sizes least = { IPOIB_MIN_SEND_RING, IPOIB_MIN_RECV_RING };
	struct ipoib_ring_sizes *sizes = &udqp->ud.sizes;
	struct ipoib_ctx *ctx = udqp->ud.ctx;
	struct ipoib_udqp_hw hw;
	int err;

	sizes->send = ipoib_hca_ring_size(&ctx->hca, ipoib_params.send_queue_size);
	sizes->recv = ipoib_hca_ring_size(&ctx->hca, ipoib_params.recv_queue_size);
	err = ipoib_udqp_hw_create(udqp, &hw, *sizes);
	if (err == -ENOMEM || err == -EINVAL)
		err = ipoib_udqp_fit(udqp, sizes, least) ?: ipoib_udqp_hw_create(udqp, &hw, *sizes);
	if (err)
		return err;
	ipoib_udqp_hw_install(udqp, &hw);
	if (sizes->send < ipoib_params.send_queue_size ||
	    sizes->recv < ipoib_params.recv_queue_size)
		ipoib_warn(ctx,
			   "the HCA does not take rings of %d sends and %d receives; using %u and %u",
			   ipoib_params.send_queue_size, ipoib_params.recv_queue_size,
			   sizes->send, sizes->recv);
	return 0;
}

/**
 * ipoib_ud_create() - make an interface's datagram path
 * @channel: the transmit queue and CQs that it uses
 * @sources: the peers that have a connection to us
 * @pmtu: takes packets that are too long
 * @client: the callbacks to the layers above
 * @owner: the task that calls &ipoib_ud_ops.start
 *
 * Context: The mutex held. May sleep.
 * Return: the path, to be freed with &ipoib_ud_ops.destroy and kfree(), or an error pointer.
 */
struct ipoib_ud *ipoib_ud_create(struct ipoib_channel *channel, struct ipoib_sources *sources,
				 struct ipoib_pmtu *pmtu, const struct ipoib_ud_client *client,
				 struct ipoib_task *owner)
{
	struct ipoib_udqp *udqp = kzalloc(sizeof(*udqp), GFP_KERNEL);
	struct ipoib_ctx *ctx = channel->ctx;
	int err;

	if (!udqp)
		return ERR_PTR(-ENOMEM);
	udqp->ud = (struct ipoib_ud){
		.ops = &ipoib_udqp_ops,
		.ctx = ctx,
		.txq = channel->txq,
		.sources = sources,
		.client = client,
		.owner = owner,
		.features = ipoib_udqp_features(&ctx->hca),
	};
	ipoib_ah_reaper_init(&udqp->ud);
	udqp->channel = channel;
	udqp->pmtu = pmtu;
	udqp->sendq.owner = owner;
	channel->send_cq.owner = owner;
	channel->recv_cq.owner = owner;
	__skb_queue_head_init(&udqp->backlog);
	ipoib_task_init(&udqp->watch, &ctx->scheduler, ipoib_udqp_watch);

	err = ipoib_udqp_create_first(udqp);
	if (!err)
		return &udqp->ud;
	if (!ctx->abandoned)
		kfree(udqp);
	return ERR_PTR(err);
}
