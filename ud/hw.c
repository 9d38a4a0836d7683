// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "ipoib.h"

static int ipoib_udhw_create_qp(struct ipoib_iface *iface, struct ipoib_udhw *hw,
				void (*on_event)(struct ib_event *event, void *iface))
{
	struct ib_qp_init_attr attr = {
		.event_handler = on_event,
		.qp_context = iface,
		.send_cq = hw->send_cq,
		.recv_cq = hw->recv_cq,
		.cap.max_send_wr = hw->capacity.send,
		.cap.max_recv_wr = hw->capacity.recv,
		.cap.max_send_sge = IPOIB_SEND_SGES,
		.cap.max_recv_sge = ipoib_hca_datagram_buffers(&iface->hca) + 1,
		.qp_type = IB_QPT_UD,
	};
	struct ib_qp *qp;

	if (iface->hca.lso) {
		attr.create_flags |= IB_QP_CREATE_IPOIB_UD_LSO;
		attr.cap.max_send_sge = min(attr.cap.max_send_sge, iface->hca.max_lso_sge);
	}
	if (iface->hca.device->attrs.kernel_cap_flags & IBK_BLOCK_MULTICAST_LOOPBACK)
		attr.create_flags |= IB_QP_CREATE_BLOCK_MULTICAST_LOOPBACK;
	/* On mlx4 only such a QP can be the target of flow steering. */
	if (iface->hca.device->attrs.device_cap_flags & IB_DEVICE_MANAGED_FLOW_STEERING)
		attr.create_flags |= IB_QP_CREATE_NETIF_QP;
	qp = ipoib_qp_create(&iface->hca, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	hw->qp = qp;
	hw->max_sge = attr.cap.max_send_sge;
	return 0;
}

/*
 * Each CQ has room for every request of its rings: an error completes them all.
 * HCAs round a CQ up to a power of two after adding an entry, so the send ring
 * and the SRQ each go without one slot, which halves their CQs.
 */
int ipoib_udhw_create(struct ipoib_iface *iface, struct ipoib_udhw *hw,
		      struct ipoib_ring_sizes capacity,
		      void (*on_event)(struct ib_event *event, void *iface))
{
	int err;

	*hw = (struct ipoib_udhw){ .capacity = capacity };
	err = ipoib_cq_create(&iface->send_cq, capacity.send - 1, &hw->send_cq) ?:
	      ipoib_cq_create(&iface->recv_cq, capacity.recv + ipoib_rc_recv_entries(&iface->rc),
			      &hw->recv_cq) ?:
	      ipoib_udhw_create_qp(iface, hw, on_event);
	if (err)
		ipoib_udhw_destroy(iface, hw);
	return err;
}

/* Points the data path at @hw. */
void ipoib_udhw_install(struct ipoib_iface *iface, const struct ipoib_udhw *hw)
{
	ipoib_cq_install(&iface->send_cq, hw->send_cq);
	ipoib_cq_install(&iface->recv_cq, hw->recv_cq);
	iface->ud.sendq.qp = hw->qp;
	WRITE_ONCE(iface->ud.sendq.max_sge, hw->max_sge);
}

/* Fails only if the HCA keeps the QP, which may have been reset. */
int ipoib_udhw_destroy(struct ipoib_iface *iface, struct ipoib_udhw *hw)
{
	int err = ipoib_qp_destroy(hw->qp, HZ);

	if (err)
		return err;
	ipoib_cq_destroy(&iface->send_cq, hw->send_cq);
	ipoib_cq_destroy(&iface->recv_cq, hw->recv_cq);
	*hw = (struct ipoib_udhw){};
	return 0;
}

/* For a set that nobody will try to destroy again */
void ipoib_udhw_discard(struct ipoib_iface *iface, struct ipoib_udhw *hw)
{
	int err = ipoib_udhw_destroy(iface, hw);

	if (err)
		ipoib_abandon(iface, "a spare datagram QP", err);
}

static int ipoib_udhw_try(struct ipoib_iface *iface, struct ipoib_ring_sizes sizes)
{
	struct ipoib_udhw hw;
	int err;

	/* Connections share the receive CQ, and take their sizes from the first rings. */
	if (!iface->udqp.hw.qp)
		ipoib_rc_init(iface, sizes.send, sizes.recv);
	err = ipoib_udhw_create(iface, &hw, sizes, NULL);
	if (!err)
		ipoib_udhw_discard(iface, &hw);
	return err;
}

/* Lowers @sizes to what the HCA takes, one ring at a time: a refusal does not say which. */
int ipoib_udhw_fit(struct ipoib_iface *iface, struct ipoib_ring_sizes *sizes,
		   struct ipoib_ring_sizes least)
{
	struct ipoib_ring_sizes trial = { sizes->send, least.recv };
	int err;

	do {
		err = ipoib_udhw_try(iface, trial);
	} while (ipoib_try_smaller(err, &trial.send, least.send));
	if (err)
		return err;
	trial.recv = sizes->recv;
	do {
		err = ipoib_udhw_try(iface, trial);
	} while (ipoib_try_smaller(err, &trial.recv, least.recv));
	if (!err)
		*sizes = trial;
	return err;
}
