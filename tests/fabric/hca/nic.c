// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

#include "hca/mad.h"
#include "hca/mcast.h"
#include "hca/nic.h"
#include "hca/qp.h"
#include "net/sma.h"

static const char *const counter_names[IBF_COUNTERS] = {
	[IBF_DOORBELLS] = "doorbells",
	[IBF_SEND_WRS] = "send_wrs",
	[IBF_SEND_COMPLETIONS] = "send_completions",
	[IBF_RECV_POSTS] = "recv_posts",
	[IBF_RECV_WRS] = "recv_wrs",
	[IBF_RECV_COMPLETIONS] = "recv_completions",
	[IBF_SEND_ERRORS] = "send_errors",
	[IBF_RECV_ERRORS] = "recv_errors",
	[IBF_INTERRUPTS] = "interrupts",
	[IBF_TX_PACKETS] = "tx_packets",
	[IBF_TX_BYTES] = "tx_bytes",
	[IBF_TX_MULTICAST] = "tx_multicast",
	[IBF_TX_UNICAST_GRH] = "tx_unicast_grh",
	[IBF_TX_LSO] = "tx_lso",
	[IBF_TX_CHECKSUM] = "tx_checksum",
	[IBF_RX_PACKETS] = "rx_packets",
	[IBF_RX_BYTES] = "rx_bytes",
	[IBF_RX_CHECKSUM] = "rx_checksum",
	[IBF_UD_SENDS] = "ud_sends",
	[IBF_RC_SENDS] = "rc_sends",
	[IBF_RC_RECEIVES] = "rc_receives",
	[IBF_RC_RETRANSMITS] = "rc_retransmits",
	[IBF_RC_TIMEOUTS] = "rc_timeouts",
	[IBF_RC_RNR_NAKS] = "rc_rnr_naks",
	[IBF_RC_READS] = "rc_reads",
	[IBF_RC_WRITES] = "rc_writes",
	[IBF_RC_ACCESS_ERRORS] = "rc_access_errors",
	[IBF_MR_REGISTRATIONS] = "mr_registrations",
	[IBF_MR_LOCAL_INVALIDATIONS] = "mr_local_invalidations",
	[IBF_MR_REMOTE_INVALIDATIONS] = "mr_remote_invalidations",
	[IBF_DROP_PORT_STATE] = "drop_port_state",
	[IBF_DROP_SILENCED] = "drop_silenced",
	[IBF_DROP_LID] = "drop_lid",
	[IBF_DROP_GID] = "drop_gid",
	[IBF_DROP_MTU] = "drop_mtu",
	[IBF_DROP_NO_QP] = "drop_no_qp",
	[IBF_DROP_QP_STATE] = "drop_qp_state",
	[IBF_DROP_PKEY] = "drop_pkey",
	[IBF_DROP_QKEY] = "drop_qkey",
	[IBF_DROP_NOT_ATTACHED] = "drop_not_attached",
	[IBF_DROP_NO_BUFFER] = "drop_no_buffer",
	[IBF_DROP_PSN] = "drop_psn",
	[IBF_DROP_RC_LOST] = "drop_rc_lost",
	[IBF_SA_REQUESTS] = "sa_requests",
	[IBF_SA_JOINS] = "sa_joins",
	[IBF_SA_SEND_ONLY_JOINS] = "sa_send_only_joins",
	[IBF_SA_LEAVES] = "sa_leaves",
	[IBF_SA_PATH_QUERIES] = "sa_path_queries",
	[IBF_SA_OTHER] = "sa_other",
	[IBF_SA_INFO_WHILE_INACTIVE] = "sa_info_while_inactive",
	[IBF_SA_WHILE_INACTIVE] = "sa_while_inactive",
	[IBF_CM_REQ] = "cm_req",
	[IBF_CM_MRA] = "cm_mra",
	[IBF_CM_REJ] = "cm_rej",
	[IBF_CM_REP] = "cm_rep",
	[IBF_CM_RTU] = "cm_rtu",
	[IBF_CM_DREQ] = "cm_dreq",
	[IBF_CM_DREP] = "cm_drep",
	[IBF_CM_OTHER] = "cm_other",
};

void ibf_nic_show_counters(struct ibf_nic *nic, struct seq_file *file)
{
	for (int i = 0; i < IBF_COUNTERS; i++)
		seq_printf(file, "%s=%llu%c", counter_names[i], nic->counters[i],
			   i == IBF_COUNTERS - 1 ? '\n' : ' ');
}

static bool drop(struct ibf_nic *nic, enum ibf_counter cause)
{
	nic->counters[cause]++;
	return false;
}

/* The checks that are the same in both directions. */
static bool passes(struct ibf_nic *nic, const struct ibf_packet *pkt)
{
	if (!ibf_port_passes(nic->port, pkt))
		return drop(nic, IBF_DROP_PORT_STATE);
	if (nic->hca->health != IBF_ALIVE || (nic->faults.silenced && !ibf_packet_is_smp(pkt)))
		return drop(nic, IBF_DROP_SILENCED);
	if (pkt->len > ibf_port_mtu(nic->port))
		return drop(nic, IBF_DROP_MTU);
	return true;
}

static bool has_gid(const struct ibf_port *port, const union ib_gid *gid)
{
	for (int i = 0; i < IBF_GUIDS; i++)
		if (port->guids[i] && port->guids[i] == gid->global.interface_id)
			return true;
	return false;
}

static bool is_for_us(struct ibf_nic *nic, const struct ibf_packet *pkt)
{
	if (pkt->dlid == IBF_PERMISSIVE_LID && ibf_packet_is_smp(pkt))
		return true;
	if (!ibf_port_has_lid(nic->port, pkt->dlid))
		return drop(nic, IBF_DROP_LID);
	if (pkt->has_grh && !has_gid(nic->port, &pkt->grh.dgid))
		return drop(nic, IBF_DROP_GID);
	return true;
}

static void deliver(struct ibf_nic *nic, struct ibf_packet *pkt)
{
	struct ibf_qp *qp;

	if (!is_for_us(nic, pkt))
		return;
	qp = pkt->dqpn <= IBF_QPN_GSI ? nic->mad_qps[pkt->dqpn] : ibf_qp_find(nic->hca, pkt->dqpn);
	if (qp && qp->nic == nic)
		ibf_qp_receive(qp, pkt);
	else
		drop(nic, qp && !qp->nic ? IBF_DROP_QP_STATE : IBF_DROP_NO_QP);
}

/* Goes on with a packet that a MAD rule has held, for which the port may have changed since. */
static void resume_receive(struct ibf_nic *nic, struct ibf_packet *pkt)
{
	if (passes(nic, pkt))
		deliver(nic, pkt);
}

void ibf_nic_receive(struct ibf_nic *nic, struct ibf_packet *pkt)
{
	if (!passes(nic, pkt))
		return;
	if (ibf_lid_is_multicast(pkt->dlid)) {
		if (!ibf_mcast_deliver(nic, pkt, false))
			drop(nic, IBF_DROP_NOT_ATTACHED);
	} else if (!ibf_mad_is_response(pkt) || !ibf_mad_intercept(nic, pkt, resume_receive)) {
		deliver(nic, pkt);
	}
}

static void route(struct ibf_nic *nic, struct ibf_packet *pkt)
{
	if (ibf_port_has_lid(nic->port, pkt->dlid)) {
		ibf_nic_receive(nic, pkt);
		return;
	}
	/* The switch sends nothing back the way it came. */
	if (ibf_lid_is_multicast(pkt->dlid))
		ibf_mcast_deliver(nic, pkt, true);
	ibf_link_send(nic->port, pkt);
}

static void resume_transmit(struct ibf_nic *nic, struct ibf_packet *pkt)
{
	if (passes(nic, pkt))
		route(nic, pkt);
}

static void count_transmit(struct ibf_nic *nic, const struct ibf_packet *pkt)
{
	nic->counters[IBF_TX_PACKETS]++;
	nic->counters[IBF_TX_BYTES] += pkt->len;
	if (ibf_lid_is_multicast(pkt->dlid))
		nic->counters[IBF_TX_MULTICAST]++;
	else if (pkt->has_grh)
		nic->counters[IBF_TX_UNICAST_GRH]++;
}

/* The packet and its payload may have been changed on return. */
void ibf_nic_transmit(struct ibf_nic *nic, struct ibf_packet *pkt)
{
	if (!passes(nic, pkt))
		return;
	if (pkt->dqpn > IBF_QPN_GSI && pkt->opcode != IB_OPCODE_RC_ACKNOWLEDGE)
		count_transmit(nic, pkt);
	if (!ibf_mad_is_request(pkt) || !ibf_mad_intercept(nic, pkt, resume_transmit))
		route(nic, pkt);
}

/* This is how the master learns that a second subnet manager has started. */
static void announce_capabilities(struct ibf_nic *nic)
{
	struct ibf_port *port = nic->port;
	struct ibf_packet pkt;
	struct ib_smp smp;

	if (port->state != IB_PORT_ACTIVE || ibf_port_has_lid(port, port->sm_lid))
		return;
	ibf_sma_trap(port, IBF_TRAP_CAPABILITIES, ktime_get_ns(), &pkt, &smp);
	ibf_nic_transmit(nic, &pkt);
}

void ibf_nic_set_capabilities(struct ibf_nic *nic, u32 capabilities)
{
	u32 changed = nic->port->capabilities ^ capabilities;

	nic->port->capabilities = capabilities;
	if (changed & IB_PORT_SM)
		announce_capabilities(nic);
}

static struct ibf_nic *to_nic(struct ibf_port *port)
{
	return ibf_hca_nic(container_of(port->node, struct ibf_hca, node), port->number);
}

static void port_receive(struct ibf_port *port, struct ibf_packet *pkt)
{
	ibf_nic_receive(to_nic(port), pkt);
}

static void port_event(struct ibf_port *port, enum ib_event_type event)
{
	ibf_hca_event(to_nic(port)->hca, port->number, event);
}

const struct ibf_node_ops ibf_nic_ops = {
	.receive = port_receive,
	.event = port_event,
};
